"""Gives slices of a tile a loop each, where one for all would spill or waste work."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from vc4rt.compiler.backend.ir import Guard, Loop, Node, Value, operands, walk
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.recompute import can_recompute, recompute
from vc4rt.compiler.backend.tiling.rewriter import Rewriter, dependants
from vc4rt.compiler.backend.tiling.separation import (
    defined_in,
    is_separable,
    unsteady_reads,
    values_in,
)
from vc4rt.qpu.isa import LANES

_MOST_CARRIED = 36  # registers that a loop's phis may take
_MOST_RECOMPUTED = 12  # operations


class _Slice(Rewriter):
    """Copies nodes for some of the elements."""

    def __init__(
        self,
        b: TileBuilder,
        outer: Callable[[Value], Value],
        items: int,
        elements: slice,
    ) -> None:
        super().__init__(b)
        self._outer, self._items, self._elements = outer, items, elements
        self.arrays: dict[Value, Value] = {}  # as earlier slices left them

    def get(self, old: Value) -> Value:
        b = self.b
        if old in self.new:
            return self.new[old]
        whole = self._outer(old)
        if not b.width(whole):
            return whole
        if whole.op == "table":
            return b.table(b.attached(whole)[self._elements])
        elements = np.arange(self._items)[self._elements]
        if can_recompute(b, whole, _MOST_RECOMPUTED, loads=False):
            return recompute(b, [whole], np.zeros_like(elements), elements)
        return b.shuffle([whole], np.zeros_like(elements), elements)

    def before(self, old: Value, phi: Value) -> Value:
        return self._whole(old, phi) if self.b.facts[phi].is_memory else self.get(old)

    def _whole(self, old: Value, phi: Value | None = None) -> Value:
        return (phi and self.arrays.get(phi)) or self.new.get(old) or self._outer(old)

    def value(self, old: Value) -> Value:
        b = self.b
        if old.op in ("pick", "update", "previous"):
            return b.copy(old, [self._whole(old.args[0]), *map(self.get, old.args[1:])])
        if old.op == "shuffle":
            pattern = (p[self._elements] if b.width(old) else p for p in b.moves(old))
            return b.shuffle([self._outer(arg) for arg in old.args], *pattern)
        return super().value(old)

    def phi_width(self, old: Value) -> int:
        width = self.b.width(old)
        return width if self.b.facts[old].is_memory else min(width, self.b.items)


class _Distribution(Rewriter):
    def __init__(self, b: TileBuilder, body: list[Node]) -> None:
        super().__init__(b)
        data = ("gather", "load", "atomic", "pick", "previous", "shuffle", "itof")
        seeds = {value for value in values_in(body) if value.op in data and b.width(value)}
        self._from_data = dependants(body, seeds)
        self._items = b.items
        self._slices: dict[Value, list[Value]] = {}
        self._tiles = next(node for node in body if isinstance(node, Loop))

    def get(self, old: Value) -> Value:
        if old not in self._slices:
            return super().get(old)
        slices, elements = self._slices[old], np.arange(self._items)
        if not self.b.width(old):
            return next((value for value in slices if value is not self.b.undef), self.b.undef)
        return self.b.shuffle(slices, *np.divmod(elements, len(elements) // len(slices)))

    def loop(self, old: Loop) -> None:
        b = self.b
        carried = [phi.value for n in walk([old]) if isinstance(n, Loop) for phi in n.phis]
        room = _MOST_CARRIED - sum(b.width(v) // LANES for v in carried if b.facts[v].is_memory)
        each = sum(b.width(phi.value) > 0 and not b.facts[phi.value].is_memory for phi in old.phis)
        vectors = b.items // LANES
        fits = (n for n in range(vectors, 0, -1) if vectors % n == 0 and n * each <= room)
        together = 1 if self._diverges(old) else next(fits, 1)
        if old is self._tiles or not self._distribute(old, together * LANES):
            super().loop(old)

    def guard(self, old: Guard) -> None:
        # Its body would update an array as it was before the guard, and lose earlier slices' work.
        arrays = any(self.b.facts[phi.value].is_memory for phi in old.phis)
        if arrays or not (self._diverges(old) and self._distribute(old, LANES)):
            super().guard(old)

    def _diverges(self, node: Loop | Guard) -> bool:
        """Whether the data decide how long it runs, so that each vector should go by itself."""
        if isinstance(node, Loop) and node.condition in self._from_data:
            return True
        # The slices of a guard could not share a transfer.
        stores = any(value.op in ("store", "atomic") for value in values_in(node.body))
        return node.condition in self._from_data and not stores

    def _shares_a_count(self, node: Loop | Guard) -> bool:
        """Whether a uniform result may differ among slices, as when an idle one ends at once."""
        nodes = set(walk([node]))
        loops = [n for n in nodes if isinstance(n, Loop) and self.b.width(n.condition)]
        counts = dependants([node], {phi.value for loop in loops for phi in loop.phis})
        uniform = {value for value in counts if not self.b.width(value)}
        outside = (n for n in walk([self._tiles]) if n not in nodes)
        return bool(uniform) and any(not uniform.isdisjoint(operands(n)) for n in outside)

    def _distribute(self, old: Loop | Guard, width: int) -> bool:
        b, items = self.b, self.b.items
        if width == items or not is_separable(b, [old]):
            return False
        if self._shares_a_count(old) or unsteady_reads(b, [old]):
            return False
        parts: list[_Slice] = []
        arrays = [phi for phi in old.phis if b.facts[phi.value].is_memory]
        for start in range(0, items, width):
            part = _Slice(b, self.get, items, slice(start, start + width))
            for phi in arrays if parts else ():
                part.arrays[phi.value] = parts[-1].new[phi.after]
            with b.narrowed(width):
                part.nodes([old])
            parts.append(part)
        for value in defined_in([old]):
            if b.facts[value].is_memory:
                self.new[value] = parts[-1].new.get(value, b.undef)
            else:
                self._slices[value] = [part.new.get(value, b.undef) for part in parts]
        return True


def distribute(b: TileBuilder, body: list[Node]) -> list[Node]:
    return _Distribution(b, body).run(body)
