"""Set-up words for the VPM and its DMA engines, and the moves of whole rows that use them.

Every DMA goes through the staging rows, from row 0, while the QPU holds the mutex.
"""

from __future__ import annotations

from collections.abc import Sequence

from vc4rt.compiler.backend.codegen.machine import (
    DMA_LOAD,
    DMA_STORE,
    MUTEX,
    R5,
    READ_SETUP,
    VPM,
    WRITE_SETUP,
    Emitter,
    Reg,
    Source,
)
from vc4rt.qpu.isa import LANES
from vc4rt.qpu.launch import ROW_BYTES, STAGING_ROWS

DMA_STORE_GAP = 3 << 30  # plus the bytes between one memory row and the next
GAP_BITS = 16
# Where a store's set-up word has its count of rows, of items in each, its first row and column.
ROWS_SHIFT, ITEMS_SHIFT, ROW_SHIFT, COLUMN_SHIFT = 23, 16, 7, 3
COLUMNS = 1 << 12 | 2 << 8  # sets up vectors of words that run down one column after another


def access(item_bytes: int = 4, rows: int = 0) -> int:
    """Set up packed, horizontal vectors, one row after another. Only a read needs a count."""
    return rows % 16 << 20 | 1 << 12 | 1 << 11 | item_bytes // 2 << 8


def dma_store(rows: int, items: int, item_bytes: int = 4) -> int:
    width = {4: 0, 2: 2, 1: 4}[item_bytes]
    return 2 << 30 | rows << ROWS_SHIFT | items << ITEMS_SHIFT | 1 << 14 | width


def dma_load(rows: int, words: int) -> int:
    return 1 << 31 | 3 << 24 | words % 16 << 20 | rows % 16 << 16 | 1 << 12  # rows 64 bytes apart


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


def transfer_in(e: Emitter, targets: Sequence[Reg], words: int, *address: Source) -> None:
    e.mov(READ_SETUP, dma_load(len(targets), words))
    e.set(DMA_LOAD, "add" if len(address) > 1 else "mov", *address)
    e.mov(None, DMA_LOAD)
    e.mov(READ_SETUP, access(rows=len(targets)))
    for target in targets:
        e.mov(target, VPM)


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
