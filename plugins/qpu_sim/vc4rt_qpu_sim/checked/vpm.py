"""The VPM, and one QPU's ports for reading and writing it."""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import NDArray

from vc4rt.plugins.contracts import Bytes
from vc4rt.qpu.isa import LANES, VPM_ROWS
from vc4rt_qpu_sim.checked.lanes import FaultError, Vector

ROW_BYTES = 4 * LANES


def field(word: int, high: int, low: int, zero_means: int = 0) -> int:
    return word >> low & (2 << high - low) - 1 or zero_means


@cache
def _items(item_bytes: int, horizontal: int, laned: int, address: int) -> NDArray[np.intp]:
    """Return the index of each lane's item, among all the items of that size."""
    per_word = 4 // item_bytes
    place, part = divmod(address, per_word)
    lane = np.arange(LANES)
    word, part_of_word = (lane, part) if laned else divmod(part * LANES + lane, per_word)
    place %= VPM_ROWS
    row, column = (place, word) if horizontal else ((place & 0x30) + word, place & 0xF)
    return np.asarray((row * LANES + column) * per_word + part_of_word)


class Port:
    """A run of vector accesses, as one set-up word describes it."""

    def __init__(self, vpm: Bytes, setup: int) -> None:
        size = field(setup, 9, 8)
        if size == 3:
            raise FaultError(f"VPM set-up {setup:#010x} has a reserved size")
        self._items = vpm.view(f"<u{1 << size}")
        self._layout = 1 << size, field(setup, 11, 11), field(setup, 10, 10)
        self._address = field(setup, 7, 0)
        self._stride = field(setup, 17, 12, zero_means=64)

    def read(self) -> Vector:
        return self._items[self._next()].astype(np.uint32)

    def write(self, value: Vector) -> None:
        self._items[self._next()] = value

    def _next(self) -> NDArray[np.intp]:
        items = _items(*self._layout, self._address)
        self._address = (self._address + self._stride) & 0xFF
        return items
