"""A tile's shape, and the loop and the work-item functions that follow from it."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from vc4rt.compiler.backend.ir import SIGN, Guard, Loop, Phi, Value
from vc4rt.compiler.backend.lowering.work_items import WorkItemFunctions
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.interior import Interior
from vc4rt.compiler.backend.tiling.ir import Table, filled
from vc4rt.qpu.executable import Uniform
from vc4rt.qpu.isa import LANES, QPUS
from vc4rt.qpu.launch import Sizes, align_up
from vc4rt.qpu.origins import Cause, Origin


@dataclass(frozen=True)
class NDRange:
    """What is known of a launch's sizes, in three dimensions."""

    global_size: Sizes | None
    local_size: Sizes
    offset: Sizes | None
    dimensions: int | None
    busy_size: Sizes | None  # the global size, less any work-items at its end that do nothing


@dataclass(frozen=True)
class Tile:
    size: Sizes  # in work-items: whole work-groups, if they cooperate
    interleave: int = 1  # neighbouring work-items that one lane takes, in successive vectors

    @property
    def width(self) -> int:
        return align_up(math.prod(self.size), LANES * self.interleave)

    @property
    def vectors(self) -> int:
        return self.width // LANES

    def positions(self) -> tuple[list[Table], np.ndarray]:
        """Return each element's place in the tile by dimension, and whether it has a work-item."""
        order = np.arange(self.width).reshape(-1, LANES, self.interleave).swapaxes(1, 2).ravel()
        used = order < math.prod(self.size)
        places = np.unravel_index(filled(order, used), self.size, order="F")
        return [place.astype(np.int64) for place in places], used

    def extents(self, busy_size: Sizes) -> list[int]:
        return [-(-items // size) for items, size in zip(busy_size, self.size, strict=True)]

    def varies(self, local_size: Sizes, function: str, d: int) -> bool:
        """Whether a work-item function differs within a tile."""
        if function == "get_group_id":
            return local_size[d] % self.size[d] != 0
        return self.size[d] > 1 and (function == "get_global_id" or local_size[d] > 1)


def smallest_tile(ndrange: NDRange, cooperative: bool) -> Tile:
    """Return a group, or as many work-items as fill one vector well."""
    size = [*ndrange.local_size] if cooperative else [1, 1, 1]
    limits = ndrange.busy_size or (LANES * size[0], *size[1:])
    for d in range(3):
        while math.prod(size) * 2 <= LANES and size[d] < limits[d]:
            size[d] *= 2
    return Tile((size[0], size[1], size[2]))


class TileItems(WorkItemFunctions):
    """Each id is the tile's position, which is uniform, plus a table."""

    def __init__(self, b: TileBuilder, tile: Tile, ndrange: NDRange) -> None:
        self._b: TileBuilder = b
        self._tile, self._ndrange = tile, ndrange
        self._first: list[Value] = []  # the tile's first work-item, by dimension
        self._index: list[Value] = []
        self.real = b.true
        self.positions: dict[int, Value] = {}  # of the tile, along each dimension that has several

    def each(self, interior: Interior, build: Callable[[], None], borders: bool = True) -> None:
        """Build the loop over this QPU's tiles: for an interior, and then for the borders."""
        b, tile, known = self._b, self._tile, self._ndrange.busy_size
        b.origin = overhead = Origin(cause=Cause.WORK_ITEM_LOOP)
        extents = tile.extents(known) if known else [SIGN // size for size in tile.size]
        loop = Loop(b.false)
        left = b.carry(loop, b.uniform(Uniform.UNIT_COUNT), width=0)
        position = {
            d: b.carry(loop, b.uniform(Uniform.UNIT_FIRST, d), width=0, range_=(0, extent - 1))
            for d, extent in enumerate(extents)
            if extent > 1 and d < (self._ndrange.dimensions or 3)
        }
        with b.inside(loop):
            self.positions = {d: self._skewed(position, extents, d) for d in position}
            inner, inside, share = self.positions.copy(), b.true, 1.0
            for d, first, last in interior:
                inner[d] = b("min", b("max", inner[d], first), last)
                inside = b("and", inside, b("eq", inner[d], self.positions[d]))
                share *= (last - first + 1) / extents[d]
            cases = [(inside, share, inner), (b.negate(inside), 1 - share, self.positions)]
            for condition, chance, positions in cases[: 1 + bool(interior and borders)]:
                b.origin = overhead
                with b.inside(Guard(condition, chance=chance)) if interior else nullcontext():
                    self._place(positions)
                    build()
            b.origin = overhead
            self._advance(position, extents)
            left.after = b("sub", left.value, 1)
            loop.condition = b.nonzero(left.after)

    def _place(self, positions: dict[int, Value]) -> None:
        b, tile = self._b, self._tile
        places, used = tile.positions()
        self.real, self._index = b.table(used), []
        self._first = [b("mul", positions.get(d, b.false), tile.size[d]) for d in range(3)]
        for d, place in enumerate(places):
            self._index.append(b("add", self._first[d], b.table(place)))
            if self._ndrange.global_size or self._ndrange.local_size[d] % tile.size[d]:
                inside = b("ltu", self._index[d], self._along("get_global_size", d))
                self.real = b("and", self.real, inside)

    def _skewed(self, position: dict[int, Phi], extents: list[int], d: int) -> Value:
        """Turn each row of tiles by one more, or some QPUs would get only the costly columns."""
        b = self._b
        if (
            d
            or 1 not in position
            or not self._ndrange.global_size
            or math.gcd(extents[0], QPUS) == 1
        ):
            return position[d].value
        return b("urem", b("add", position[0].value, position[1].value), extents[0])

    def _advance(self, position: dict[int, Phi], extents: list[int]) -> None:
        b, carry = self._b, self._b.false
        for d, phi in position.items():
            at = b("add", b("add", phi.value, b.uniform(Uniform.UNIT_STEP, d)), carry)
            extent = extents[d] if self._ndrange.global_size else b.uniform(Uniform.UNIT_EXTENT, d)
            carry = b.negate(b("ltu", at, extent)) if d < max(position) else b.false
            phi.after = b.select(carry, b("sub", at, extent), at)

    def _along(self, function: str, d: int) -> Value:
        b, ndrange = self._b, self._ndrange
        known, local_size = ndrange.global_size, ndrange.local_size[d]
        match function:
            case "get_global_size":
                return b.const(known[d]) if known else b.uniform(Uniform.GLOBAL_SIZE, d)
            case "get_global_offset":
                offset = ndrange.offset
                return b.const(offset[d]) if offset else b.uniform(Uniform.GLOBAL_OFFSET, d)
            case "get_num_groups" if known:
                return b.const(known[d] // local_size)
            case "get_num_groups":
                return b.uniform(Uniform.NUM_GROUPS, d)
            case "get_local_size":
                return b.const(local_size)
            case "get_global_id":
                return b("add", self._index[d], self._along("get_global_offset", d))
            case "get_group_id" if self._tile.varies(ndrange.local_size, function, d):
                return b("udiv", self._index[d], local_size)
            case "get_group_id":
                return b("udiv", self._first[d], local_size)
        if local_size % self._tile.size[d] == 0:  # the tile lies within one group
            place = b("sub", self._index[d], self._first[d])
            return b("add", b("urem", self._first[d], local_size), place)
        return b("urem", self._index[d], local_size)
