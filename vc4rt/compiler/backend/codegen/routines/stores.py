"""Stores by DMA."""

from __future__ import annotations

from vc4rt.compiler.backend.codegen import vpm
from vc4rt.compiler.backend.codegen.emitter import Emitter
from vc4rt.compiler.backend.codegen.machine import (
    DMA_STORE,
    LANE,
    R5,
    WRITE_SETUP,
    Label,
    Reg,
)
from vc4rt.compiler.backend.codegen.routines.runs import Runs
from vc4rt.qpu.isa import LANES, BranchCond, Cond
from vc4rt.qpu.origins import Cause


def store_items(e: Emitter, address: Reg, value: Reg, *, item_bytes: int) -> None:
    """Store one byte, half or word for each lane."""
    done = Label()
    _test_contiguous(e, address, item_bytes)
    with e.cold_block(BranchCond.ANY_ZC, done), e.because(Cause.SCATTER):
        _scatter_items(e, address, value, item_bytes)
    vpm.lock(e)
    vpm.stage(e, [value], vpm.access(item_bytes))
    vpm.transfer_out(e, vpm.dma_store(1, LANES, item_bytes), address)
    vpm.unlock(e)
    e.place(done)


def store_rows(e: Emitter, address: Reg, *, item_bytes: int, items: int) -> None:
    """Store several items for each lane. The caller has the mutex, and has staged a row each."""
    done, size = Label(), item_bytes * items
    _test_contiguous(e, address, size)
    with e.cold_block(BranchCond.ANY_ZC, done), e.because(Cause.SCATTER):
        stride = _guess_stride(e, address, size)
        runs = Runs(e, address, stride)
        rows = e("shl", runs.followers(LANE), vpm.STORE_ROWS.shift)
        first = e("add", e("shl", LANE, vpm.STORE_ROW.shift), vpm.dma_store(1, items, item_bytes))
        _transfer_runs(e, runs, address, e("add", first, rows), e("sub", stride, size))
    e.mov(WRITE_SETUP, vpm.DMA_STORE_GAP)
    vpm.transfer_out(e, vpm.dma_store(LANES, items, item_bytes), address)
    vpm.unlock(e)
    e.place(done)


def store_one(e: Emitter, address: Reg, value: Reg, *, item_bytes: int) -> None:
    """Store an item on which, and on whose address, all lanes agree."""
    vpm.lock(e)
    vpm.stage(e, [value], vpm.access(item_bytes))
    vpm.transfer_out(e, vpm.dma_store(1, 1, item_bytes), address)
    vpm.unlock(e)


def _test_contiguous(e: Emitter, address: Reg, stride: int) -> None:
    start = e("sub", address, LANE if stride == 1 else e("mul24", LANE, stride))
    e.mov(R5, start)
    e.test("xor", start, R5)


def _guess_stride(e: Emitter, address: Reg, size: int) -> Reg:
    """Return the step from lane 0 to lane 1 if a DMA can skip the gap, and else ``size``."""
    e.mov(R5, e("sub", e.rotate(address, LANES - 1), address))
    e.test("shr", e("add", R5, -size), vpm.STORE_GAP.bits)
    stride = e("mov", size)
    e.mov(stride, R5, Cond.ZS)
    return stride


def _scatter_items(e: Emitter, address: Reg, value: Reg, item_bytes: int) -> None:
    """A run of adjacent items lies along the first row. With gaps, each item has its own row."""
    per_word = 4 // item_bytes
    place = e(
        "shl", e("shr", LANE, per_word // 2) if per_word > 1 else LANE, vpm.STORE_COLUMN.shift
    )
    place = e("or", place, e("and", LANE, per_word - 1)) if per_word > 1 else place
    staging, count_shift = e("mov", vpm.access(item_bytes)), e("mov", vpm.STORE_ITEMS.shift - 32)
    stride = _guess_stride(e, address, item_bytes)
    e.test("xor", stride, item_bytes)
    e.set(place, "shl", LANE, vpm.STORE_ROW.shift, cond=Cond.ZC)
    e.mov(staging, vpm.COLUMNS, Cond.ZC)
    e.mov(count_shift, vpm.STORE_ROWS.shift - 32, Cond.ZC)
    first = e("add", place, vpm.dma_store(1, 1, item_bytes))
    runs = Runs(e, address, stride)
    setup = e("add", first, e("shl", runs.followers(LANE), count_shift))
    gap = e("sub", stride, item_bytes)
    vpm.lock(e)
    vpm.stage(e, [value], staging)
    _transfer_runs(e, runs, address, setup, gap)


def _transfer_runs(e: Emitter, runs: Runs, address: Reg, setup: Reg, gap: Reg) -> None:
    """Each lane holds the set-up word for a run that starts there. Release the mutex after."""
    e.set(WRITE_SETUP, "or", gap, vpm.DMA_STORE_GAP)
    with runs.each() as first:
        e.set(R5, "sub", 0, first)
        own_setup, start = e.rotate(setup, R5), e.rotate(address, R5)
        e.set(None, "or", start, DMA_STORE)  # only now wait for the transfer before
        e.mov(WRITE_SETUP, own_setup)
        e.mov(DMA_STORE, start)
    e.mov(None, DMA_STORE)
    vpm.unlock(e)
