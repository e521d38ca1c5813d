"""Functions of whole vectors: relations, geometry, shuffles, loads, stores and copies."""

import numpy as np
import pytest

from tests.builtins import accuracy
from tests.builtins.device import DTYPES, NUMBERS, TYPES, WIDTHS, evaluate, every, integers, run


def unsigned(name):
    return f"u{DTYPES[name].itemsize}"


def patterns(name, shape):
    """Return unsigned integers of the type's size, which compare exactly even if it is float."""
    return integers(unsigned(name), shape)


@pytest.mark.parametrize("width", every([1, *WIDTHS], quick=[(1,), (2,)]))
def test_relations(width):
    shape, true = ((1024, width), -1) if width > 1 else (1024, 1)
    a, b = (np.resize(axis, shape) for axis in np.meshgrid(accuracy.SPECIAL, accuracy.SPECIAL))
    expected = {
        "isequal(a, b)": a == b,
        "isnotequal(a, b)": a != b,
        "isgreater(a, b)": a > b,
        "isgreaterequal(a, b)": a >= b,
        "isless(a, b)": a < b,
        "islessequal(a, b)": a <= b,
        "islessgreater(a, b)": (a < b) | (a > b),
        "isordered(a, b)": (a == a) & (b == b),
        "isunordered(a, b)": (a != a) | (b != b),
        "isfinite(a)": np.isfinite(a),
        "isinf(a)": np.isinf(a),
        "isnan(a)": np.isnan(a),
        "isnormal(a)": np.isfinite(a) & (a != 0),
        "signbit(a)": np.signbit(a),
    }
    for result, call in zip(evaluate(list(expected), np.int32, a, b), expected, strict=True):
        np.testing.assert_array_equal(result, expected[call] * true, call)


@pytest.mark.parametrize(
    ("name", "width"), every(NUMBERS, WIDTHS, quick=[("char", 3), ("float", 4), ("long", 2)])
)
def test_vectors_are_chosen_by_top_bits_and_scalars_by_any(name, width):
    signed = unsigned(name).replace("u", "i")
    a, b, c = integers(signed, (3, 100, width))
    mask = f"{TYPES[c.dtype]}{width}"
    x, y, z = (f"as_{name}{width}({operand})" for operand in "abc")
    expected = {
        f"as_{mask}(select({x}, {y}, c))": np.where(c < 0, b, a),
        f"as_{mask}(select({x}, {y}, as_u{mask}(c)))": np.where(c < 0, b, a),
        f"as_{mask}(bitselect({x}, {y}, {z}))": a & ~c | b & c,
        f"as_{TYPES[c.dtype]}(select({x}.x, {y}.x, c.x))": np.where(c, b, a)[:, :1],
        "any(c)": (c < 0).any(axis=1, keepdims=True),
        "all(c)": (c < 0).all(axis=1, keepdims=True),
    }
    results = evaluate([f"({mask})({call})" for call in expected], signed, a, b, c)
    for result, call in zip(results, expected, strict=True):
        assert (result == expected[call]).all(), call


@pytest.mark.parametrize("width", [2, 3, 4])
def test_geometry(width):
    a, b = np.float32(np.random.default_rng(0).uniform(-1, 1, (2, 200, width)))
    length, apart = (np.linalg.norm(x, axis=1, keepdims=True) for x in (a, a - b))
    expected = {"dot(a, b)": (a * b).sum(axis=1, keepdims=True), "length(a.x)": abs(a[:, :1])}
    for prefix in ("", "fast_"):
        expected[f"{prefix}length(a)"] = length
        expected[f"{prefix}distance(a, b)"] = apart
        expected[f"{prefix}normalize(a)"] = a / length
    if width > 2:
        expected["cross(a, b)"] = np.pad(np.cross(a[:, :3], b[:, :3]), [(0, 0), (0, width - 3)])
    results = evaluate([f"(float{width})({call})" for call in expected], np.float32, a, b)
    for result, call in zip(results, expected, strict=True):
        assert np.abs(result - expected[call]).max() < (4e-6 if "fast" in call else 1e-6), call


def test_geometry_at_the_ends_of_the_range():
    inf, nan = np.inf, np.nan
    a = np.float32([[3e-30, 4e-30], [1.8e38, -2.4e38], [0, 0], [-inf, 7], [inf, inf], [nan, 1]])
    length, unit = evaluate(["(float2)length(a)", "normalize(a)"], np.float32, a)
    np.testing.assert_allclose(length[:, 0], [5e-30, 3e38, 0, inf, inf, nan], 5e-7)
    expected = [[0.6, 0.8], [0.6, -0.8], [0, 0], [-1, 0], [0.5**0.5] * 2, [nan, nan]]
    np.testing.assert_allclose(unit, expected, 5e-7)


@pytest.mark.parametrize(
    ("name", "width", "chosen"),
    every(NUMBERS, *[[2, 4, 8, 16]] * 2, quick=[("uchar", 16, 4), ("float", 4, 8), ("long", 2, 2)]),
)
def test_shuffles_use_the_low_bits_of_the_mask(name, width, chosen):
    tables, masks = patterns(name, (40, 2 * width)), patterns(name, (40, chosen))[::-1]
    source = f"""kernel void test(
            global {name}{width} *in, global {TYPES[masks.dtype]}{chosen} *masks,
            global {name}{chosen} *one, global {name}{chosen} *two) {{
        size_t i = get_global_id(0);
        one[i] = shuffle(in[2 * i], masks[i]);
        two[i] = shuffle2(in[2 * i], in[2 * i + 1], masks[i]);
    }}"""
    one, two = run(source, tables, masks, 0 * masks, 0 * masks, items=40)[2:]
    for result, size in ((one, width), (two, 2 * width)):
        np.testing.assert_array_equal(result, np.take_along_axis(tables, np.intp(masks % size), 1))


@pytest.mark.parametrize(
    ("name", "width"),
    every(
        NUMBERS, WIDTHS, quick=[("char", 3), ("uchar", 16), ("short", 2), ("int", 8), ("long", 3)]
    ),
)
def test_loads_and_stores_need_only_an_elements_alignment(name, width):
    count = 20 * width
    source = f"""kernel void test(constant {name} *in, global {name} *out) {{
        size_t i = get_global_id(0);
        local {name} shared[{count + 1}];
        {name} own[{width + 1}];
        vstore{width}(vload{width}(i, in + 1), i, shared + 1);
        barrier(CLK_LOCAL_MEM_FENCE);
        vstore{width}(vload{width}(19 - i, shared + 1), 0, own + 1);
        vstore{width}(vload{width}(0, own + 1), 19 - i, out + 3);
    }}"""
    values = patterns(name, count + 1)
    nines = np.full(count + 4, 9, values.dtype)
    result = run(source, values, nines, items=20, group=20, engine="checked")
    assert result[1].tolist() == [9, 9, 9, *values[1:].tolist(), 9]


@pytest.mark.parametrize(
    ("width", "mode"), every(WIDTHS, ["", "_rte", "_rtz", "_rtp", "_rtn"], quick=[(3, "_rtz")])
)
def test_vectors_of_halves_and_the_room_of_four_that_aligned_threes_take(width, mode):
    source = f"""kernel void test(constant half *in, global half *packed, global half *padded) {{
        size_t i = get_global_id(0);
        vstore_half{width}{mode}(vloada_half{width}(i, in), i, packed);
        vstorea_half{width}{mode}(vload_half{width}(i, in), i, padded);
    }}"""
    values = np.arange(20 * (width + (width == 3)), dtype=np.float16).reshape(20, -1)
    blank = np.full_like(values, -1)
    _, packed, padded = run(source, values, blank[:, :width], blank, items=20)
    blank[:, :width] = values.ravel()[: 20 * width].reshape(20, width)
    np.testing.assert_array_equal(packed, values[:, :width])
    np.testing.assert_array_equal(padded, blank)


@pytest.mark.parametrize(
    ("scalar", "width"), every(NUMBERS, ["", *WIDTHS], quick=[("uchar", ""), ("int", 3)])
)
def test_a_group_copies_together(scalar, width):
    name, size = f"{scalar}{width}", 4 if width == 3 else width or 1
    source = f"""kernel void test(const global {name} *in, global {name} *out) {{
        local {name} tile[50];
        in += 50 * get_group_id(0);
        out += 60 * get_group_id(0);
        prefetch(in, 50);
        event_t event = async_work_group_copy(tile, in, 30, 0);
        event = async_work_group_strided_copy(tile + 30, in, 20, 2, event);
        wait_group_events(1, &event);
        event_t events[2] = {{
            async_work_group_copy(out, tile + 30, 20, 0),
            async_work_group_strided_copy(out + 20, tile, 20, 2, 0),
        }};
        wait_group_events(2, events);
    }}"""
    values = patterns(scalar, (2, 50, size))
    expected = np.zeros((2, 60, size), values.dtype)
    result = run(source, values, expected, items=36, group=18, engine="checked")[1]
    expected[:, :20], expected[:, 20::2] = values[:, :40:2], values[:, :20]
    np.testing.assert_array_equal(result, expected)
