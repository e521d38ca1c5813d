"""Compiles one kernel for the launches of one shape."""

from __future__ import annotations

from vc4rt.compiler.backend.inspector import Inspector
from vc4rt.compiler.backend.lowering.kernel import KernelLowering
from vc4rt.compiler.backend.tiling.lowering import TileLowering
from vc4rt.compiler.backend.tiling.pipeline import Version
from vc4rt.compiler.backend.tiling.search import Search
from vc4rt.compiler.backend.tiling.tile import NDRange
from vc4rt.qpu.launch import chosen_group, padded
from vc4rt.qpu.shape import LaunchShape
from vc4rt.signature import Signature


def best_version(
    kernel: KernelLowering, signature: Signature, shape: LaunchShape, inspect: Inspector
) -> Version | None:
    known = padded(shape.global_size, 1) if shape.global_size else None
    if shape.local_size:
        local_size = padded(shape.local_size, 1)
    elif known:
        local_size = chosen_group(signature, known)
    else:
        return None
    offset = None if shape.global_offset is None else padded(shape.global_offset, 0)
    ndrange = NDRange(known, local_size, offset, len(shape.local_size or shape.global_size or ()))
    return Search(TileLowering(kernel, shape, ndrange), ndrange, kernel.cooperative, inspect).best()
