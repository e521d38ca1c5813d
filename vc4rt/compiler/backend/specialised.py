"""Compiles one kernel for the launches of one shape."""

from __future__ import annotations

from dataclasses import replace

from vc4rt.compiler.backend.codegen.kernel import compile_body
from vc4rt.compiler.backend.codegen.vpm import OWN_ROWS
from vc4rt.compiler.backend.inspector import Inspector
from vc4rt.compiler.backend.lowering.kernel import KernelLowering
from vc4rt.compiler.backend.tiling.lowering import TileLowering
from vc4rt.compiler.backend.tiling.search import Search
from vc4rt.compiler.backend.tiling.tile import NDRange, smallest_tile
from vc4rt.qpu.executable import Kernel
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
    dimensions = len(shape.local_size or shape.global_size or ())
    lowering = TileLowering(kernel, shape, NDRange(known, local_size, offset, dimensions, known))
    lowering.drop_idle_tiles(smallest_tile(lowering.ndrange, kernel.cooperative))
    search = Search(lowering, kernel.cooperative, inspect)
    if not (version := search.best()):
        return None
    code = compile_body(version.body, version.private_bytes, inspect)
    spills = (code.frame_bytes - version.private_bytes * LANES) // ROW_BYTES
    surprises = spills - max(version.estimate.spills, OWN_ROWS)
    if surprises > 0 and (other := search.roomier(version, surprises)):
        version, code = other, compile_body(other.body, other.private_bytes, inspect)
    return Kernel(
        replace(signature, local_bytes=version.local_bytes),
        replace(code, tables=version.tables),
        cooperative=kernel.cooperative,
        uses_atomics=kernel.uses_atomics,
        local_alignment=kernel.placement.local.alignment,
        tile=version.choices.tile.size,
        busy_size=lowering.ndrange.busy_size,
        fresh_local=version.streams,
    )
