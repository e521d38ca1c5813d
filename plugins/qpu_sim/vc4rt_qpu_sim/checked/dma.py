"""The two DMA engines. A transfer takes effect as late as it may, so that a missing wait shows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vc4rt.plugins.contracts import Bytes
from vc4rt.qpu.isa import LANES, VPM_ROWS
from vc4rt_qpu_sim.checked.lanes import AlignmentError, FaultError
from vc4rt_qpu_sim.checked.memory import Bounds, Memory
from vc4rt_qpu_sim.checked.vpm import ROW_BYTES, field

_PITCH_BITS = 14  # the guide gives a load's pitch 13, but code that runs on real boards needs 14


class Block(NamedTuple):
    """A rectangle of memory, and where each of its bytes is in the VPM."""

    item_bytes: int
    pitch: int  # from the start of one memory row to the start of the next
    rows: NDArray[np.intp]


def _item(modew: int) -> tuple[int, int]:
    """Return an item's size, and the first item's offset in its word."""
    if modew == 1:
        raise FaultError("DMA width 1 is reserved")
    return (4, 0) if modew == 0 else (2, 2 * (modew & 1)) if modew < 4 else (1, modew & 3)


@lru_cache(maxsize=4096)
def _place(
    rows: int, items: int, modew: int, vertical: bool, y: int, x: int, y_step: int, x_step: int
) -> NDArray[np.intp]:
    """Each memory row runs across or down the VPM from (y, x), which then takes a step."""
    item_bytes, first = _item(modew)
    if vertical and item_bytes < 4:
        raise FaultError("a vertical DMA of bytes or halves has an unknown effect")
    word, byte = divmod(first + np.arange(items * item_bytes), 4)
    row = np.arange(rows)[:, np.newaxis]
    ys = y + row * y_step + word * vertical
    xs = x + row * x_step + word * (not vertical)
    if ys.max() >= VPM_ROWS or xs.max() >= LANES:
        raise FaultError("a DMA block passes column 15 or row 63 of the VPM")
    return np.asarray(ys * ROW_BYTES + xs * 4 + byte)


class Channel(ABC):
    """Nobody knows whether set-up words are kept for each QPU, or survive a launch.

    If ``strict``, a QPU may use only the words that it wrote last of all QPUs.
    """

    def __init__(self, memory: Memory, vpm: Bytes, strict: bool) -> None:
        self._memory, self._vpm, self._strict = memory, vpm, strict
        self._words: dict[tuple[int, str], int] = {}
        self._last_writer: dict[str, int] = {}
        self._transfer: tuple[int, int, Block] | None = None

    def set_up(self, qpu: int, name: str, word: int) -> None:
        self._words[qpu, name] = word
        self._last_writer[name] = qpu

    def start(self, qpu: int, address: int, bounds: Bounds) -> Block:
        self._finish()  # the QPU stalls until the engine is free
        block = self._block(qpu)
        if address % block.item_bytes or block.pitch % block.item_bytes:
            raise AlignmentError("DMA", address)
        rows, row_bytes = block.rows.shape
        if not bounds.holds(address, (rows - 1) * block.pitch + row_bytes):
            for row in range(rows):
                bounds.check(address + row * block.pitch, row_bytes)
        self._transfer = qpu, address, block
        return block

    def busy(self, qpu: int) -> bool:
        return self._transfer is not None and self._transfer[0] == qpu

    def wait(self, qpu: int) -> None:
        if self.busy(qpu):
            self._finish()

    def _finish(self) -> None:
        if self._transfer:
            (_, address, block), self._transfer = self._transfer, None
            if block.pitch == block.rows.shape[1]:
                self._move(address, block.rows.ravel())
                return
            for row, places in enumerate(block.rows):
                self._move(address + row * block.pitch, places)

    def _long_pitch(self, qpu: int) -> int:
        pitch = field(self._word(qpu, "pitch"), 27, 0)
        if pitch >> _PITCH_BITS:
            raise FaultError(f"a DMA load pitch of {pitch} bytes has an unknown effect")
        return pitch

    def _word(self, qpu: int, name: str) -> int:
        if self._strict and self._last_writer.get(name) != qpu:
            raise FaultError(
                f"DMA starts with a {name} word that this QPU has not written, "
                "or that another QPU has written since"
            )
        return self._words.get((qpu, name), 0)

    @abstractmethod
    def _block(self, qpu: int) -> Block: ...

    @abstractmethod
    def _move(self, address: int, places: NDArray[np.intp]) -> None: ...


class Loader(Channel):
    def _block(self, qpu: int) -> Block:
        setup = self._word(qpu, "set-up")
        modew, mpitch = field(setup, 30, 28), field(setup, 27, 24)
        items, rows = field(setup, 23, 20, zero_means=16), field(setup, 19, 16, zero_means=16)
        y, x, y_step = field(setup, 9, 4), field(setup, 3, 0), field(setup, 15, 12, zero_means=16)
        if modew and rows > 1:
            raise FaultError("a DMA load of several rows of bytes or halves has an unknown effect")
        places = _place(rows, items, modew, bool(field(setup, 11, 11)), y, x, y_step, 0)
        pitch = 0 if rows == 1 else 8 << mpitch if mpitch else self._long_pitch(qpu)
        return Block(_item(modew)[0], pitch, places)

    def _move(self, address: int, places: NDArray[np.intp]) -> None:
        self._vpm[places] = self._memory.read(address, len(places))


class Storer(Channel):
    def _block(self, qpu: int) -> Block:
        setup = self._word(qpu, "set-up")
        rows, items = field(setup, 29, 23, zero_means=128), field(setup, 22, 16, zero_means=128)
        y, x, modew = field(setup, 13, 7), field(setup, 6, 3), field(setup, 2, 0)
        horizontal = field(setup, 14, 14)
        stride = self._word(qpu, "stride") if rows > 1 else 0
        if field(setup, 15, 15) or field(stride, 16, 16):
            raise FaultError("a DMA store with LANED or BLOCKMODE set has an unknown effect")
        places = _place(rows, items, modew, not horizontal, y, x, horizontal, 1 - horizontal)
        return Block(_item(modew)[0], places.shape[1] + field(stride, 15, 0), places)

    def _move(self, address: int, places: NDArray[np.intp]) -> None:
        self._memory.write(address, self._vpm[places])
