"""Finds the tiles that lie clear of every border that a kernel tests for.

They get code of their own, in which range analysis removes those tests, clamps and masks.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from vc4rt.compiler.backend.ir import Node, Value
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.separation import values_in

Interior = tuple[tuple[int, int, int], ...]  # a dimension, and its first and last tile

_LEAST_SHARE = 0.5  # of the tiles along a dimension


def interior_of(b: TileBuilder, body: list[Node], positions: dict[int, Value]) -> Interior:
    """``positions`` has the tile's own, by dimension."""
    found = []
    for d, last, borders in _borders(b, body, positions):
        start, best = 0, (0, -1)
        for low, high in sorted([*borders, (last + 1, last + 1)]):
            best = max(best, (start, min(low - 1, last)), key=lambda gap: gap[1] - gap[0])
            start = max(start, high + 1)
        if _LEAST_SHARE * last <= best[1] - best[0] < last:
            found.append((d, *best))
    return tuple(found)


def beyond_borders(b: TileBuilder, body: list[Node], positions: dict[int, Value]) -> Interior:
    """Return, for each dimension that has any, the tiles that lie past its last border."""
    found = []
    for d, last, borders in _borders(b, body, positions):
        first = max((high + 1 for _, high in borders if high < last), default=0)
        found += [(d, first, last)] * (first > 0)
    return tuple(found)


def _borders(
    b: TileBuilder, body: list[Node], positions: dict[int, Value]
) -> Iterator[tuple[int, int, list[tuple[int, int]]]]:
    """Yield each dimension, its last tile, and the runs of tiles in which a test may change."""
    borders: dict[Value, set[tuple[int, int]]] = defaultdict(set)
    for test in (v for v in values_in(body) if v.op in ("gt", "ltu", "eq", "min", "max")):
        x, y = test.args
        for gap in [b("sub", x, y)] + [x] * (test.op == "ltu"):
            varying, terms, _ = b.form(gap)
            own = [(atom, factor) for atom, factor in terms if atom in positions.values()]
            if len(own) == 1 and not varying:
                ((atom, factor),) = own
                # The test could go either way where the position cancels the rest.
                rest = b.range(b("sub", gap, b("mul", atom, factor)))
                low, high = sorted(-end / factor for end in rest)
                borders[atom].add((int(-(-low // 1)), int(high // 1)))
    for d, position in positions.items():
        last = b.range(position)[1]
        yield d, last, [run for run in borders[position] if run[1] - run[0] < last * _LEAST_SHARE]
