"""Compiles one kernel for the launches of one shape."""

from __future__ import annotations

from dataclasses import replace

from vc4rt.compiler.backend.codegen.kernel import compile_body
from vc4rt.compiler.backend.codegen.vpm import OWN_ROWS
from vc4rt.compiler.backend.inspector import Inspector
from vc4rt.compiler.backend.lowering.kernel import KernelLowering
from vc4rt.compiler.backend.tiling.lowering import TileLowering
from vc4rt.compiler.backend.tiling.pipeline import Version
from vc4rt.compiler.backend.tiling.search import Search
from vc4rt.compiler.backend.tiling.tile import NDRange
from vc4rt.qpu.executable import Code, Kernel
from vc4rt.qpu.isa import LANES
from vc4rt.qpu.launch import ROW_BYTES, chosen_group, padded
from vc4rt.qpu.shape import LaunchShape
from vc4rt.signature import Signature


def compile_tiles(
    kernel: KernelLowering, signature: Signature, shape: LaunchShape, inspect: Inspector
) -> Kernel | None:
    known = padded(shape.global_size, 1) if shape.global_size else None
    if shape.local_size:
        local_size = padded(shape.local_size, 1)
    elif known:
        local_size = chosen_group(signature, known)
    else:
        return None
    offset = None if shape.global_offset is None else padded(shape.global_offset, 0)
    ndrange = NDRange(known, local_size, offset, len(shape.local_size or shape.global_size or ()))
    search = Search(TileLowering(kernel, shape, ndrange), ndrange, kernel.cooperative, inspect)
    if not (version := search.best()):
        return None
    code = compile_body(version.body, version.private_bytes, inspect)
    surprise = _spills_to_ram(version, code) and not version.estimate.spills
    if surprise and (other := search.roomier(version)):
        version, code = other, compile_body(other.body, other.private_bytes, inspect)
    return Kernel(
        replace(signature, local_bytes=version.local_bytes),
        replace(code, tables=version.tables),
        cooperative=kernel.cooperative,
        uses_atomics=kernel.uses_atomics,
        local_alignment=kernel.placement.local.alignment,
        tile=version.choices.tile.size,
        fresh_local=version.streams,
    )


def _spills_to_ram(version: Version, code: Code) -> bool:
    return code.frame_bytes > version.private_bytes * LANES + OWN_ROWS * ROW_BYTES
