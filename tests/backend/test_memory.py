"""Every pattern of addresses across the lanes, through each of the memory routines."""

import numpy as np
import pytest

from tests.backend.rig import run

ITEMS = 45
_rng = np.random.default_rng(0)
_all = np.arange(ITEMS)
# The element that each work-item touches, or -1 for none.
PATTERNS = {
    "contiguous": _all + 3,
    "strided": _all * 5,
    "reversed": _all[::-1],
    "scattered": _rng.permutation(250)[:ITEMS],
    "with holes": np.where(_rng.random(ITEMS) < 0.5, _all, -1),
    "last lane only": np.where(_all % 16 == 15, _all, -1),
    "nobody": _all * 0 - 1,
}
SHARING = PATTERNS | {"one": _all * 0 + 7, "runs": _all // 5, "few": _rng.integers(-1, 3, ITEMS)}


def table(patterns):
    return np.array(list(patterns.values()), np.int32)


@pytest.mark.parametrize("name, dtype", [("uchar", "u1"), ("ushort", "u2"), ("uint", "u4")])
@pytest.mark.parametrize("width", [1, 3, 16])
def test_stores_change_their_own_bytes_only(name, dtype, width):
    store = f"vstore{width}(({name}{width})(i + 1), at, out)" if width > 1 else "out[at] = i + 1"
    source = f"""kernel void k(global int *where, global {name} *out) {{
        int i = get_global_id(0), at = where[get_global_id(1) * {ITEMS} + i];
        out += get_global_id(1) * 250 * {width};
        if (at >= 0) {store};
    }}"""
    expected = np.full((len(PATTERNS), 250, width), 0xEE, dtype)
    _, out = run(source, [table(PATTERNS), expected.copy()], (ITEMS, len(PATTERNS)))
    for row, where in zip(expected, PATTERNS.values(), strict=True):
        row[where[where >= 0]] = _all[where >= 0, None] + 1
    assert (out == expected).all()


@pytest.mark.parametrize("space, words", [("local", 250), ("local", 8000), ("global", 250)])
def test_loads_see_the_stores_before_a_barrier(space, words):
    """250 words of local memory fit the VPM, and 8,000 do not."""
    declaration = (
        f"local int data[{words}]" if space == "local" else "global int *data = spare + g * 250"
    )
    source = f"""kernel void k(global int *where, global int *out, global int *spare) {{
        int i = get_local_id(0), g = get_group_id(0), at = where[get_global_id(0)];
        {declaration};
        for (int n = i; n < 250; n += {ITEMS}) data[n] = n * 3 + g;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        out[get_global_id(0)] = (at >= 0 ? data[at] : 0) + data[200 + g];
    }}"""
    where = table(SHARING)
    spare, groups = np.zeros(len(where) * 250, np.int32), np.arange(len(where))[:, None]
    _, out, _ = run(source, [where, where * 0, spare], where.size, ITEMS)
    assert (out == np.where(where >= 0, where * 3 + groups, 0) + (200 + groups) * 3 + groups).all()


OPERATIONS = {
    "add": np.add,
    "sub": np.subtract,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "xchg": lambda old, new: new,
    "cmpxchg": lambda old, new: new if old == 5 else old,
}


@pytest.mark.parametrize(
    "operation, name", [*((op, "int") for op in OPERATIONS), ("min", "uint"), ("max", "uint")]
)
def test_atomics_act_as_if_one_after_another(operation, name):
    source = f"""kernel void k(global int *where, global {name} *values, global {name} *words) {{
        int i = get_global_id(0), at = where[i];
        if (at >= 0) values[i] = atomic_{operation}(
            words + get_group_id(0) * 250 + at, {"5, " * (operation == "cmpxchg")}values[i]);
        barrier(CLK_GLOBAL_MEM_FENCE);  // so that one QPU runs the group, in order
    }}"""
    where = table(SHARING)
    values = np.random.default_rng(1).integers(-99, 99, where.shape).astype(f"{name}32")
    words = np.full((len(where), 250), 5, values.dtype)
    _, olds, after = run(source, [where, values.copy(), words.copy()], where.size, ITEMS)
    for (group, item), at in np.ndenumerate(where):
        if at >= 0:
            assert olds[group, item] == words[group, at]
            words[group, at] = OPERATIONS[operation](words[group, at], values[group, item])
    assert (after == words).all()


def test_a_load_sees_a_store_through_another_argument():
    source = """kernel void k(global int *a, global int *b, global int *out) {
        int i = get_global_id(0), before = b[i];
        a[i] = before + 1;
        out[i] = b[i];
    }"""
    a = np.arange(40, dtype=np.int32)
    assert (run(source, [a, a, a * 0], 40)[2] == a + 1).all()
    assert (run(source, [a, a.copy(), a * 0], 40)[2] == a).all()


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4"])
def test_the_fields_of_a_record_are_updated_in_place(dtype):
    name = {"u1": "uchar", "u2": "ushort", "u4": "uint"}[dtype]
    source = f"""kernel void k(global {name} *p, global {name} *q) {{
        int i = get_global_id(0);
        p[3 * i] += q[3 * i + 1];
        p[3 * i + 1] += q[3 * i];
        p[3 * i + 2] += p[3 * i + 1] + q[3 * i + 2];
    }}"""
    data = np.random.default_rng(3).integers(0, 99, (2, ITEMS, 3)).astype(dtype)
    for p, q in (data[0].copy(), data[1]), [data[0]] * 2:
        result, _ = run(source, [p, q], ITEMS)
        p[:, 0] += q[:, 1]
        p[:, 1] += q[:, 0]
        p[:, 2] += p[:, 1] + q[:, 2]
        assert (result == p).all()


def test_a_counter_hands_out_each_number_once():
    source = """kernel void k(global int *count, global int *out) {
        int i = get_global_id(0);
        if (i % 3) out[atomic_inc(count)] = i;
    }"""
    count, out = run(source, [np.zeros(1, np.int32), np.zeros(200, np.int32)], 300)
    assert count == 200
    assert sorted(out) == [i for i in range(300) if i % 3]


def test_structs_are_copied_between_all_spaces():
    source = """
        typedef struct __attribute__((packed)) { char tag; int words[70]; short tail; } big;
        constant big first = {9, {1, 2, 3}, -4};
        kernel void k(global big *all, big given) {
            local big shared[4];
            int i = get_global_id(0);
            big mine = i == 0 ? first : i == 1 ? given : all[i];
            mine.words[i] += 100;
            shared[i] = mine;
            barrier(CLK_LOCAL_MEM_FENCE);
            all[i] = shared[3 - i];
        }"""
    big = np.dtype([("tag", "i1"), ("words", "i4", 70), ("tail", "i2")])
    records = np.frombuffer(np.random.default_rng(2).bytes(5 * big.itemsize), big).copy()
    expected = records[[0, 4, 2, 3]]
    expected[0] = (9, [1, 2, 3] + [0] * 67, -4)
    expected["words"][range(4), range(4)] += 100
    result, _ = run(source, [records[:4], records[4]], 4, 4)
    assert result.tobytes() == expected[::-1].tobytes()


@pytest.mark.parametrize("gap", [65532, 65536])
def test_stores_at_the_longest_gap_that_a_dma_can_skip_and_just_past_it(gap):
    source = """kernel void k(global int *one, global int *two, int gap) {
        int i = get_global_id(0);
        one[i * (gap + 1)] = i + 1;
        vstore2((int2)(i + 1), 0, two + i * (gap + 2));
    }"""
    one, two = (np.zeros((3, gap // 4 + width), np.int32) for width in (1, 2))
    for width, out in enumerate(run(source, [one, two, gap // 4], 3)[:2], 1):
        assert (out[:, :width].T == [1, 2, 3]).all()
        assert not out[:, width:].any()
