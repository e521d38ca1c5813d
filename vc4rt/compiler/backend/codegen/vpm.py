"""Set-up words for the VPM and its DMA engines, and the moves of whole rows that use them.

Every DMA goes through the staging rows, from row 0, while the QPU holds the mutex. The fields
are those of section 7, "VPM and VCD", of Broadcom's guide, whose names stand beside them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from vc4rt.compiler.backend.codegen.emitter import Emitter
from vc4rt.compiler.backend.codegen.machine import (
    DMA_LOAD,
    DMA_STORE,
    MUTEX,
    QPU_NUMBER,
    R5,
    READ_SETUP,
    VPM,
    WRITE_SETUP,
    Port,
    Reg,
    Source,
)
from vc4rt.qpu.isa import LANES, QPUS, VPM_ROWS
from vc4rt.qpu.launch import ROW_BYTES, STAGING_ROWS


class Field(NamedTuple):
    """A bit field of a set-up word. A count that just overflows one is written as 0."""

    shift: int
    bits: int

    def __call__(self, value: int) -> int:
        return value % (1 << self.bits) << self.shift


KIND = Field(30, 2)  # of set-up word
_DMA, _DMA_GAP = 2, 3

# A QPU's own reads and writes. Only a read has a count.
ACCESS_COUNT = Field(20, 4)  # NUM
ACCESS_STRIDE = Field(12, 6)  # STRIDE
ACCESS_HORIZONTAL = Field(11, 1)  # HORIZ
ACCESS_SIZE = Field(8, 2)  # SIZE

# A DMA store (VDW).
STORE_ROWS = Field(23, 7)  # UNITS
STORE_ITEMS = Field(16, 7)  # DEPTH: in each row
STORE_HORIZONTAL = Field(14, 1)  # HORIZ
STORE_ROW, STORE_COLUMN = Field(7, 7), Field(3, 4)  # VPMBASE: where it starts in the VPM
STORE_WIDTH = Field(0, 3)  # MODEW
STORE_GAP = Field(0, 16)  # STRIDE: the guide says 13 bits, but GPU_FFT relies on 16

# A DMA load (VDR).
LOAD_MEMORY_PITCH = Field(24, 4)  # MPITCH: rows are 8 << this bytes apart
LOAD_ITEMS = Field(20, 4)  # ROWLEN
LOAD_ROWS = Field(16, 4)  # NROWS
LOAD_VPM_PITCH = Field(12, 4)  # VPITCH
LOAD_ROW = Field(4, 6)  # ADDRXY: where it starts in the VPM
DMA_LOAD_PITCH = Field(28, 4)(9)  # plus a `LOAD_PITCH`, for an MPITCH of 0
LOAD_PITCH = Field(0, 14)  # MPITCHB: the bytes from row to row

_SIZES = {1: 0, 2: 1, 4: 2}  # by the bytes of an item
_WIDTHS = {1: 4, 2: 2, 4: 0}
_PITCH_OF_A_ROW = 3

OWN_ROWS = (VPM_ROWS - STAGING_ROWS) // QPUS  # for each QPU, unless local memory is there
DMA_STORE_GAP = KIND(_DMA_GAP)  # plus the bytes between one memory row and the next
# Sets up vectors of words that run down one column after another.
COLUMNS = ACCESS_STRIDE(1) | ACCESS_SIZE(_SIZES[4])


def access(item_bytes: int = 4, rows: int = 0, stride: int = 1) -> int:
    """Set up packed, horizontal vectors, one row after another."""
    size = ACCESS_SIZE(_SIZES[item_bytes])
    return ACCESS_COUNT(rows) | ACCESS_STRIDE(stride) | ACCESS_HORIZONTAL(1) | size


def dma_store(rows: int, items: int, item_bytes: int = 4) -> int:
    width = STORE_WIDTH(_WIDTHS[item_bytes])
    return KIND(_DMA) | STORE_ROWS(rows) | STORE_ITEMS(items) | STORE_HORIZONTAL(1) | width


def dma_load(rows: int, words: int) -> int:
    pitches = LOAD_MEMORY_PITCH(_PITCH_OF_A_ROW) | LOAD_VPM_PITCH(1)
    return KIND(_DMA) | LOAD_ROWS(rows) | LOAD_ITEMS(words) | pitches


def lock(e: Emitter) -> None:
    e.mov(None, MUTEX)


def unlock(e: Emitter) -> None:
    e.mov(MUTEX, 0)


def stage(e: Emitter, values: Sequence[Source], setup: Source) -> None:
    e.mov(WRITE_SETUP, setup)
    for value in values:
        e.mov(VPM, value)


def transfer_out(e: Emitter, setup: Source, *address: Source) -> None:
    """Store to an address, or to the sum of two, and wait."""
    e.mov(WRITE_SETUP, setup)
    e.set(DMA_STORE, "add" if len(address) > 1 else "mov", *address)
    e.mov(None, DMA_STORE)


def transfer_in(
    e: Emitter, targets: Sequence[Reg], words: int, *address: Source, pitch: Reg | None = None
) -> None:
    """``pitch`` is a `DMA_LOAD_PITCH` word, for rows that are not adjacent."""
    setup = dma_load(len(targets), words)
    if pitch:
        e.mov(READ_SETUP, pitch)
        setup &= ~LOAD_MEMORY_PITCH(-1)
    e.mov(READ_SETUP, setup)
    e.set(DMA_LOAD, "add" if len(address) > 1 else "mov", *address)
    e.mov(None, DMA_LOAD)
    e.mov(READ_SETUP, access(rows=len(targets)))
    for target in targets:
        e.mov(target, VPM)


def own_row(e: Emitter, setup: Port, row: int) -> None:
    """Set up a read or a write of a row that is this QPU's alone, and so needs no mutex."""
    e.mov(R5, access(rows=setup is READ_SETUP) | STAGING_ROWS + row * QPUS)
    e.set(setup, "add", QPU_NUMBER, R5)


def save(e: Emitter, regs: Sequence[Reg], frame: Reg, offset: int) -> None:
    """Store whole registers. Like `restore`, this needs no spare register and keeps the flags."""
    for start in range(0, len(regs), STAGING_ROWS):
        rows = regs[start : start + STAGING_ROWS]
        e.mov(R5, offset + start * ROW_BYTES)
        lock(e)
        stage(e, rows, access())
        if len(rows) > 1:
            e.mov(WRITE_SETUP, DMA_STORE_GAP)
        transfer_out(e, dma_store(len(rows), LANES), frame, R5)
        unlock(e)


def restore(e: Emitter, regs: Sequence[Reg], frame: Reg, offset: int) -> None:
    for start in range(0, len(regs), STAGING_ROWS):
        e.mov(R5, offset + start * ROW_BYTES)
        lock(e)
        transfer_in(e, regs[start : start + STAGING_ROWS], LANES, frame, R5)
        unlock(e)
