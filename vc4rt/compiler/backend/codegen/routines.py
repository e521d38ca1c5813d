"""Stores, coherent loads and atomics at an address for each lane, which the QPU cannot do itself.

A DMA moves one rectangle and has no mask. So each routine looks for what the addresses have in
common at run time, and makes as few transfers as that allows. An idle lane's address is all ones.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from vc4rt.compiler.backend.codegen import vpm
from vc4rt.compiler.backend.codegen.machine import (
    LANE,
    R5,
    READ_SETUP,
    VPM,
    WRITE_SETUP,
    Emitter,
    Label,
    Reg,
    Source,
)
from vc4rt.compiler.backend.ir import SIGN
from vc4rt.qpu.isa import LANES, VPM_ROWS, BranchCond, Cond
from vc4rt.qpu.launch import ROW_BYTES

_SERVED = 0x3FFFFFF0  # a key from here up belongs to a lane that wants nothing more
_VPM_ADDRESS_BITS = (VPM_ROWS * ROW_BYTES - 1).bit_length()


def store_items(e: Emitter, address: Reg, value: Reg, *, item_bytes: int) -> None:
    """Store one byte, half or word for each lane."""
    done = Label()
    _test_contiguous(e, address, item_bytes)
    with e.rarely(BranchCond.ANY_ZC, done):
        _store_runs(e, address, item_bytes, 1, value)
    vpm.lock(e)
    vpm.stage(e, [value], item_bytes)
    vpm.transfer_out(e, vpm.dma_store(1, LANES, item_bytes), address)
    vpm.unlock(e)
    e.place(done)


def store_words(e: Emitter, address: Reg, *, words: int) -> None:
    """Store several words for each lane. The caller has taken the mutex and staged them."""
    done = Label()
    _test_contiguous(e, address, 4 * words)
    with e.rarely(BranchCond.ANY_ZC, done):
        _store_runs(e, address, 4, words, None)
    e.mov(WRITE_SETUP, vpm.DMA_STORE_GAP)
    vpm.transfer_out(e, vpm.dma_store(LANES, words, vertical=True), address)
    vpm.unlock(e)
    e.place(done)


def store_one(e: Emitter, address: Reg, value: Reg, *, item_bytes: int) -> None:
    """Store an item on which, and on whose address, all lanes agree."""
    vpm.lock(e)
    vpm.stage(e, [value], item_bytes)
    vpm.transfer_out(e, vpm.dma_store(1, 1, item_bytes), address)
    vpm.unlock(e)


def _test_contiguous(e: Emitter, address: Reg, stride: int) -> None:
    start = e("sub", address, LANE if stride == 1 else e("mul24", LANE, stride))
    e.mov(R5, start)
    e.test("xor", start, R5)


def _store_runs(e: Emitter, address: Reg, item_bytes: int, words: int, value: Reg | None) -> None:
    """Make a transfer for each run of lanes. With no ``value``, the data is already staged."""
    # A lane's words are a column of the VPM; single items run along its first row.
    columns, along = vpm.dma_store(0, words, vertical=True), vpm.dma_store(1, 0, item_bytes)
    setup = e("mov", along if words == 1 else columns)
    count_shift = e("mov", vpm.ITEMS_SHIFT - 32 if words == 1 else vpm.ROWS_SHIFT - 32)
    stride = e("mov", item_bytes * words)
    if item_bytes == 4:  # words can also go out at a stride, guessed from the first two lanes
        e.mov(R5, e("sub", e.rotate(address, LANES - 1), address))
        e.test("shr", e("sub", R5, 4 * words + 1), vpm.GAP_BITS)
        for reg, strided in ((stride, R5), (setup, columns), (count_shift, vpm.ROWS_SHIFT - 32)):
            e.mov(reg, strided, Cond.ZS)
    runs = _Runs(e, address, stride)
    if value:
        vpm.lock(e)
        vpm.stage(e, [value], item_bytes)
    if item_bytes == 4:
        e.set(WRITE_SETUP, "add", stride, vpm.DMA_STORE_GAP - 4 * words)
    with runs.each() as (first, count, _):
        per_word = 4 // item_bytes
        column = e("shr", first, per_word // 2) if per_word > 1 else first
        place = e("shl", column, vpm.COLUMN_SHIFT)
        place = e("or", place, e("and", first, per_word - 1)) if per_word > 1 else place
        e.set(R5, "sub", 0, first)
        start = e.rotate(address, R5)
        vpm.transfer_out(e, e("or", e("or", setup, place), e("shl", count, count_shift)), start)
    vpm.unlock(e)


class _Runs:
    """The runs of active lanes whose addresses step by ``stride``."""

    def __init__(self, e: Emitter, address: Reg, stride: Source) -> None:
        self._e = e
        # One word gathers two bit masks, lane 0 highest: who is active, and who continues a run.
        bit, bits = e("shr", SIGN, LANE), e("mov", 0)
        e.test("not", address)
        e.mov(bits, bit, Cond.ZC)
        e.test("xor", e("sub", address, e.rotate(address, 1)), stride)
        e.set(bits, "or", bits, e("shr", bit, LANES), cond=Cond.ZS)
        bits = _across_lanes(e, "or", bits)
        self._breaks = e("shl", e("not", e("shl", bits, LANES)), 1)
        self._active = e("shl", e("shr", bits, LANES), LANES)

    @contextmanager
    def each(self) -> Iterator[tuple[Reg, Reg, Reg]]:
        """Loop over them, and yield a run's first lane, its length and the lane after it."""
        e, active = self._e, self._active
        e.test("mov", active)
        with e.skipping(BranchCond.ALL_ZS), e.loop() as top:
            first = e("clz", active)
            count = e("add", e("clz", e("shl", self._breaks, first)), 1)
            end = e("add", first, count)
            e.set(active, "and", active, e("shr", -1, end))
            yield first, count, end
            e.test("mov", active)
            e.branch(top, BranchCond.ANY_ZC)


def _across_lanes(e: Emitter, op: str, value: Reg) -> Reg:
    for distance in (1, 2, 4, 8):
        value = e(op, value, e.rotate(value, distance))
    return value


def atomic(e: Emitter, address: Reg, *operands: Reg, operation: str, wanted: bool) -> Reg | None:
    """Apply an operation under the mutex. Neighbours on one word combine their operands first."""
    combines = operation not in ("xchg", "cmpxchg")
    runs = _Runs(e, address, 0 if combines else 1)  # no two words are a byte apart
    if combines:
        follows = e("sub", address, e.rotate(address, 1))
        e.test("mov", LANE)
        e.mov(follows, 1, Cond.ZS)
        operands = (_scan(e, operation, operands[0], follows),)
    e.emit("undef", old := e.reg())
    with runs.each() as (first, _, end):
        e.set(R5, "sub", 1, end)  # brings the run's last lane to lane 0
        start, *totals = (e.rotate(reg, R5) for reg in (address, *operands))
        vpm.lock(e)
        vpm.transfer_in(e, [word := e.reg()], 1, start)
        vpm.stage(e, [_updated(e, operation, word, totals)])
        vpm.transfer_out(e, vpm.dma_store(1, 1), start)
        vpm.unlock(e)
        if wanted:
            e.mov(R5, word)
            e.test("sub", LANE, first)
            e.mov(old, R5, Cond.CC)
    if wanted and combines:
        after_others = _updated(e, operation, old, [e.rotate(operands[0], 1)])
        e.test("mov", follows)
        e.mov(old, after_others, Cond.ZS)
    return old if wanted else None


def _scan(e: Emitter, operation: str, operand: Reg, follows: Reg) -> Reg:
    """Combine each operand with those before it in its run. ``follows`` is 0 within a run."""
    total, operation = e("mov", operand), "add" if operation == "sub" else operation
    for distance in (1, 2, 4, 8):
        combined = _updated(e, operation, total, [e.rotate(total, distance)])
        e.test("mov", follows)
        e.mov(total, combined, Cond.ZS)
        if distance < 8:
            follows = e("or", follows, e.rotate(follows, distance))
    return total


def _updated(e: Emitter, operation: str, word: Reg, operands: list[Reg]) -> Reg:
    if operation == "xchg":
        return operands[0]
    if operation not in ("cmpxchg", "umin", "umax"):
        return e(operation, word, operands[0])
    e.test("xor" if operation == "cmpxchg" else "sub", operands[0], word)
    result = e("mov", word)
    e.mov(result, operands[-1], {"cmpxchg": Cond.ZS, "umin": Cond.CS, "umax": Cond.CC}[operation])
    return result


def load_one(e: Emitter, address: Reg, *, vpm_too: bool) -> Reg:
    """Load a word on whose address all lanes agree."""
    row, fetched = e.reg(), Label()
    if vpm_too:
        e.test("shr", address, _VPM_ADDRESS_BITS)
        with e.rarely(BranchCond.ANY_ZC, fetched):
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
    e.emit("undef", result := e.reg())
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
        # Others want this row too: try every rotation. Each test pairs with the rotation before
        # it, since a rotation by n also offers the small immediate n - 16.
        distance = e("sub", e("sub", keys, e("and", chosen, -LANES)), LANES + 1)
        e.mov(result, row, Cond.CS)
        e.mov(keys, _SERVED, Cond.CS)
        held = e("mov", row)
        for n in range(1, LANES):
            e.test("xor", distance, n - LANES - 1)
            e.rotate(held, n, dst=result, cond=Cond.ZS)
        e.test("sub", keys, _SERVED)
        e.branch(top, BranchCond.ANY_CS)
    e.place(done)
    return result


def store_local(e: Emitter, address: Reg, value: Reg) -> None:
    """Store a word for each lane to local memory, which this launch may have put in the VPM."""
    done = Label()
    e.test("sub", address, VPM_ROWS * ROW_BYTES)
    with e.rarely(BranchCond.ALL_CC, done):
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
    with e.rarely(BranchCond.ALL_CC):
        e.mov(chosen, _across_lanes(e, "min", keys))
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
        _fetch_row(e, row, e("shl", e("shr", chosen, 4), 6))
        return chosen, row
    e.mov(R5, keys)
    chosen = e("mov", R5)
    e.test("shr", R5, _VPM_ADDRESS_BITS - 2)
    with e.rarely(BranchCond.ANY_ZC, fetched):
        e.mov(chosen, _choose(e, keys))
        e.test("shr", chosen, _VPM_ADDRESS_BITS - 2)
        with e.rarely(BranchCond.ALL_ZS, fetched):
            _read_row(e, row, e("shr", chosen, 4))
        _fetch_row(e, row, e("shl", e("shr", chosen, 4), 6))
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
