"""Covers some bytes of memory with the rectangles that a DMA can move, at the least cost."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from vc4rt.compiler.backend.ir import Block, Rectangle
from vc4rt.compiler.backend.tiling.ir import ANYTHING, Table
from vc4rt.qpu.isa import LANES
from vc4rt.qpu.launch import ROW_BYTES, STAGING_ROWS

MOST_STORE_GAP = (1 << 16) - 1
MOST_LOAD_PITCH = (1 << 14) - 1


class Row(NamedTuple):
    start: int
    size: int


class Layout(NamedTuple):
    """A block, and the offset in memory of each item of its vectors, or ANYTHING."""

    block: Block
    offsets: Table


def rows_of(offsets: Table, longest: int, bridge: int = 0) -> list[list[Row]]:
    """Cut sorted byte offsets into runs, and those into rows. A run goes on over a small gap."""
    breaks = np.flatnonzero(np.diff(offsets) > 1 + bridge) + 1
    runs = []
    for run in np.split(offsets, breaks):
        rows, start, end = [], int(run[0]), int(run[-1]) + 1
        while start < end:
            rows.append(Row(start, min(longest, end - start)))
            start = int(run[min(int(np.searchsorted(run, start + longest)), len(run) - 1)])
            start = end if start < rows[-1].start + longest else start
        runs.append(rows)
    return runs


def layouts(
    runs: list[list[Row]], item_bytes: int, most_pitch: int, most_vectors: int = STAGING_ROWS
) -> Iterator[list[Layout]]:
    """Yield the ways to move these rows: in either order, and for words in either direction."""
    along = [row for run in runs for row in run]
    across = [run[n] for n in range(max(map(len, runs))) for run in runs if n < len(run)]
    for rows in dict.fromkeys((tuple(along), tuple(across))):
        for vertical in (False, True)[: 1 + (item_bytes == 4)]:
            ways = []
            for size, same in groupby(sorted(rows, key=lambda row: -row.size), lambda r: r.size):
                starts, items = [row.start for row in same], size // item_bytes
                per_row = 1 if items <= LANES else 4 // item_bytes
                count = LANES if vertical else most_vectors // per_row
                for at in range(0, len(starts), count):
                    rectangles = tuple(_rectangles(starts[at : at + count], size, most_pitch))
                    block = Block(item_bytes, items, vertical, rectangles)
                    ways.append(Layout(block, _offsets(starts[at : at + count], block)))
            if all(len(way.offsets) <= most_vectors * LANES for way in ways):
                yield ways


def _rectangles(starts: Sequence[int], size: int, most_pitch: int) -> Iterator[Rectangle]:
    first = 0
    while first < len(starts):
        count = 1
        pitch = starts[first + 1] - starts[first] if first + 1 < len(starts) else 0
        while size <= pitch <= most_pitch and starts[first + count :][:1] == [
            starts[first] + count * pitch
        ]:
            count += 1
        yield Rectangle(starts[first], count, pitch if count > 1 else size)
        first += count


def _offsets(starts: Sequence[int], block: Block) -> Table:
    lanes = LANES if block.items <= LANES else ROW_BYTES // block.item_bytes
    offsets = np.full((LANES if block.vertical else len(starts), lanes), ANYTHING)
    steps = block.item_bytes * np.arange(block.items)
    offsets[: len(starts), : block.items] = np.array(starts)[:, None] + steps
    return (offsets.T[: block.items] if block.vertical else offsets).ravel()
