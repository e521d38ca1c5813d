"""Integer functions against Python's unbounded integers."""

import itertools

import numpy as np
import pytest

from tests.builtins.device import INTEGERS, TYPES, WIDTHS, evaluate, integers


def references(dtype):
    low, high, bits = (getattr(np.iinfo(dtype), field) for field in ("min", "max", "bits"))

    def saturate(value):
        return min(max(value, low), high)

    return {
        "abs(a)": lambda a, b, c: abs(a),
        "abs_diff(a, b)": lambda a, b, c: abs(a - b),
        "add_sat(a, b)": lambda a, b, c: saturate(a + b),
        "sub_sat(a, b)": lambda a, b, c: saturate(a - b),
        "hadd(a, b)": lambda a, b, c: (a + b) >> 1,
        "rhadd(a, b)": lambda a, b, c: (a + b + 1) >> 1,
        "clamp(a, min(b, c), max(b, c))": lambda a, b, c: sorted((a, b, c))[1],
        "clz(a)": lambda a, b, c: bits - (a % 2**bits).bit_length(),
        "popcount(a)": lambda a, b, c: (a % 2**bits).bit_count(),
        "rotate(a, b)": lambda a, b, c: (a % 2**bits * (2**bits + 1)) >> (-b % bits),
        "mul_hi(a, b)": lambda a, b, c: a * b >> bits,
        "mad_hi(a, b, c)": lambda a, b, c: (a * b >> bits) + c,
        "mad_sat(a, b, c)": lambda a, b, c: saturate(a * b + c),
        "bitselect(a, b, c)": lambda a, b, c: a & ~c | b & c,
    }


def check(dtype, width, **device):
    info = np.iinfo(dtype)
    edges = np.array(list(itertools.product([info.min, 0, 1, info.max], repeat=3)), dtype).T
    drawn = integers(dtype, (3, 96 * 4 - 64))
    inputs = [row.reshape(-1, width) if width > 1 else row for row in np.hstack([edges, drawn])]
    expected = references(dtype)
    kind = TYPES[np.dtype(dtype)] + str(width) * (width > 1)
    results = evaluate([f"as_{kind}({call})" for call in expected], dtype, *inputs, **device)
    rows = list(zip(*(values.ravel().tolist() for values in inputs), strict=True))
    for result, (call, reference) in zip(results, expected.items(), strict=True):
        wrapped = [(reference(*row) - info.min) % 2**info.bits + info.min for row in rows]
        assert result.ravel().tolist() == wrapped, call


@pytest.mark.parametrize("dtype", INTEGERS)
def test_scalars(dtype):
    check(dtype, 1)


def test_vectors_on_the_checked_engine():
    check(np.int16, 3, engine="checked")


@pytest.mark.long
@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("dtype", INTEGERS)
def test_vectors(dtype, width):
    check(dtype, width)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_24_bit_products(dtype):
    a, b, c = integers(dtype, (3, 200))
    a, b = a >> 8, b >> 8
    product, total = evaluate(["mul24(a, b)", "mad24(a, b, c)"], dtype, a, b, c)
    np.testing.assert_array_equal(product, a * b)
    np.testing.assert_array_equal(total, a * b + c)


@pytest.mark.parametrize("kind", "iu")
@pytest.mark.parametrize("size", [1, 2, 4])
def test_upsample(kind, size):
    high, low = integers(f"{kind}{size}", 100), integers(f"u{size}", 100)[::-1]
    wide = f"{kind}{2 * size}"
    expected = high.astype(wide) << 8 * size | low.astype(wide)
    np.testing.assert_array_equal(evaluate("upsample(a, b)", wide, high, low), expected)
