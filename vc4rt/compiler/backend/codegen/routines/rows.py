"""Coherent loads, and stores to local memory: both work on whole 64-byte rows."""

from __future__ import annotations

from vc4rt.compiler.backend.codegen import vpm
from vc4rt.compiler.backend.codegen.emitter import Emitter
from vc4rt.compiler.backend.codegen.machine import (
    LANE,
    R5,
    READ_SETUP,
    VPM,
    WRITE_SETUP,
    Label,
    Reg,
)
from vc4rt.compiler.backend.codegen.routines.runs import across_lanes
from vc4rt.compiler.backend.codegen.routines.stores import store_items
from vc4rt.qpu.isa import LANES, VPM_ROWS, BranchCond, Cond
from vc4rt.qpu.launch import ROW_BYTES

_SERVED = 0x3FFFFFF0  # a key from here up belongs to a lane that wants nothing more
_VPM_ADDRESS_BITS = (VPM_ROWS * ROW_BYTES - 1).bit_length()


def load_one(e: Emitter, address: Reg, *, vpm_too: bool) -> Reg:
    """Load a word on whose address all lanes agree."""
    row, fetched = e.reg(), Label()
    if vpm_too:
        e.test("shr", address, _VPM_ADDRESS_BITS)
        with e.cold_block(BranchCond.ANY_ZC, fetched):
            _fetch_row(e, row, e("and", address, -ROW_BYTES))
        _read_row(e, row, e("shr", address, 6))
        e.place(fetched)
    else:
        _fetch_row(e, row, e("and", address, -ROW_BYTES))
    e.set(R5, "sub", 0, e("shr", address, 2))
    e.rotate(row, R5, dst=R5)
    return e("mov", R5)


def load(e: Emitter, address: Reg, *, vpm_too: bool) -> Reg:
    """Load a word for each lane, a 64-byte row at a time. Some lane must be active."""
    result = e.undefined()
    keys, done = _keys(e, address), Label()
    with e.loop() as top:
        chosen, row = _choose_and_fetch(e, keys, vpm_too)
        # Lanes that read consecutive words are all served by one rotation.
        e.mov(R5, chosen)
        e.test("xor", keys, chosen)
        e.rotate(row, R5, dst=result, cond=Cond.ZS)
        _mark_served(e, keys, Cond.ZS)
        e.branch(done, BranchCond.ALL_CC)
        e.test("sub", e("xor", keys, chosen), LANES)
        e.branch(top, BranchCond.ALL_CC)
        _serve_all(e, keys, chosen, row, result)
        e.test("sub", keys, _SERVED)
        e.branch(top, BranchCond.ANY_CS)
    e.place(done)
    return result


def load_scattered(e: Emitter, address: Reg) -> Reg:
    """As `load`, with two rows in one DMA where they are near. Most of its cost is its start."""
    result, keys, row = e.undefined(), _keys(e, address), e.reg()
    with e.loop() as top:
        first, later, fetched = across_lanes(e, "min", keys), e("mov", keys), Label()
        e.test("sub", e("xor", keys, first), LANES)
        e.mov(later, _SERVED, Cond.CS)
        second, start = across_lanes(e, "min", later), _start_of_row(e, first)
        pitch = e("sub", _start_of_row(e, second), start)
        e.test("sub", second, _SERVED)
        e.mov(pitch, -1, Cond.CC)
        e.test("shr", pitch, vpm.LOAD_PITCH.bits)
        with e.cold_block(BranchCond.ANY_ZC, fetched):
            _fetch_row(e, row, start)
        setup, other = e("or", pitch, vpm.DMA_LOAD_PITCH), e.reg()
        vpm.lock(e)
        vpm.transfer_in(e, [row, other], LANES, start, pitch=setup)
        vpm.unlock(e)
        _serve(e, keys, second, other, result)
        e.place(fetched)
        _serve(e, keys, first, row, result)
        e.test("sub", keys, _SERVED)
        e.branch(top, BranchCond.ANY_CS)
    return result


def _serve(e: Emitter, keys: Reg, chosen: Reg, row: Reg, result: Reg) -> None:
    e.test("sub", e("xor", keys, chosen), LANES)
    _serve_all(e, keys, chosen, row, result)


def _serve_all(e: Emitter, keys: Reg, chosen: Reg, row: Reg, result: Reg) -> None:
    """Try every rotation of a row, for the lanes that want it. Their carry is set."""
    distance = e("sub", e("sub", keys, e("and", chosen, -LANES)), LANES + 1)
    e.mov(result, row, Cond.CS)
    e.mov(keys, _SERVED, Cond.CS)
    held = e("mov", row)
    # A test pairs with the rotation before it: one by n also offers the small immediate n - 16.
    for n in range(1, LANES):
        e.test("xor", distance, n - LANES - 1)
        e.rotate(held, n, dst=result, cond=Cond.ZS)


def _start_of_row(e: Emitter, key: Reg) -> Reg:
    return e("shl", e("shr", key, 4), 6)


def store_local(e: Emitter, address: Reg, value: Reg) -> None:
    """Store a word for each lane to local memory, which this launch may have put in the VPM."""
    done = Label()
    e.test("sub", address, VPM_ROWS * ROW_BYTES)
    with e.cold_block(BranchCond.ALL_CC, done):
        store_items(e, address, value, item_bytes=4)
    keys = _keys(e, address)
    with e.loop() as top:
        chosen = _choose(e, keys)
        number = e("and", e("shr", chosen, 4), VPM_ROWS - 1)
        _read_row(e, row := e.reg(), number)
        e.set(R5, "sub", 0, chosen)
        e.test("xor", e.rotate(keys, R5), chosen)
        e.rotate(value, R5, dst=row, cond=Cond.ZS)
        e.set(WRITE_SETUP, "or", number, vpm.access())
        e.mov(VPM, row)
        e.test("xor", keys, chosen)
        _mark_served(e, keys, Cond.ZS)
        e.branch(top, BranchCond.ANY_CS)
    e.place(done)


def _keys(e: Emitter, address: Reg) -> Reg:
    """Return 16 times each lane's row, plus the rotation that brings its word to the lane."""
    word = e("shr", address, 2)
    return e("or", e("and", word, -LANES), e("and", e("sub", LANE, word), LANES - 1))


def _choose(e: Emitter, keys: Reg) -> Reg:
    """Return, in all lanes, the key of one that is still to be served."""
    e.mov(R5, keys)
    e.test("sub", R5, _SERVED)
    chosen = e("mov", R5)
    with e.cold_block(BranchCond.ALL_CC):
        e.mov(chosen, across_lanes(e, "min", keys))
    return chosen


def _mark_served(e: Emitter, keys: Reg, cond: int) -> None:
    """Afterwards the carry is set in the lanes that still want something."""
    e.set(keys, "or", keys, _SERVED, cond=cond)
    e.test("sub", keys, _SERVED)


def _choose_and_fetch(e: Emitter, keys: Reg, vpm_too: bool) -> tuple[Reg, Reg]:
    """Return the key of a lane that is still to be served, and its row."""
    row, fetched = e.reg(), Label()
    if not vpm_too:
        chosen = _choose(e, keys)
        _fetch_row(e, row, _start_of_row(e, chosen))
        return chosen, row
    e.mov(R5, keys)
    chosen = e("mov", R5)
    e.test("shr", R5, _VPM_ADDRESS_BITS - 2)
    with e.cold_block(BranchCond.ANY_ZC, fetched):
        e.mov(chosen, _choose(e, keys))
        e.test("shr", chosen, _VPM_ADDRESS_BITS - 2)
        with e.cold_block(BranchCond.ALL_ZS, fetched):
            _read_row(e, row, e("shr", chosen, 4))
        _fetch_row(e, row, _start_of_row(e, chosen))
    _read_row(e, row, e("shr", R5, 4))
    e.place(fetched)
    return chosen, row


def _fetch_row(e: Emitter, row: Reg, start: Reg) -> None:
    vpm.lock(e)
    vpm.transfer_in(e, [row], LANES, start)
    vpm.unlock(e)


def _read_row(e: Emitter, row: Reg, number: Reg) -> None:
    e.set(READ_SETUP, "or", number, vpm.access(rows=1))
    e.mov(row, VPM)
