"""What compiled code relies on the chip to do, each thing tried alone.

The documents and the simulator agree on these, but this project has not seen a board do them. Each
program gets a buffer of random words, with its address in ``ra1``, and must change it just so.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from vc4rt.cli.selftest import assembly
from vc4rt.cli.selftest.assembly import FINISH, FINISH_TOGETHER, STORE_ROW, WRITE_ROW
from vc4rt.qpu.isa import LANES, QPUS
from vc4rt.qpu.launch import ROW_BYTES, STAGING_ROWS
from vc4rt.testing.contract_rig import Rig, expect, expect_equal, open_rig, read

Rows = NDArray[np.uint32]  # of 16 words

BEHAVIOURS: dict[str, Callable[[object], None]] = {}

_ROWS = 1088  # more than the longest stride
_LANE = np.arange(LANES, dtype=np.uint32)
_READ_ROW = WRITE_ROW | 1 << 20


def _behaviour(body: Callable[[Rig], None]) -> Callable[[Rig], None]:
    @functools.wraps(body)
    def check(backend: object) -> None:
        with open_rig(backend) as rig:
            body(rig)

    BEHAVIOURS[body.__name__] = check
    return body


def _run(rig: Rig, body: str, qpus: int = 1) -> tuple[Rows, Rows]:
    """Return the buffer before and after. Each QPU has its index in ``rb1``."""
    before = np.random.RandomState(0).randint(0, 1 << 32, (_ROWS, LANES), np.uint32)
    span = rig.buffer(before, np.uint32)
    source = f"mov ra1, unif\nmov rb1, unif\n{body}\n{FINISH if qpus == 1 else FINISH_TOGETHER}"
    assembly.run(rig, source, [(assembly.address(span), i, i) for i in range(qpus)], span)
    return before, read(span, np.uint32).reshape(_ROWS, LANES)


def _start(engine: str, offset: int) -> str:
    return f"ldi r2, {offset}\nadd {engine}_addr, ra1, r2\nmov -, {engine}_wait\n"


def _store(value: str, row: int) -> str:
    staged = f"ldi vw_setup, {WRITE_ROW}\nmov vpm, {value}\nldi vw_setup, {STORE_ROW}\n"
    return staged + _start("vw", row * ROW_BYTES)


def _gather(row: int) -> str:
    """Load a row into r0."""
    return f"""
        ldi r2, {row * ROW_BYTES}
        shl r0, elem_num, 2
        add r2, r2, ra1
        add tmu0_s, r0, r2
        nop; ldtmu0
        mov r0, r4
    """


def _store_block(rows: int, items: int, width: int, first_row: int, gap: int, at: int) -> str:
    setup = 0x80004000 | rows << 23 | items << 16 | first_row << 7 | width
    return f"ldi vw_setup, {0xC0000000 | gap}\nldi vw_setup, {setup}\n{_start('vw', at)}"


def _load_block(rows: int, words: int, first_row: int, pitch: int, at: int) -> str:
    setup = 0x80001000 | words % 16 << 20 | rows % 16 << 16 | first_row << 4
    return f"ldi vr_setup, {0x90000000 | pitch}\nldi vr_setup, {setup}\n{_start('vr', at)}"


# The ALUs


@_behaviour
def a_load_gives_each_lane_two_bits_and_sets_flags(rig: Rig) -> None:
    pattern = [0, 1, 2, 3, 3, 0, 0, 2, 1, 1, 0, 3, 2, 0, 1, 0]
    body = f"ldi r1, 9\nldi.sf r0, {pattern}\nmov.zs r1, elem_num\n"
    rows, after = _run(rig, body + _store("r0", 0) + _store("r1", 1))
    rows[:2] = pattern, np.where(pattern, 9, _LANE)
    expect_equal(after, rows, "lanes")


@_behaviour
def a_rotation_obeys_the_condition_of_its_destination(rig: Rig) -> None:
    body = f"{_gather(0)}\nldi r1, 7\nand.sf -, elem_num, 5\nnop; mov.zs r1, r0 >> 3\n"
    rows, after = _run(rig, body + _store("r1", 1))
    rows[1] = np.where(_LANE & 5, 7, np.roll(rows[0], 3))
    expect_equal(after, rows, "lanes")


@_behaviour
def a_rotation_into_r5_broadcasts_any_lane(rig: Rig) -> None:
    fixed = f"{_gather(0)}\nnop\nnop; mov r5rep, r0 >> 5\n{_store('r5', 1)}"
    varying = f"mov r5rep, -6\nnop\nnop; mov r5rep, r0 >> r5\n{_store('r5', 2)}"
    rows, after = _run(rig, fixed + varying)
    rows[1], rows[2] = rows[0, 11], rows[0, 6]
    expect_equal(after, rows, "lanes")


@_behaviour
def a_rotation_code_is_also_a_small_immediate(rig: Rig) -> None:
    body = f"{_gather(0)}\nnop\nadd r1, elem_num, -13; mov r3, r0 >> 3\n"
    rows, after = _run(rig, body + _store("r1", 1) + _store("r3", 2))
    rows[1:3] = _LANE - np.uint32(13), np.roll(rows[0], 3)
    expect_equal(after, rows, "lanes")


@_behaviour
def a_shift_uses_five_bits_of_its_count(rig: Rig) -> None:
    body = f"{_gather(0)}\nshl r1, r0, -8\nshr r3, r0, -16\n"
    rows, after = _run(rig, body + _store("r1", 1) + _store("r3", 2))
    rows[1:3] = rows[0] << 24, rows[0] >> 16
    expect_equal(after, rows, "lanes")


@_behaviour
def a_budget_counts_down_exactly_through_zero(rig: Rig) -> None:
    body = "itof r0, elem_num\nfsub r0, r0, 8.0\nfsub r1, r0, 0.00390625\n"
    rows, after = _run(rig, body + _store("r0", 0) + _store("r1", 1))
    rows[:2] = np.array([_LANE - 8.0, _LANE - 8.0 - 2**-8], np.float32).view(np.uint32)
    expect_equal(after, rows, "floats")


@_behaviour
def a_byte_unpacks_to_a_fraction_of_255(rig: Rig) -> None:
    """Images need 0 and 1 exactly, and the rest to within 1.5 units in the last place."""
    span, parts = rig.buffer(np.arange(256), np.uint8), list(enumerate("abcd"))
    out = rig.buffer(np.zeros(256))
    source = "mov ra2, unif\nmov ra3, unif\n"
    for row in range(4):
        source += f"nop\nmov ra1, ra2\n{_gather(row)}\nmov ra0, r0\nmov ra1, ra3\n"
        for n, part in parts:
            source += f"fmax r1, ra0.8{part}, ra0.8{part}\n{_store('r1', 4 * row + n)}"
    assembly.run(rig, source + FINISH, [(assembly.address(span), assembly.address(out))], span, out)
    found = read(out, np.float32).reshape(4, 4, LANES).transpose(0, 2, 1).ravel()
    expect_equal(found[[0, 255]], [0, 1], "ends of the range")
    exact = np.arange(256) / 255
    worst = np.max(abs(found - exact) / np.spacing(exact.astype(np.float32)))
    expect(worst <= 1.5, f"a byte is off by {worst:.1f} units in the last place")


# The VPM


@_behaviour
def the_qpus_have_the_numbers_0_to_11(rig: Rig) -> None:
    meet = f"""
        mov.sf -, rb1
        brr.any_zc other
        nop
        nop
        nop
        {assembly.repeat(QPUS - 1, "sacq 1")}
        {chr(10).join(["srel 2"] * QPUS)}
        brr met
        nop
        nop
        nop
    other:
        srel 1
    met:
        sacq 2
    """
    store = f"ldi r0, {ROW_BYTES}\nmul24 r0, r0, rb1\nadd ra1, ra1, r0\n{_store('qpu_num', 0)}"
    _, after = _run(rig, f"nop\n{meet}\nmov -, mutex\n{store}\nmov mutex, 0", QPUS)
    expect_equal(np.sort(after[:QPUS, 0]), np.arange(QPUS), "numbers of twelve QPUs at once")


@_behaviour
def each_qpu_spills_to_its_own_rows_without_the_mutex(rig: Rig) -> None:
    """Each adds to a row and reads it straight back, while the others do so too and store."""
    turns = 20
    own = f"""
        ldi r5rep, {WRITE_ROW | STAGING_ROWS + 3 * QPUS}
        add vw_setup, qpu_num, r5
        add vpm, r1, rb1
        ldi r5rep, {_READ_ROW | STAGING_ROWS + 3 * QPUS}
        add vr_setup, qpu_num, r5
        nop
        nop
        nop
        mov r1, vpm
        mov -, mutex
        {_store("r1", 0)}
        mov mutex, 0
    """
    start = f"ldi r0, {ROW_BYTES}\nmul24 r0, r0, rb1\nadd ra1, ra1, r0\nmov r1, elem_num\n"
    rows, after = _run(rig, start + assembly.repeat(turns, own), QPUS)
    rows[:QPUS] = _LANE + turns * np.arange(QPUS)[:, np.newaxis]
    expect_equal(after, rows, "sums")


@_behaviour
def a_block_is_read_down_its_columns(rig: Rig) -> None:
    copies = "mov r0, vpm\nmov vpm, r0\n" * LANES
    body = f"""
        {_load_block(16, 16, 0, 2 * ROW_BYTES, 0)}
        ldi vr_setup, 0x1200
        ldi vw_setup, {WRITE_ROW | 16}
        nop
        nop
        {copies}
        {_store_block(16, 16, 0, 16, 0, 32 * ROW_BYTES)}
    """
    rows, after = _run(rig, body)
    rows[32:48] = rows[:32:2].T
    expect_equal(after, rows, "transposed block")


# DMA


@_behaviour
def a_load_takes_narrow_rows_at_any_pitch_of_14_bits(rig: Rig) -> None:
    for pitch in (20, 8196, 16380):
        load = _load_block(3, 5, 2, pitch, 68)
        rows, after = _run(rig, load + _store_block(3, 5, 0, 2, 0, 0))
        words = rows.ravel()
        words[:15] = np.concatenate([words[17 + n * pitch // 4 :][:5] for n in range(3)])
        expect_equal(after, rows, f"rows that were {pitch} bytes apart")


@_behaviour
def a_store_skips_any_gap_of_16_bits(rig: Rig) -> None:
    for gap in (4, 8192, 65532):
        load = _load_block(2, 16, 5, ROW_BYTES, 1040 * ROW_BYTES)
        rows, after = _run(rig, load + _store_block(2, 7, 0, 5, gap, 12))
        for n in range(2):
            rows.ravel()[3 + n * (7 + gap // 4) :][:7] = rows[1040 + n, :7]
        expect_equal(after, rows, f"rows with a gap of {gap} bytes")


@_behaviour
def blocks_of_bytes_and_halves_are_packed_and_stored(rig: Rig) -> None:
    """Vectors fill a row of the VPM, or have one each. Memory rows start at odd places."""
    for size, per_row in ((1, 1), (1, 4), (2, 1), (2, 2)):
        setup = 0x800 | 4 // size // per_row << 12 | size // 2 << 8
        writes = "".join(f"{_gather(64 + n)}\nmov vpm, r0\n" for n in range(3 * per_row))
        items, pitch, first = per_row * LANES - 1, 77, 3
        store = _store_block(3, items, 4 // size, 0, (pitch - items) * size, first * size)
        rows, after = _run(rig, f"ldi vw_setup, {setup}\n{writes}{store}")
        for n, row in enumerate(rows[64:][: 3 * per_row].reshape(3, -1)):
            rows.ravel().view(f"<u{size}")[first + n * pitch :][:items] = row[:items]
        expect_equal(after, rows, f"rows of {items} items of {size} bytes")


# The caches


@_behaviour
def a_gather_sees_a_store_to_a_line_that_nobody_has_read(rig: Rig) -> None:
    """So no cache fetches the line after the one that was asked for."""
    steps = (f"{_gather(n)}\nnot r1, r0\n{_store('r1', n + 1)}" for n in range(32))
    rows, after = _run(rig, "".join(steps))
    rows[1:33:2], rows[2:33:2] = ~rows[0], rows[0]
    expect_equal(after, rows, "chain of stores and gathers")


@_behaviour
def a_new_launch_finds_no_old_data_or_uniforms_in_the_caches(rig: Rig) -> None:
    span = rig.buffer(np.zeros(LANES))
    source = f"mov ra1, unif\n{_gather(0)}\nadd r1, r0, unif\n{_store('r1', 0)}{FINISH}"
    for number in range(1, 9):
        assembly.run(rig, source, [(assembly.address(span), number)], span)
    expect((read(span) == 36).all(), f"1 to 8, added by a launch each, gave {read(span)}")
