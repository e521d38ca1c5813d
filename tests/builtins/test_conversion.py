"""convert_* and the half loads and stores, in every rounding mode."""

import itertools
import math

import numpy as np
import pytest

from tests.builtins import accuracy
from tests.builtins.device import (
    DTYPES,
    INTEGERS,
    NUMBERS,
    TYPES,
    WIDTHS,
    evaluate,
    every,
    integers,
    run,
)

TO_WHOLE = {
    "": math.trunc,
    "_rtz": math.trunc,
    "_rte": round,
    "_rtp": math.ceil,
    "_rtn": math.floor,
}


def rounded(value, dtype, mode):
    """Round a Python number, which compares exactly with any float, to a narrower float."""
    if isinstance(value, int):  # numpy would round twice, so keep only a trace of the low bits
        shift = max(value.bit_length() - 50, 0)
        value = float((value >> shift | bool(value % 2**shift)) << shift)
    with np.errstate(over="ignore"):
        near = dtype(value)
        above = near if float(near) >= value else np.nextafter(near, dtype(np.inf))
        below = near if float(near) <= value else np.nextafter(near, dtype(-np.inf))
    inward = below if value >= 0 else above
    return {"_rte": near, "_rtp": above, "_rtn": below, "_rtz": inward}[mode]


@pytest.mark.parametrize("source", INTEGERS)
def test_integers_saturate(source):
    values = integers(source, 300)
    calls = [f"convert_{TYPES[np.dtype(target)]}_sat(a)" for target in INTEGERS]
    for result in evaluate(calls, INTEGERS, values):
        info = np.iinfo(result.dtype)
        assert result.tolist() == [min(max(x, info.min), info.max) for x in values.tolist()]


@pytest.mark.parametrize("target", INTEGERS)
def test_floats_round_and_saturate(target):
    info, name = np.iinfo(target), TYPES[np.dtype(target)]
    ends = np.float32([info.min, info.max, info.max + 1])
    around = [np.nextafter(ends, -np.inf), ends, ends + 0.5, ends - 0.5]
    halves = np.float32([*integers(np.int64, 600) / 2, *np.arange(-9, 9) / 2])
    beside = [np.nextafter(halves[halves != 0], toward) for toward in (-np.inf, np.inf)]
    values = np.concatenate([accuracy.SPECIAL, *around, halves, *beside])
    results = evaluate([f"convert_{name}_sat{mode}(a)" for mode in TO_WHOLE], target, values)
    for result, (mode, whole) in zip(results, TO_WHOLE.items(), strict=True):
        bounded = (0 if math.isnan(x) else min(max(x, info.min), info.max) for x in values.tolist())
        assert result.tolist() == list(map(whole, bounded)), mode


def test_vectors_convert_without_saturation():
    values = np.float32([[-1.5, 2.5, 100.75]])
    calls = [
        "convert_int3(a)",
        "convert_int3_rte(a)",
        "convert_int3(convert_uchar3(convert_int3(a)))",
    ]
    results = [result[0].tolist() for result in evaluate(calls, np.int32, values)]
    assert results == [[-1, 2, 100], [-2, 2, 101], [255, 2, 100]]


@pytest.mark.parametrize(("source", "width"), every(NUMBERS, WIDTHS, quick=[("float", 2)]))
def test_vectors_convert_as_their_elements_do(source, width):
    shape = (50, width)
    values = (
        np.float32(integers("i8", shape) / 4)
        if source == "float"
        else integers(DTYPES[source], shape)
    )
    modes = itertools.islice(itertools.cycle(TO_WHOLE), WIDTHS.index(width), None)
    calls = [f"convert_{name}#{'_sat' * (name != 'float')}{next(modes)}(a)" for name in NUMBERS]
    vectors = evaluate([call.replace("#", str(width)) for call in calls], list(TYPES), values)
    scalars = evaluate([call.replace("#", "") for call in calls], list(TYPES), values.ravel())
    for vector, scalar, call in zip(vectors, scalars, calls, strict=True):
        np.testing.assert_array_equal(vector.ravel(), scalar, call)


@pytest.mark.parametrize("source", [np.int16, np.int32, np.uint32, np.int64, np.uint64])
def test_integers_round_to_float(source):
    values = integers(source, 1000)
    results = evaluate([f"convert_float{mode}(a)" for mode in TO_WHOLE], np.float32, values)
    for result, mode in zip(results, TO_WHOLE, strict=True):
        assert list(result) == [rounded(x, np.float32, mode or "_rtz") for x in values.tolist()]


def test_every_half_loads():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    source = """kernel void test(const global half *in, global float *out) {
        out[get_global_id(0)] = vload_half(get_global_id(0), in);
    }"""
    result = run(source, halves, np.zeros(2**16, np.float32), items=2**16)[1]
    np.testing.assert_array_equal(result, halves)
    np.testing.assert_array_equal(np.signbit(result), np.signbit(halves))


@pytest.mark.parametrize("mode", TO_WHOLE)
def test_floats_store_as_halves(mode):
    rng = np.random.default_rng(0)
    drawn = np.float32(rng.integers(-(2**13), 2**13, 2000) * 2.0 ** rng.integers(-42, 6, 2000))
    values = np.concatenate([accuracy.SPECIAL, np.float32([65504, 65519.996, 65520]), drawn])
    source = f"""kernel void test(const global float *in, global half *out) {{
        vstore_half{mode}(in[get_global_id(0)], get_global_id(0), out);
    }}"""
    result = run(source, values, np.zeros(len(values), np.float16), items=len(values))[1]
    expected = [rounded(x, np.float16, mode or "_rtz") for x in values.tolist()]
    np.testing.assert_array_equal(result, expected)
