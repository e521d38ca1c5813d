"""Loads, stores and atomics on rectangles of memory whose shape is known at compile time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from vc4rt.compiler.backend.codegen import opcodes, vpm
from vc4rt.compiler.backend.codegen.emitter import Emitter
from vc4rt.compiler.backend.codegen.machine import (
    DMA_LOAD,
    DMA_STORE,
    READ_SETUP,
    VPM,
    WRITE_SETUP,
    Port,
    Reg,
    Source,
)
from vc4rt.compiler.backend.codegen.routines.atomics import updated
from vc4rt.compiler.backend.ir import Block, Rectangle
from vc4rt.qpu.launch import ROW_BYTES


def store(e: Emitter, block: Block, address: Source, vectors: Sequence[Reg]) -> None:
    base = _pinned(e, address)
    e.emit(opcodes.STAGE, None, *vectors, immediate=_access(block))
    _transfer_out(e, block, base)
    vpm.unlock(e)


def load(e: Emitter, block: Block, address: Source) -> list[Reg]:
    base = _pinned(e, address)
    vpm.lock(e)
    words = _transfer_in(e, block, base)
    vpm.unlock(e)
    return [e("mov", word) for word in words]


def atomic(e: Emitter, block: Block, address: Source, vectors: Sequence[Reg]) -> list[Reg]:
    base, operands = _pinned(e, address), [_pinned(e, vector) for vector in vectors]
    vpm.lock(e)
    words = _transfer_in(e, block, base)
    e.mov(WRITE_SETUP, _access(block))
    e.pinned = True
    for word, operand in zip(words, operands, strict=True):
        e.mov(VPM, updated(e, block.operation, word, [operand]))
    e.pinned = False
    _transfer_out(e, block, base)
    vpm.unlock(e)
    return [e("mov", word) for word in words]


def _pinned(e: Emitter, source: Source) -> Reg:
    """A spill needs the mutex, so nothing that is used under it may be spilled."""
    e.mov(reg := Reg(pinned=True), source)
    return reg


def _access(block: Block) -> int:
    per_row = 4 // block.item_bytes
    stride = per_row // block.vectors_per_row
    return vpm.COLUMNS if block.vertical else vpm.access(block.item_bytes, stride=stride)


def _placed(block: Block) -> Iterator[tuple[Rectangle, int]]:
    """Yield each rectangle, with the row of the VPM at which it starts."""
    row = 0
    for rectangle in block.rectangles:
        yield rectangle, row
        row += rectangle.rows


def _start(e: Emitter, engine: Port, base: Reg, offset: int) -> None:
    """Start a transfer and wait for it."""
    e.set(engine, *(("add", base, offset) if offset else ("mov", base)))
    e.mov(None, engine)


def _transfer_out(e: Emitter, block: Block, base: Reg) -> None:
    gap = None
    for (offset, rows, pitch), row in _placed(block):
        if rows > 1 and gap != pitch - block.items * block.item_bytes:
            gap = pitch - block.items * block.item_bytes
            e.mov(WRITE_SETUP, vpm.DMA_STORE_GAP | gap)
        e.mov(WRITE_SETUP, vpm.dma_store(rows, block.items, block.item_bytes) | vpm.STORE_ROW(row))
        _start(e, DMA_STORE, base, offset)


def _transfer_in(e: Emitter, block: Block, base: Reg) -> list[Reg]:
    for (offset, rows, pitch), row in _placed(block):
        setup = vpm.dma_load(rows, block.items) | vpm.LOAD_ROW(row)
        if rows > 1 and pitch != ROW_BYTES:
            e.mov(READ_SETUP, vpm.DMA_LOAD_PITCH | pitch)
            setup &= ~vpm.LOAD_MEMORY_PITCH(-1)
        e.mov(READ_SETUP, setup)
        _start(e, DMA_LOAD, base, offset)
    e.mov(READ_SETUP, _access(block) | vpm.ACCESS_COUNT(block.vectors))
    return [_pinned(e, VPM) for _ in range(block.vectors)]
