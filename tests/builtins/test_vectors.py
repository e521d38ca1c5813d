"""Functions of whole vectors: relations, geometry, shuffles, loads, stores and copies."""

import numpy as np
import pytest

from tests.builtins import accuracy
from tests.builtins.device import TYPES, evaluate, integers, run


@pytest.mark.parametrize(("shape", "true"), [((-1,), 1), ((-1, 2), -1)])
def test_relations(shape, true):
    a, b = (axis.reshape(shape) for axis in np.meshgrid(accuracy.SPECIAL, accuracy.SPECIAL))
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


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_vectors_are_chosen_by_top_bits_and_scalars_by_any(dtype):
    a, b, c = integers(dtype, (3, 100, 3))
    name = TYPES[np.dtype(dtype)]
    calls = [f"select(a, b, as_u{name}3(c))", "select(a.x, b.x, c.x)", "any(c)", "all(c)"]
    vector, *scalars = evaluate([f"({name}3)({call})" for call in calls], dtype, a, b, c)
    np.testing.assert_array_equal(vector, np.where(c < 0, b, a))
    expected = [np.where(c, b, a)[:, 0], (c < 0).any(axis=1), (c < 0).all(axis=1)]
    np.testing.assert_array_equal([result[:, 0] for result in scalars], expected)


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


@pytest.mark.parametrize(("dtype", "width"), [(np.uint8, 16), (np.uint32, 4), (np.uint64, 2)])
def test_shuffles_use_the_low_bits_of_the_mask(dtype, width):
    a, b, c = integers(dtype, (3, 40, width))
    one, two = evaluate(["shuffle(a, c)", "shuffle2(a, b, c)"], dtype, a, b, c)
    for result, table in ((one, a), (two, np.hstack([a, b]))):
        chosen = np.take_along_axis(table, np.intp(c % table.shape[1]), axis=1)
        np.testing.assert_array_equal(result, chosen)


@pytest.mark.parametrize(
    ("dtype", "width"), [(np.int8, 3), (np.uint8, 16), (np.int16, 2), (np.int32, 8), (np.int64, 3)]
)
def test_loads_and_stores_need_only_an_elements_alignment(dtype, width):
    name, count = TYPES[np.dtype(dtype)], 20 * width
    source = f"""kernel void test(constant {name} *in, global {name} *out) {{
        size_t i = get_global_id(0);
        local {name} shared[{count + 1}];
        {name} own[{width + 1}];
        vstore{width}(vload{width}(i, in + 1), i, shared + 1);
        barrier(CLK_LOCAL_MEM_FENCE);
        vstore{width}(vload{width}(19 - i, shared + 1), 0, own + 1);
        vstore{width}(vload{width}(0, own + 1), 19 - i, out + 3);
    }}"""
    values = integers(dtype, count + 1)
    result = run(source, values, np.full(count + 4, 9, dtype), items=20, group=20, engine="checked")
    assert result[1].tolist() == [9, 9, 9, *values[1:].tolist(), 9]


def test_aligned_halves_in_threes_take_the_room_of_four():
    source = """kernel void test(const global half *in, global half *packed, global half *padded) {
        size_t i = get_global_id(0);
        vstore_half3(vloada_half3(i, in), i, packed);
        vstorea_half3_rtz(vload_half3(i, in), i, padded);
    }"""
    _, packed, padded = run(source, np.float16(range(8)), *np.full((2, 8), -1, np.float16), items=2)
    assert packed.tolist() == [0, 1, 2, 4, 5, 6, -1, -1]
    assert padded.tolist() == [0, 1, 2, -1, 3, 4, 5, -1]


@pytest.mark.parametrize(("name", "dtype", "size"), [("uchar", np.uint8, 1), ("int3", np.int32, 4)])
def test_a_group_copies_together(name, dtype, size):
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
    values = integers(dtype, (2, 50, size))
    expected = np.zeros((2, 60, size), dtype)
    result = run(source, values, expected, items=36, group=18, engine="checked")[1]
    expected[:, :20], expected[:, 20::2] = values[:, :40:2], values[:, :20]
    np.testing.assert_array_equal(result, expected)
