"""The passes that take a kernel, for one set of choices, to the back end's own IR."""

from __future__ import annotations

from dataclasses import dataclass

from vc4rt.compiler.backend import optimize
from vc4rt.compiler.backend.inspector import Inspector
from vc4rt.compiler.backend.ir import Node
from vc4rt.compiler.backend.tiling import cost
from vc4rt.compiler.backend.tiling.accumulation import find_totals
from vc4rt.compiler.backend.tiling.combining import combine_loads
from vc4rt.compiler.backend.tiling.control import Chances, Unrolling
from vc4rt.compiler.backend.tiling.distribution import distribute
from vc4rt.compiler.backend.tiling.ir import EFFECTS, LEAVES, OPERATIONS
from vc4rt.compiler.backend.tiling.legalise import legalise
from vc4rt.compiler.backend.tiling.lowering import TileLowering
from vc4rt.compiler.backend.tiling.order import order
from vc4rt.compiler.backend.tiling.promotion import promote
from vc4rt.compiler.backend.tiling.rewriter import find_uniform_phis
from vc4rt.compiler.backend.tiling.sampling import sample
from vc4rt.compiler.backend.tiling.split import split
from vc4rt.compiler.backend.tiling.streaming import settled_loads, stream
from vc4rt.compiler.backend.tiling.strip_mining import can_strip_mine, strip_mine
from vc4rt.compiler.backend.tiling.tile import Tile
from vc4rt.compiler.backend.tiling.transfers import make_blocks
from vc4rt.qpu.isa import LANES

MOST_OPERATIONS = 16_000  # on vectors, in one version


@dataclass(frozen=True)
class Choices:
    tile: Tile
    unrolling: Unrolling
    in_ram: frozenset[str] = frozenset()  # local variables and private arrays
    recomputes: bool = True  # see `promote`
    interior: bool = False  # tiles that are clear of all borders have code of their own
    strip: int = 0  # vectors for each turn of a loop over the tile, or 0 for no such loop


@dataclass
class Version:
    choices: Choices
    body: list[Node]
    tables: bytes
    local_bytes: int
    streams: bool  # each tile needs local memory of its own
    private_bytes: int
    estimate: cost.Estimate
    chances: Chances
    separable: bool  # it could be strip-mined
    work: int  # operations that were built, as a measure of the time that it took


def make_version(
    lowering: TileLowering, choices: Choices, extents: list[int], inspect: Inspector
) -> Version:
    """Raise `UnsuitableError` if these choices do not work."""

    def finish(stage: str, body: list[Node]) -> list[Node]:
        optimize.remove_dead_code(body, EFFECTS)
        inspect.body(stage, body, OPERATIONS, LEAVES)
        return body

    lowered = lowering.lower(choices.tile, choices.unrolling, choices.in_ram, choices.interior)
    b, body = lowered.b, finish("lower", lowered.body)
    if settled := settled_loads(body, lowered.ram_accesses):
        body = finish("stream", stream(b, body, settled, lowered.ram_bytes))
    body = finish("uniform phis", find_uniform_phis(b, body))
    totals = [] if lowering.aliased else find_totals(b, body, lowered.promoted_bytes)
    if lowered.promoted_bytes or totals:
        body, lowered.chances.recomputed = promote(
            b, body, lowered.promoted_bytes, totals, choices.recomputes
        )
        finish("promote", body)
    separable, frame_bytes = can_strip_mine(body), lowered.private_bytes * LANES
    if choices.strip:
        body, frame_bytes = strip_mine(b, body, choices.strip * LANES, frame_bytes)
        body = finish("strip-mine", body)
    body = finish("distribute", distribute(b, body))
    body = finish("blocks", make_blocks(b, body, lowered.ram_bytes))
    body = finish("split", split(b, body, MOST_OPERATIONS))
    body = finish("combine", combine_loads(b, body))
    legal = legalise(b, body)
    inspect.body("legalise", legal.body)
    for run in _CLEAN_UP:
        run(legal.body)
        inspect.body(run.__name__, legal.body)
    return Version(
        choices,
        legal.body,
        legal.tables,
        lowered.ram_bytes,
        bool(settled),
        frame_bytes // LANES,
        cost.estimate(legal, sample(b, body, extents), extents),
        lowered.chances,
        separable,
        len(b.facts),
    )


_CLEAN_UP = (
    optimize.unpack_bytes,
    optimize.remove_dead_code,
    optimize.drop_needless_masks,
    optimize.remove_dead_code,
    order,
    optimize.hoist_invariants,
)
