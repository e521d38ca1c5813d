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


def store_items(e: Emitter, address: Reg, value: Reg, *, item_bytes: int) -> None:
    """Store one byte, half or word for each lane."""
    _test_contiguous(e, address, item_bytes)
    vpm.lock(e)
    vpm.stage(e, [value], item_bytes)
    _store_staged(e, address, item_bytes, words=1)


def store_words(e: Emitter, address: Reg, *, words: int) -> None:
    """Store several words for each lane. The caller has taken the mutex and staged them."""
    _test_contiguous(e, address, 4 * words)
    _store_staged(e, address, 4, words)


def _test_contiguous(e: Emitter, address: Reg, stride: int) -> None:
    start = e("sub", address, LANE if stride == 1 else e("mul24", LANE, stride))
    e.mov(R5, start)
    e.test("xor", start, R5)


def _store_staged(e: Emitter, address: Reg, item_bytes: int, words: int) -> None:
    # A lane's words are a column of the VPM; single items run along its first row.
    columns, along = vpm.dma_store(0, words, vertical=True), vpm.dma_store(1, 0, item_bytes)
    done = Label()
    with e.skipping(BranchCond.ALL_ZS):
        setup = e("mov", along if words == 1 else columns)
        count_shift = e("mov", vpm.ITEMS_SHIFT if words == 1 else vpm.ROWS_SHIFT)
        stride = e("mov", item_bytes * words)
        if item_bytes == 4:  # words can also go out at a stride, guessed from the first two lanes
            e.mov(R5, e("sub", e.rotate(address, LANES - 1), address))
            e.test("sub", e("sub", R5, 4 * words + 1), vpm.MAX_GAP)
            for reg, strided in ((stride, R5), (setup, columns), (count_shift, vpm.ROWS_SHIFT)):
                e.mov(reg, strided, Cond.CS)
            e.set(WRITE_SETUP, "add", stride, vpm.DMA_STORE_GAP - 4 * words)
        with _runs(e, address, stride, done) as (first, count, start):
            per_word = 4 // item_bytes
            column = e(
                "shl", e("shr", first, per_word // 2) if per_word > 1 else first, vpm.COLUMN_SHIFT
            )
            place = e("or", column, e("and", first, per_word - 1)) if per_word > 1 else column
            vpm.transfer_out(e, e("or", e("or", setup, place), e("shl", count, count_shift)), start)
        e.branch(done)
    if words > 1:
        e.mov(WRITE_SETUP, vpm.DMA_STORE_GAP)
    whole = along | LANES << vpm.ITEMS_SHIFT if words == 1 else columns | LANES << vpm.ROWS_SHIFT
    vpm.transfer_out(e, whole, address)
    e.place(done)
    vpm.unlock(e)


@contextmanager
def _runs(e: Emitter, address: Reg, stride: Source, none: Label) -> Iterator[tuple[Reg, Reg, Reg]]:
    """Loop over the runs of lanes whose addresses step by ``stride``.

    Yield a run's first lane, its length, and a register with its address in lane 0.
    """
    # One word gathers two bit masks, lane 0 highest: who is active, and who continues a run.
    bit, bits = e("shr", SIGN, LANE), e("mov", 0)
    e.test("not", address)
    e.mov(bits, bit, Cond.ZC)
    e.test("xor", e("sub", address, e.rotate(address, 1)), stride)
    e.set(bits, "or", bits, e("shr", bit, -16), cond=Cond.ZS)
    bits = _across_lanes(e, "or", bits)
    active, breaks = e.reg(), e("shl", e("not", e("shl", bits, -16)), 1)
    e.set(active, "and", bits, 0xFFFF0000, sets_flags=True)
    e.branch(none, BranchCond.ALL_ZS)
    with e.loop() as top:
        first = e("clz", active)
        e.set(R5, "sub", 0, first)
        count = e("add", e("clz", e("shl", breaks, first)), 1)
        e.set(active, "and", active, e("shr", -1, e("add", first, count)))
        yield first, count, e.rotate(address, R5)
        e.test("mov", active)
        e.branch(top, BranchCond.ANY_ZC)


def _across_lanes(e: Emitter, op: str, value: Reg) -> Reg:
    for distance in (1, 2, 4, 8):
        value = e(op, value, e.rotate(value, distance))
    return value


def atomic(e: Emitter, address: Reg, *operands: Reg, operation: str) -> Reg:
    """Apply an operation lane by lane under the mutex. Neighbours on one word share its DMAs."""
    e.emit("undef", old := e.reg())
    vpm.lock(e)
    done = Label()
    with _runs(e, address, 0, done) as (first, count, start):
        vpm.transfer_in(e, [word := e.reg()], 1, start)
        e.mov(R5, word)
        e.mov(word, R5)
        back = e("sub", 0, first)  # the rotation that brings the lane whose turn it is to lane 0
        with e.loop() as top:
            e.test("add", LANE, back)
            e.mov(old, word, Cond.ZS)
            e.mov(R5, back)
            e.rotate(_updated(e, operation, word, operands), R5, dst=R5)
            e.mov(word, R5)
            e.set(back, "sub", back, 1)
            e.set(count, "sub", count, 1, sets_flags=True)
            e.branch(top, BranchCond.ANY_ZC)
        vpm.stage(e, [word])
        vpm.transfer_out(e, vpm.dma_store(1, 1), start)
    e.place(done)
    vpm.unlock(e)
    return old


def _updated(e: Emitter, operation: str, word: Reg, operands: tuple[Reg, ...]) -> Reg:
    if operation == "xchg":
        return e("mov", operands[0])
    if operation not in ("cmpxchg", "umin", "umax"):
        return e(operation, word, operands[0])
    e.test("xor" if operation == "cmpxchg" else "sub", operands[0], word)
    result = e("mov", word)
    e.mov(result, operands[-1], {"cmpxchg": Cond.ZS, "umin": Cond.CS, "umax": Cond.CC}[operation])
    return result


def load(e: Emitter, address: Reg, *, vpm_too: bool) -> Reg:
    """Load a word for each lane, a 64-byte row at a time. Some lane must be active."""
    e.emit("undef", result := e.reg())
    keys, done = _keys(e, address), Label()
    with e.loop() as top:
        chosen = _choose(e, keys)
        row = _fetch(e, chosen, vpm_too)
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
    with e.skipping(BranchCond.ANY_CS):
        store_items(e, address, value, item_bytes=4)
        e.branch(done)
    keys = _keys(e, address)
    with e.loop() as top:
        chosen = _choose(e, keys)
        number = e("and", e("shr", chosen, 4), VPM_ROWS - 1)
        row = _read_row(e, number)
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
    with e.skipping(BranchCond.ALL_CS):
        e.mov(chosen, _across_lanes(e, "min", keys))
    return chosen


def _mark_served(e: Emitter, keys: Reg, cond: int) -> None:
    """Afterwards the carry is set in the lanes that still want something."""
    e.set(keys, "or", keys, _SERVED, cond=cond)
    e.test("sub", keys, _SERVED)


def _fetch(e: Emitter, key: Reg, vpm_too: bool) -> Reg:
    row, number, done = e.reg(), e("shr", key, 4), Label()

    def from_memory() -> None:
        start = e("shl", number, 6)
        vpm.lock(e)
        vpm.transfer_in(e, [row], LANES, start)
        vpm.unlock(e)

    if not vpm_too:
        from_memory()
        return row
    e.test("shr", key, 10)
    with e.skipping(BranchCond.ALL_ZS):
        from_memory()
        e.branch(done)
    e.mov(row, _read_row(e, number))
    e.place(done)
    return row


def _read_row(e: Emitter, number: Reg) -> Reg:
    e.set(READ_SETUP, "or", number, vpm.access(rows=1))
    return e("mov", VPM)
