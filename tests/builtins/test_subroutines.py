"""Large built-ins are shared where they are called often, and `fma` is exact either way."""

from fractions import Fraction

import numpy as np
import pytest

from tests.builtins import accuracy
from tests.builtins.device import evaluate, run
from vc4rt.compiler.frontend import source_to_ir
from vc4rt.compiler.llvm.parser import parse


def subroutines(body, options=""):
    module = parse(source_to_ir(f"kernel void k(global float16 *x) {{ {body} }}", options))
    return len(module.definitions) - 1


def test_only_many_calls_of_a_large_function_share_it():
    assert subroutines("x[0] = fma(x[1], x[2], x[3]) + sin(x[4]) + pow(x[5], x[6]);") == 3
    assert subroutines('_Pragma("unroll") for (int i = 0; i < 9; i++) x[i].x = sin(x[i].y);') == 1
    assert subroutines("x[0].x = sin(x[1].x) + sin(x[2].x); x[3] = floor(x[4]);") == 0
    assert subroutines("x[0] = pow(x[1], 2.0f);") == 0


@pytest.mark.parametrize("option", ["-cl-fast-relaxed-math", "-cl-unsafe-math-optimizations"])
def test_relaxed_math_makes_fma_a_mad(option):
    source = "kernel void k(global float4 *x) { x[0] = NAME(x[1], x[2], x[3]); }"
    fma, mad = (parse(source_to_ir(source, f"{option} -DNAME={name}")) for name in ("fma", "mad"))
    assert len([*fma.kernels[0].instructions()]) == len([*mad.kernels[0].instructions()])


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in ("fma", "pow", "sin", "fmod") else pytest.mark.long)
        for name, function in accuracy.FUNCTIONS.items()
        if not function.pointer
    ],
)
def test_a_shared_function_gives_what_an_inlined_one_does(name):
    with np.errstate(all="ignore"):
        inputs = [values[-1600:] for values in accuracy.arguments(name, 400, 0)]
    inputs = [values[: len(values) // 16 * 16] for values in inputs]
    call = accuracy.call(name, *"abc"[: len(inputs)])
    shared = evaluate(call, np.float32, *(values.reshape(-1, 16) for values in inputs))
    np.testing.assert_array_equal(shared.ravel(), evaluate(call, np.float32, *inputs))


@pytest.mark.parametrize("mode", ["never", "always"])
def test_a_loop_in_a_shared_function_meters_its_caller(mode, monkeypatch):
    """Otherwise the loop's charges would go to a register that the caller uses."""
    monkeypatch.setenv("VC4RT_SPECIALISE", mode)
    x = np.float32(np.random.default_rng(0).uniform(1, 1e9, (400, 8)))
    np.testing.assert_array_equal(
        evaluate("fmod(a, b)", np.float32, x, x * 0 + 7), np.fmod(x, np.float32(7))
    )


def test_calls_keep_live_values_under_masks_and_across_barriers():
    source = """kernel void test(global float16 *x) {
        local float turn[40];
        int id = get_local_id(0);
        float16 v = x[id], w = v + 1;
        if (id % 3) v = fma(v, w, exp10(v * 0));
        turn[id] = v.s5;
        barrier(CLK_LOCAL_MEM_FENCE);
        x[id] = fma(v, (float16)2, w) + turn[39 - id];
    }"""
    start = np.arange(640, dtype=np.float32).reshape(40, 16)
    v = np.where(np.arange(40)[:, None] % 3, start * (start + 1) + 1, start)
    (result,) = run(source, start, items=40, group=40, engine="checked")
    np.testing.assert_array_equal(result, 2 * v + start + 1 + v[::-1, 5:6])


def hard_triples(count, seed):
    """Significands with runs of equal bits, and addends near the product or near its last bit."""
    rng = np.random.default_rng(seed)

    def floats(exponents):
        runs = (1 << rng.integers(0, 24, count)) - (1 << rng.integers(0, 24, count))
        fraction = np.where(rng.random(count) < 0.6, runs, rng.integers(0, 2**23, count))
        bits = rng.integers(0, 2, count) << 31 | np.clip(exponents + 127, 1, 254) << 23
        return np.uint32(bits | fraction & 2**23 - 1).view(np.float32)

    spread = np.repeat(rng.choice([8, 45, 70], count // 16), 16)  # lanes choose the path together
    first, second = rng.integers(-spread, spread, (2, count))
    x, y = floats(first), floats(second)
    z = floats(first + second + rng.integers(-52, 52, count) // rng.choice([1, 1, 20], count))
    with np.errstate(all="ignore"):
        near = (-x * y).view(np.int32) + np.int32(rng.integers(-2, 3, count))
    cancels = (rng.random(count) < 0.2) & (abs(first + second) < 120)
    return x, y, np.where(cancels, near.view(np.float32), z)


def exact_fma(x, y, z):
    exact = Fraction(x) * Fraction(y) + Fraction(z)
    if not accuracy.TINY <= abs(exact) < 2**128:
        return np.copysign(0 if abs(exact) < 1 else np.inf, float(exact))
    unit = Fraction(2) ** (exact.numerator.bit_length() - exact.denominator.bit_length() - 23)
    return float(int(exact / unit) * unit)


@pytest.mark.parametrize("count", [16_000, pytest.param(2_000_000, marks=pytest.mark.long)])
def test_fma_truncates_the_exact_value(count):
    triples = hard_triples(count, 0)
    expected = list(map(exact_fma, *(values.tolist() for values in triples)))
    np.testing.assert_array_equal(evaluate("fma(a, b, c)", np.float32, *triples), expected)
