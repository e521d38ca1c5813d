"""Lets the TMU read local variables that are in RAM, by giving each tile addresses of its own.

The TMU's cache never hears of a store, but it cannot be wrong about a line that nobody has read.
So once a tile has made its last store to a variable and passed a barrier, its loads can be gathers.
"""

from __future__ import annotations

from vc4rt.compiler.backend.ir import AFTER_STORES, Loop, Node, Value, walk
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.ir import LocalAccess
from vc4rt.compiler.backend.tiling.memory import local_segment
from vc4rt.compiler.backend.tiling.rewriter import Rewriter
from vc4rt.compiler.backend.tiling.separation import values_in


def settled_loads(body: list[Node], variables: dict[Value, LocalAccess]) -> set[Value]:
    """Return those that no store to their variable can follow, or precede with no barrier."""
    tiles = next(node for node in body if isinstance(node, Loop))
    order = {node: index for index, node in enumerate(walk(tiles.body))}
    done = order.copy()  # where each has run for the last time
    for loop in (node for node in reversed(order) if isinstance(node, Loop)):
        inside = list(walk([loop]))
        done |= dict.fromkeys(inside, order[inside[-1]])
    accesses = [value for value in values_in(tiles.body) if value in variables]
    barriers = [order[value] for value in values_in(tiles.body) if value.op == "barrier"]
    last_stores: dict[LocalAccess, int] = {}
    for store in (access for access in accesses if access.op != "load"):
        last_stores[variables[store]] = max(last_stores.get(variables[store], 0), done[store])

    def is_settled(load: Value) -> bool:
        start, end, *_ = variables[load]
        last = max(
            (at for v, at in last_stores.items() if v.start < end and start < v.end), default=0
        )
        return any(last <= barrier < order[load] for barrier in barriers)

    return {access for access in accesses if access.op == "load" and is_settled(access)}


def stream(b: TileBuilder, body: list[Node], loads: set[Value], size: int) -> list[Node]:
    """Make gathers of these loads, and move local memory on by ``size`` for each tile."""
    return _Streaming(b, loads, size).run(body)


class _Streaming(Rewriter):
    def __init__(self, b: TileBuilder, loads: set[Value], size: int) -> None:
        super().__init__(b)
        self._loads, self._size = loads, size
        self._start = self._segment = local_segment(b)

    def enter(self, old: Loop) -> Loop:
        loop = super().enter(old)
        if self._segment is self._start:
            phi = self.b.carry(loop, self._start, self._start.nonzero_bits, width=0)
            self._segment = phi.value
            self._advance = phi
        return loop

    def get(self, old: Value) -> Value:
        return self._segment if old is self._start else super().get(old)

    def leave(self, old: Loop, loop: Loop) -> None:
        super().leave(old, loop)
        if self._advance in loop.phis:
            self._advance.after = self.b("add", self._segment, self._size)

    def value(self, old: Value) -> Value:
        if old not in self._loads:
            return super().value(old)
        address, mask = map(self.get, old.args)
        return self.b.masked_gather(address, mask, old.claim, AFTER_STORES)
