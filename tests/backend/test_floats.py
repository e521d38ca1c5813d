"""Float operations that the QPU lacks, or does otherwise than IEEE 754."""

import itertools
import operator

import numpy as np

from tests.backend.rig import run

SPECIAL = np.array([0, -0.0, 1, -1, 1.5, 3e38, -3e38, 2e-38, np.inf, -np.inf, np.nan], np.float32)
PAIRS = np.array(list(itertools.product(SPECIAL, SPECIAL)), np.float32)


def evaluate(expression, pairs, result_type="float", dtype=np.float32, argument_type="float"):
    source = f"""
        kernel void k(global {argument_type} *in, global {result_type} *out) {{
            int i = get_global_id(0);
            {argument_type} a = in[2 * i], b = in[2 * i + 1];
            out[i] = {expression};
        }}"""
    return run(source, [pairs, np.zeros(len(pairs), dtype)], len(pairs))[1]


def test_comparisons_know_nan_and_both_zeros():
    tests = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
    expression = " | ".join(f"(a {op} b) << {n}" for n, op in enumerate(tests))
    a, b = PAIRS.T
    expected = sum(getattr(operator, name)(a, b) << n for n, name in enumerate(tests.values()))
    assert (evaluate(expression, PAIRS, "int", np.int32) == expected).all()


def test_division_of_special_values():
    with np.errstate(all="ignore"):
        expected = PAIRS[:, 0] / PAIRS[:, 1]
    expected[abs(expected) < np.finfo(np.float32).tiny] = 0
    np.testing.assert_allclose(evaluate("a / b", PAIRS), expected, rtol=2e-7)


def test_division_is_within_one_ulp_and_exact_where_it_can_be():
    rng = np.random.default_rng(0)
    pairs = (rng.uniform(-2, 2, (800, 2)) * 2.0 ** rng.integers(-60, 60, (800, 2))).astype("f4")
    np.testing.assert_array_max_ulp(evaluate("a / b", pairs), pairs[:, 0] / pairs[:, 1], 1)
    quotient, divisor = rng.integers(1, 4096, (2, 800))
    assert (
        evaluate("a / b", np.stack([quotient * divisor, divisor], 1).astype("f4")) == quotient
    ).all()


def test_wide_integers_convert_both_ways():
    rng = np.random.default_rng(1)
    exact = rng.integers(-(2**24), 2**24, (400, 2)) << rng.integers(0, 39, (400, 2))
    for name, numbers in ("long", exact), ("ulong", abs(exact).astype(np.uint64) * np.uint64(2)):
        floats = numbers.astype(np.float32)
        assert (evaluate("a", numbers, argument_type=name) == floats[:, 0]).all()
        assert (evaluate("a", floats, name, numbers.dtype) == numbers[:, 0]).all()


def test_conversions_that_are_clamped():
    """LLVM turns each into one saturating conversion."""
    values = np.array([0, 0.9, 126.5, 127, 128, 129, 32767.5, 32768, 2**31 - 128, 2**31, 1e15])
    pairs = np.stack([[*values, *-values]] * 2, 1).astype(np.float32)
    for bits in 8, 16, 32:
        low, high = -(1 << bits - 1), (1 << bits - 1) - 1
        result = evaluate(f"clamp((long)a, {low}L, {high}L)", pairs, "long", np.int64)
        assert (result == pairs[:, 0].astype(np.int64).clip(low, high)).all()


def test_a_nan_made_from_the_bits_of_a_sum():
    pairs = np.array([[1, -1], [1, 1]], np.float32)
    nan = "as_float(as_int(a + b) ^ 0x7fffffff)"
    assert evaluate(f"{nan} > b", pairs, "int", np.int32).tolist() == [0, 1]


def test_a_conversion_out_of_range_spoils_only_its_own_value():
    source = """void put(global int *out, float x) {
        uint n = x;
        *out = (x >= 0) & (n < 9) ? n : 9;
    }
    kernel void k(global int *out) { put(out, 2.5f); put(out + 1, -3.0f); }"""
    assert run(source, [np.zeros(2, np.int32)], 1)[0].tolist() == [2, 9]
