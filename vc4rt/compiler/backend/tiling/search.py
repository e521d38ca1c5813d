"""Searches for the choices whose estimated time is least, by hill climbing.

The search is limited by a count of work and never by the clock, so that its result is repeatable.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from vc4rt.compiler.backend.inspector import Inspector
from vc4rt.compiler.backend.tiling.control import Unrolling
from vc4rt.compiler.backend.tiling.ir import UnsuitableError
from vc4rt.compiler.backend.tiling.lowering import TileLowering
from vc4rt.compiler.backend.tiling.pipeline import Choices, Version, make_version
from vc4rt.compiler.backend.tiling.tile import Tile, smallest_tile
from vc4rt.qpu.isa import LANES
from vc4rt.qpu.launch import Sizes

_MOST_WORK = 60_000
_FAILURE_WORK = 3_000
_NEGLIGIBLE = 2_000  # slots: a third of what it takes to start a launch
_WORTH_CHANGING = 0.97  # of the best time so far
_BUDGETS = 2_500, 24_000
_SHORT_CODE, _LONG_CODE = 1_000, 3_000  # instructions
_HOPELESS_PRESSURE = 62  # of a larger tile, taken to grow a little less than its square root
_SURPRISE_COST = 0.15  # of a version's time, for each unexpected spill to RAM
_FEW_SPILLS, _MANY_SPILLS = 4, 16
_COUNTLESS_SPILLS = 32
_CROWDING = 0.17  # of the time: what the scheduler loses when it has no register to spare
_MOST_VECTORS = 32
_MOST_LOCAL_BYTES = 64 << 10  # of all a tile's groups
_LONGEST_TILE = 1_000_000  # slots: a launch can be paused only between tiles
_TYPICAL_SIZES = (1 << 18, 1, 1), (512, 512, 1), (64, 64, 64)  # where the global size is open


class Search:
    def __init__(self, lowering: TileLowering, cooperative: bool, inspect: Inspector) -> None:
        self._lowering, self._ndrange, self._inspect = lowering, lowering.ndrange, inspect
        self._cooperative = cooperative
        self._tried: dict[Choices, Version | None] = {}
        self._work = 0

    def best(self) -> Version | None:
        best = self._first()
        while best and self._work < _MOST_WORK and best.estimate.slots > _NEGLIGIBLE:
            better = _fastest(map(self._try, self._neighbours(best)))
            if not better or _cost(better) > _WORTH_CHANGING * _cost(best):
                break
            best = better
        return best

    def roomier(self, version: Version, surprises: int) -> Version | None:
        """Return what is likely to be faster, if a version spills so many more than expected."""
        pressure = version.estimate.pressure
        slots = version.estimate.slots * (1 + surprises * _SURPRISE_COST)
        return _fastest(
            other
            for other in self._tried.values()
            if other and other.estimate.pressure < pressure - 2 and other.estimate.slots < slots
        )

    def _first(self) -> Version | None:
        start = Choices(smallest_tile(self._ndrange, self._cooperative), Unrolling(_BUDGETS[0]))
        first = self._try(start)
        if not first or first.chances.over_budget:
            first = _fastest([first, self._try(replace(start, unrolling=Unrolling(_BUDGETS[-1])))])
        if first and first.estimate.spills <= _FEW_SPILLS and not _could_loop(first):
            return first
        fallbacks = self._fallbacks(first.choices if first else start)
        if first and first.chances.indexed and first.estimate.spills > _MANY_SPILLS:
            # Each access to such an array touches all its words, so spilling it is worst of all.
            first = self._try(replace(first.choices, in_ram=first.chances.indexed), True) or first
        return _fastest([first, *(self._try(choices, force=True) for choices in fallbacks)])

    def _fallbacks(self, choices: Choices) -> Iterator[Choices]:
        """Yield those that need fewer registers and less code."""
        vectors = choices.tile.vectors
        strip = max((n for n in range(1, min(vectors, 5)) if vectors % n == 0), default=0)
        yield replace(choices, strip=strip)
        yield from (replace(choices, strip=strip, in_ram=names) for names in self._ram_choices())

    def _try(self, choices: Choices, force: bool = False) -> Version | None:
        if choices not in self._tried and (force or self._work < _MOST_WORK):
            extents = choices.tile.extents(self._ndrange.busy_size or self._typical_size())
            try:
                version = make_version(self._lowering, choices, extents, self._inspect)
            except UnsuitableError:
                version = None
            self._work += version.work if version else _FAILURE_WORK
            self._tried[choices] = version
        return self._tried.get(choices)

    def _typical_size(self) -> Sizes:
        return _TYPICAL_SIZES[(self._ndrange.dimensions or 1) - 1]

    def _ram_choices(self) -> Iterator[frozenset[str]]:
        """Yield the variables that hold more than copies of global data, and then all."""
        everything = frozenset(self._lowering.local_variables)
        yield from filter(None, dict.fromkeys((everything - self._lowering.copies, everything)))

    def _neighbours(self, version: Version) -> Iterator[Choices]:
        """The likeliest gains come first, since the work may run out."""
        choices, tile = version.choices, version.choices.tile
        instructions, pressure = version.estimate.instructions, version.estimate.pressure
        if version.chances.over_budget:
            yield replace(choices, unrolling=choices.unrolling._replace(budget=_BUDGETS[-1]))
        factors = [4 * choices.unrolling.factor] * (instructions < _SHORT_CODE)
        for factor in (*factors, 1) if version.chances.counted else ():
            yield replace(choices, unrolling=choices.unrolling._replace(factor=min(factor, 16)))
        if version.chances.interior and instructions < 2 * _LONG_CODE:
            yield replace(choices, interior=not choices.interior)
        if version.separable and self._cooperative:
            strips = [n for n in range(tile.vectors) if not n or tile.vectors % n == 0]
            wanted = (
                {choices.strip * 2 % tile.vectors, choices.strip // 2} if choices.strip else {4, 8}
            )
            yield from (replace(choices, strip=n) for n in strips if n in wanted)
        if (version.chances.recomputed or not choices.recomputes) and not choices.strip:
            yield replace(choices, recomputes=not choices.recomputes)
        if version.estimate.spills > _FEW_SPILLS or choices.in_ram:
            private = choices.in_ram.difference(self._lowering.local_variables)
            yield from (replace(choices, in_ram=names | private) for names in self._ram_choices())
        if version.estimate.tile_slots < _LONGEST_TILE:
            # The masks at a border need registers, and keep the vectors from sharing loads.
            interior = version.chances.interior and not self._cooperative
            for larger in self._larger(tile):
                growth = larger.vectors / tile.vectors
                hopeful = interior and not choices.interior
                if choices.strip or hopeful or pressure * growth**0.4 <= _HOPELESS_PRESSURE:
                    yield replace(choices, tile=larger, interior=interior or choices.interior)
        for interleave in (1, 4, LANES, tile.vectors, tile.size[0] // LANES):
            fits = 0 < interleave <= LANES and tile.vectors % interleave == 0
            if fits and instructions < _LONG_CODE:
                yield replace(choices, tile=replace(tile, interleave=interleave))

    def _larger(self, tile: Tile) -> Iterator[Tile]:
        known = self._ndrange.busy_size
        local_bytes = sum(size for size, _ in self._lowering.local_variables.values())
        for d in range(self._ndrange.dimensions or 1):
            extent = tile.extents(known)[d] if known else 0
            dividing = next((n for n in (2, 3, 5) if extent % n == 0), 2)
            for factor in dict.fromkeys((4, dividing)):
                x, y, z = (n * factor if axis == d else n for axis, n in enumerate(tile.size))
                larger = replace(tile, size=(x, y, z))
                groups = x * y * z // math.prod(self._ndrange.local_size)
                fits = larger.vectors <= _MOST_VECTORS and groups * local_bytes <= _MOST_LOCAL_BYTES
                if fits and (not known or extent >= factor):
                    yield larger
                    if (d, factor, tile.interleave) == (0, 4, 1) and self._lowering.stores_bytes:
                        yield replace(larger, interleave=4)  # a word for each lane


def _could_loop(version: Version) -> bool:
    """Whether its code is long, and a loop over strips of the tile would make it much shorter."""
    return version.estimate.instructions >= _LONG_CODE and version.choices.tile.vectors > 2


def _fastest(versions: Iterable[Version | None]) -> Version | None:
    return min(filter(None, versions), key=_cost, default=None)


def _cost(version: Version) -> float:
    """The estimate is too low once the registers are full, and far too low where spills abound."""
    spills = version.estimate.spills
    crowding = 1 + _CROWDING * min(spills / _FEW_SPILLS, 1)
    return version.estimate.slots * max(spills / _COUNTLESS_SPILLS, crowding)
