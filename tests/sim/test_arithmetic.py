import math
import random
from fractions import Fraction

import numpy as np
import pytest
from vc4rt_qpu_sim.checked import floats

from tests.sim.rig import LANES, bits, compute

INF, NAN, MAX, DENORMAL = math.inf, 0x7FC0_0000, 0x7F7F_FFFF, 0x0000_1234
MINUS = 0x8000_0000


@pytest.mark.parametrize(
    ("op", "a", "b", "result", "carry"),
    [
        ("add", -1, 2, 1, 1),
        ("add", 0x7FFF_FFFF, 1, MINUS, 0),
        ("sub", 1, 2, -1, 1),
        ("sub", -1, -1, 0, 0),
        ("shr", -2, 34, 0x3FFF_FFFF, 1),
        ("shr", -1, 32, -1, 0),
        ("asr", -8, 3, -1, 0),
        ("shl", 0x4000_0001, 2, 4, 1),
        ("shl", -1, 0, -1, 0),
        ("ror", 0x12, 4, 0x2000_0001, 0),
        ("ror", 0x12, 32, 0x12, 0),
        ("min", 1, -1, -1, 1),
        ("max", -1, 1, 1, 0),
        ("and", 6, 3, 2, 0),
        ("or", 6, 3, 7, 0),
        ("xor", 6, 3, 5, 0),
        ("not", 6, None, -7, 0),
        ("clz", 0, None, 32, 0),
        ("clz", 0x00FF_FFFF, None, 8, 0),
        ("clz", -1, None, 0, 0),
        ("v8adds", 0xF001_80FF, 0x2001_7F01, 0xFF02_FFFF, 0),
        ("v8subs", 0xF001_80FF, 0x2002_7F01, 0xD000_01FE, 0),
        ("v8min", 0xF001_80FF, 0x2002_7F01, 0x2001_7F01, 0),
        ("v8max", 0xF001_80FF, 0x2002_7F01, 0xF002_80FF, 0),
        ("v8muld", 0xFF80_0140, 0xFF80_8040, 0xFF40_0110, 0),
        ("mul24", -1, -1, 0xFE00_0001, 1),
        ("mul24", 0x0100_0003, 5, 15, 0),
        ("fadd", 1.0, 2.0, 3.0, 1),
        ("fadd", 1.0, -1e-30, 0x3F7F_FFFF, 1),
        ("fadd", -0.0, -0.0, 0, 0),
        ("fadd", DENORMAL, DENORMAL, 0, 0),
        ("fadd", 0.0, NAN, INF, 1),
        ("fadd", INF, -INF, -INF, 0),
        ("fadd", INF, -1.0, INF, 1),
        ("fsub", INF, INF, -INF, 0),
        ("fsub", 0x0080_0001, 0x0080_0000, 0, 0),
        ("fmul", 0.0, INF, 0, 0),
        ("fmul", -1e-30, 1e-30, 0, 0),
        ("fmul", NAN, -1.2e-38, -INF, 0),
        ("fmin", NAN, INF, INF, 1),
        ("fmin", 0.0, -0.0, 0.0, 0),
        ("fmax", NAN | MINUS, -INF, -INF, 0),
        ("fminabs", -3.0, 2.0, 2.0, 1),
        ("fmaxabs", -3.0, 4.0, 4.0, 0),
        ("ftoi", -2.9, None, -2, 0),
        ("ftoi", 3e9, None, 0, 0),
        ("ftoi", INF, None, 0, 0),
        ("ftoi", MAX, None, MINUS, 0),
        ("itof", -0x7FFF_FFFF, None, -2147483520.0, 0),
    ],
)
def test_result_and_flags(op, a, b, result, carry):
    text = f"""
        {op}.sf r0, r1{"" if b is None else ", r2"}
        mov r1, 0
        add.zs r1, r1, 1
        add.ns r1, r1, 2
        add.cs r1, r1, 4
    """
    flags = (bits(result) == 0) + 2 * (bits(result) >> 31) + 4 * carry
    assert compute(text, a, 0 if b is None else b, outputs=("r0", "r1")) == [
        [bits(result)] * 16,
        [flags] * 16,
    ]


def truncated(exact):
    nearest = np.float32(float(exact))
    overshoots = abs(Fraction(float(nearest))) > abs(exact)
    return bits(nearest) - overshoots


@pytest.mark.parametrize("spread", [1, 24, 40])
def test_floats_are_exact_results_truncated(spread):
    rng = random.Random(spread)

    def operands():
        fractions = (rng.choice([1, 1 + rng.random()]) * rng.choice([-1, 1]) for _ in LANES)
        return np.array([f * 2.0 ** rng.randint(-spread, spread) for f in fractions], np.float32)

    for _ in range(60):
        a, b = operands(), operands()
        pairs = [(Fraction(float(x)), Fraction(float(y))) for x, y in zip(a, b, strict=True)]
        a, b = a.view(np.uint32), b.view(np.uint32)
        assert floats.fadd(a, b).tolist() == [truncated(x + y) for x, y in pairs]
        assert floats.fsub(a, b).tolist() == [truncated(x - y) for x, y in pairs]
        assert floats.fmul(a, b).tolist() == [truncated(x * y) for x, y in pairs]


@pytest.mark.parametrize(
    ("text", "operand", "even", "odd"),
    [
        ("fadd r0, r1, r1", MAX, MAX, INF),
        ("fmul r0, r1, r1", 1e30, MAX, INF),
        ("ftoi r0, r1", -(2.0**31), MINUS, 0),
        ("ftoi r0, r1", 2.0**31, 0, MINUS),
        ("mov r0, 0\nitof.sf -, r1\nmov.cs r0, 1", 5, 0, 1),
        ("mov r0, 0\nmul24.sf -, r1, r1\nmov.cs r0, 1", 1 << 13, 1, 0),
    ],
)
def test_the_seed_picks_between_readings(text, operand, even, odd):
    assert [compute(text, operand, seed=seed)[0] for seed in (2, 3)] == bits([even, odd])


def test_flags_change_only_where_the_condition_holds():
    text = "and.sf -, elem_num, 1\nmov.zs.sf -, -1\nmov r0, 0\nmov.ns r0, 1"
    assert compute(text) == [1, 0] * 8


def test_an_add_that_never_writes_still_keeps_the_mul_from_setting_flags():
    text = "mov.sf r0, 0\nmov.never.sf -, r1; mov r2, r1\nmov.zs r0, 1"
    assert compute(text, 5) == [1] * 16


def test_reads_come_before_writes():
    assert compute("mov r1, r2; mov r2, r1", 1, 2, outputs=("r1", "r2")) == [[2] * 16, [1] * 16]


def test_an_idle_add_alu_writes_nothing():
    assert compute("mov r0, 7\nnop {cond_add=1 waddr_add=32}") == [7] * 16


def test_loads_of_two_bit_values():
    for values in ([0, 1, 2, 3] * 4, [-2, -1, 0, 1] * 4):
        assert compute(f"ldi r0, {values}") == bits(values)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mov r0, ra0.16a", 0x3C80),
        ("mov r0, ra0.16b", -0x4000),
        ("mov r0, ra0.8888", 0xC0C0_C0C0),
        ("mov r0, ra0.8a", 0x80),
        ("fmax r0, ra0.16b, ra0.16b", -2.0),
        ("fadd r0, ra0.8a, 0", 128 / 255),
        ("mov r0, ra0.16a; fmul -, ra0.16a, r1", 1.125),  # any float consumer decides for both
    ],
)
def test_unpack(text, expected):
    assert compute(f"ldi ra0, 0xc0003c80\nnop\n{text}")[0] == bits(expected)


@pytest.mark.parametrize(
    ("text", "operand", "expected"),
    [
        ("mov ra0.16b, r1", 0x12345, 0x2345_CCDD),
        ("mov ra0.8b, r1", 0x145, 0xAABB_45DD),
        ("mov ra0.8888, r1", 0x145, 0x4545_4545),
        ("nop; mov ra0.16as, r1", -0x12345, 0xAABB_8000),
        ("mov ra0.8ds, r1", 0x145, 0xFFBB_CCDD),
        ("mov ra0.8as, r1", -1, 0xAABB_CC00),
        ("add ra0.32s, r1, r1", 0x7000_0000, 0x7FFF_FFFF),
        ("add ra0.16a, r1, r1", 0x7000_0000, 0xAABB_FFFF),
        ("fadd ra0.16a, r1, 0", 1.0001, 0xAABB_3C01),
        ("fadd ra0.16a, r1, 0", -1e-6, 0xAABB_0000),
        ("fadd ra0.16a, r1, 0", -1e6, 0xAABB_FC00),
        ("nop; mov ra0.8cc, r1", 0.5, 0xAA80_CCDD),
        ("nop; mov ra0.8888c, r1", 7.0, 0xFFFF_FFFF),
        ("nop; mov ra0.8ac, r1", -7.0, 0xAABB_CC00),
    ],
)
def test_pack(text, operand, expected):
    assert compute(f"ldi ra0, 0xaabbccdd\n{text}", operand, outputs=["ra0"])[0] == expected


def test_rotation_is_full_from_accumulators_and_by_quads_from_a_file():
    assert compute("mov r0, r1 >> 3", LANES) == np.roll(LANES, 3).tolist()
    assert compute("mov r5rep, -3\nnop\nmov r0, r1 >> r5", LANES) == np.roll(LANES, -3).tolist()
    in_quads = np.roll(LANES.reshape(4, 4), 1, axis=1).ravel().tolist()
    assert compute("mov r0, elem_num >> 5") == in_quads


def test_a_rotated_write_obeys_the_flags_of_the_destination_lane():
    text = "sub.sf -, r1, 5\nmov r0, 0\nmov.zs r0, r1 >> 2"
    assert compute(text, LANES) == [0] * 5 + [3] + [0] * 10


def test_r5_replicates():
    assert compute("mov r5quad, r1", LANES, outputs=["r5"]) == (LANES & 12).tolist()
    assert compute("mov r5rep, r1 >> 9", LANES, outputs=["r5"]) == [7] * 16
    assert compute("mov.sf r5rep, r1\nmov.zs r5rep, 3", LANES, outputs=["r5"]) == [3] * 16


def sfu(function, operand, **settings):
    words = compute(f"mov {function}, r1\nnop\nnop", operand, outputs=["r4"], **settings)
    return np.array(words, np.uint32).view(np.float32)


@pytest.mark.parametrize(("strict", "accuracy"), [(True, 2**-11), (False, 1e-4)])
def test_the_sfu_is_only_so_accurate(strict, accuracy):
    x = np.linspace(0.3, 9, 16, dtype=np.float32)
    errors = [
        sfu("recip", -x, strict=strict) * -x - 1,
        sfu("rsqrt", -x, strict=strict) * np.sqrt(x) - 1,
        sfu("exp2", x, strict=strict) / np.exp2(x) - 1,
        sfu("log2", -x, strict=strict) - np.log2(x),
    ]
    for error in errors:
        assert accuracy / 4 < abs(error).max() < accuracy


def test_the_sfu_repeats_itself_for_one_seed_only():
    answers = [sfu("recip", 3.0, seed=seed) for seed in (1, 1, 2)]
    assert len(set(answers[0])) == 1
    assert answers[0][0] == answers[1][0] != answers[2][0]


def test_the_sfu_at_its_limits():
    assert sfu("recip", [0.0, DENORMAL, INF, NAN])[:4].tolist() == [INF, INF, 0, 0]
    assert sfu("rsqrt", [0.0, INF])[:2].tolist() == [INF, 0]
    assert sfu("exp2", [200.0, -200.0, NAN])[:3].tolist() == [INF, 0, INF]
    assert sfu("log2", [0.0, INF])[:2].tolist() == [-INF, INF]


@pytest.mark.parametrize(
    "text",
    [
        "mov r0, ra7",
        "mov r0, r4",
        "mov r0, -",
        "mov r0, 0\nmov.zs r0, 1",
        "mov r0, 0\nnop {cond_mul=1 waddr_mul=32}",
        "ldi vr_setup, 0x101a20\nmov r0, vpm",
    ],
)
def test_what_is_undefined_varies_by_seed(text):
    assert compute(text, seed=1) == compute(text, seed=1) != compute(text, seed=2)
