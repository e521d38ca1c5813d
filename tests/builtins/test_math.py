"""The math functions: accuracy, the results that must be exact, and the vector forms."""

import itertools

import numpy as np
import pytest

from tests.builtins import accuracy
from tests.builtins.accuracy import FUNCTIONS
from tests.builtins.device import TYPES, WIDTHS, evaluate, every, run

INF, NAN = np.inf, np.nan


def limit(name):
    return 64 if name == "lgamma" else FUNCTIONS[name].limit


def identical(result, expected):
    expected = np.asarray(expected, result.dtype)
    np.testing.assert_array_equal(result, expected)
    np.testing.assert_array_equal(*(np.signbit(each[expected == 0]) for each in (result, expected)))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_is_within_the_limit(name):
    error, arguments = accuracy.worst(name, 4000, seed=len(name))
    assert error <= limit(name), arguments


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_denormal_argument_counts_as_itself_or_as_zero(name):
    floats = np.float32([1e-45, -1e-45, 1e-38, -1e-38, 0, accuracy.TINY, 1, -2.5, 1e38, INF, NAN])
    axes = [accuracy.SPECIAL_INTEGERS if span is int else floats for span in FUNCTIONS[name].spans]
    inputs = [axis.ravel() for axis in np.meshgrid(*axes)]
    result = evaluate(accuracy.call(name, *"abc"[: len(inputs)]), np.float32, *inputs)
    readings = [(x, x * (abs(x.astype(float)) >= accuracy.TINY)) for x in inputs]
    with np.errstate(all="ignore"):
        each = [accuracy.errors(name, read, result, False) for read in itertools.product(*readings)]
    errors = np.min(each, axis=0)
    assert errors.max() <= limit(name), [values[errors.argmax()] for values in inputs]


@pytest.mark.parametrize("name", ["rsqrt", "sqrt", "exp", "log", "tan", "atan", "pow", "fmod"])
def test_error_is_within_the_limit_on_the_checked_engine(name):
    error, arguments = accuracy.worst(name, 128, seed=len(name), engine="checked")
    assert error <= limit(name), arguments


@pytest.mark.long
@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_is_within_the_limit_in_a_wide_sweep(name):
    error, arguments = accuracy.sweep(name)
    assert error <= limit(name), arguments


@pytest.mark.long
@pytest.mark.parametrize("name", FUNCTIONS)
def test_constant_arguments_which_llvm_rounds_to_nearest(name):
    with np.errstate(all="ignore"):
        drawn = accuracy.arguments(name, 100, seed=0)
        inputs = [values[:: len(values) // 60] for values in drawn]
        literals = [[f"as_{TYPES[v.dtype]}({x}u)" for x in v.view(np.uint32)] for v in inputs]
        calls = (accuracy.call(name, *row) for row in zip(*literals, strict=True))
        stores = "".join(f"out[{i}] = {call};" for i, call in enumerate(calls))
        source = f"kernel void test(global float *out) {{ float spare; int spare_int; {stores} }}"
        [result] = run(source, np.zeros(len(inputs[0]), np.float32), items=1)
        errors = accuracy.errors(name, inputs, result)
    rounds_once = name in ("fdim", "fract")
    assert errors.max() <= limit(name) + rounds_once, [v[errors.argmax()] for v in inputs]


def test_angles_closest_to_the_axes_keep_their_accuracy():
    x = np.float32([*np.arange(1, 4200) * (np.pi / 2), 16367173 * 2.0**72, 21999384576.0])
    results = evaluate(["sin(a)", "cos(a)", "tan(a)"], np.float32, x)
    for result, reference in zip(results, (np.sin, np.cos, np.tan), strict=True):
        assert accuracy.ulps(result, reference(x.astype(float))).max() <= 4


WHOLE = np.arange(1.0, 256)


@pytest.mark.parametrize(
    ("call", "argument", "expected"),
    [
        ("sqrt(a)", np.arange(4096.0) ** 2, np.arange(4096)),
        ("cbrt(a)", -(WHOLE**3), -WHOLE),
        ("pow(a, a < 0 ? 3.0f : 0.5f)", [*-WHOLE, *WHOLE**2], [*-(WHOLE**3), *WHOLE]),
        ("pow(10.0f, a)", range(11), 10.0 ** np.arange(11)),
        ("exp10(a)", range(11), 10.0 ** np.arange(11)),
        ("log10(a)", 10.0 ** np.arange(11), range(11)),
        ("exp2(a)", range(-126, 128), 2.0 ** np.arange(-126, 128)),
        ("log2(a)", 2.0 ** np.arange(-126, 128), range(-126, 128)),
        ("native_exp2(a)", range(-126, 128), 2.0 ** np.arange(-126, 128)),
        ("native_exp(a) + native_powr(1 + a, 2.2f)", [0], [2]),
        ("hypot(3 * a, 4 * a)", WHOLE, 5 * WHOLE),
        ("exp(a) + cos(a) + cosh(a) + erfc(a)", [0, -0.0], [4, 4]),
        ("expm1(a) + tanh(a) + erf(a) + erfc(a)", [-INF], [-1]),
        ("cospi(a)", [0, 0.5, 1, 1.5, -2.5], [1, 0, -1, 0, 0]),
        ("atan2pi(a, -INFINITY)", [INF, -INF, 1, -0.0], [0.75, -0.75, 1, -1]),
        ("atan2pi(a, 0.0f)", [INF, -1, -0.0], [0.5, -0.5, -0.0]),
        ("lgamma(a)", [1, 2, -3], [0, 0, INF]),
        ("(fract(a, &spare), spare)", [-1.5, 2.5, -INF, -0.0], [-2, 2, -INF, -0.0]),
        ("(modf(a, &spare), spare)", [-1.5, -0.5, INF, NAN], [-1, -0.0, INF, NAN]),
        ("(frexp(a, &spare_int), spare_int)", [1, -0.3, 0, INF, NAN], [1, -1, 0, 0, 0]),
        ("(sincos(a, &spare), spare - cos(a))", [0, 1, -3, 1e20], [0, 0, 0, 0]),
        ("(lgamma_r(a, &spare_int), spare_int)", [2, -0.5, -1.5, -2, 0], [1, -1, 1, 0, 0]),
        ("(remquo(a, -2.0f, &spare_int), spare_int)", [1, 3, -7, 2**20 + 10], [0, -2, 4, -5]),
        ("ilogb(a)", [1, -0.3, 0, 2.0**127], [0, -2, -(2**31), 127]),
        ("radians(a)", [90, -180, 360], [np.pi / 2, -np.pi, 2 * np.pi]),
        ("degrees(a)", [np.pi / 2, -np.pi, 2 * np.pi], [90, -180, 360]),
        ("nan(as_uint(a))", [0, 1], [NAN, NAN]),
        ("sign(a)", [-3, -0.0, 0, INF, NAN], [-1, -0.0, 0, 1, 0]),
        ("clamp(a, 1.0f, 2.0f)", [-INF, 1.5, 3, NAN, -NAN], [1, 1.5, 2, 1, 1]),
        ("mix(1.0f, 5.0f, a) + step(0.5f, a)", [0, 0.25, 0.5, 1], [1, 2, 4, 6]),
        ("smoothstep(1.0f, 3.0f, a)", [0, 1.5, 2, 4], [0, 0.15625, 0.5, 1]),
        ("mad(a, min(a, 2.0f), max(a, 2.0f))", [1, 3], [3, 9]),
    ],
)
def test_exact_results(call, argument, expected):
    identical(evaluate(call, np.float32, np.float32(argument)), expected)


@pytest.mark.parametrize(
    ("name", "exponent"), [("pow", 2.0), ("pow", 3.0), ("pow", 0.5), ("pown", 2), ("pown", 3)]
)
def test_constant_exponents_take_a_short_cut_to_the_same_results(name, exponent):
    with np.errstate(all="ignore"):
        [x] = accuracy.arguments("sqrt", 4000, seed=0)
        result = evaluate(f"{name}(a, {exponent})", np.float32, x)
        assert accuracy.errors(name, [x, np.full(len(x), exponent)], result).max() <= 4


def test_fma_keeps_what_the_product_would_lose():
    x, y = np.float32(np.random.default_rng(0).uniform(-9, 9, (2, 1000)))
    identical(evaluate("fma(a, b, c)", np.float32, x, y, -x * y), x.astype(float) * y - x * y)


@pytest.mark.parametrize(("prefix", "tolerance"), [("native", 4e-3), ("half", 2**-11)])
def test_approximate_functions(prefix, tolerance):
    x, y = np.float32(np.random.default_rng(0).uniform(0.1, 1.4, (2, 500)))
    names = ["cos", "exp", "exp2", "exp10", "log", "log2", "log10", "rsqrt", "sin", "sqrt", "tan"]
    expected = {f"{name}(a)": FUNCTIONS[name].reference(x) for name in names}
    expected |= {"recip(a)": 1 / x, "divide(a, b)": x / y, "powr(a, b)": x**y}
    expected |= {"sin(-20 * a)": np.sin(-20 * x), "sqrt(a - a)": 0 * x}
    results = evaluate([f"{prefix}_{call}" for call in expected], np.float32, x, y)
    for result, call in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, expected[call], tolerance, tolerance / 4, err_msg=call)


@pytest.mark.parametrize(("name", "width"), every(FUNCTIONS, WIDTHS, quick=[("pown", 3)]))
def test_vector_forms_are_within_the_limit(name, width):
    with np.errstate(all="ignore"):
        inputs = [np.resize(each, (2000, width)) for each in accuracy.arguments(name, 2000, width)]
        result = evaluate(accuracy.call(name, *"abc"[: len(inputs)]), np.float32, *inputs)
        assert accuracy.errors(name, inputs, result).max() <= limit(name)


@pytest.mark.parametrize("width", WIDTHS)
def test_vector_forms_agree_with_the_scalar_ones(width):
    x, y = np.float32(np.random.default_rng(width).uniform(-9, 9, (2, 20, width)))
    calls = ["fmin(a, 1.0f)", "modf(a, &spare)", "spare", "atan(a)", "remquo(a, b, &spare_int)"]
    vectors = evaluate([*calls, "spare_int"], [np.float32] * 5 + [np.int32], x, y)
    scalars = evaluate([*calls, "spare_int"], [np.float32] * 5 + [np.int32], x.ravel(), y.ravel())
    for vector, scalar in zip(vectors, scalars, strict=True):
        identical(vector.ravel(), scalar)
