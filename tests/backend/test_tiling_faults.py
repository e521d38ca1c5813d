"""Kernels that tempt a tiling pass into an unsound step. Each must agree with its general code."""

from dataclasses import replace

import numpy as np
import pytest

from tests.backend.rig import run
from tests.backend.tuning import specialise_here
from vc4rt.compiler.backend.tiling.search import Search

ITEMS = 128


@pytest.fixture
def check(monkeypatch):
    """Run a kernel's body both ways, with the search's first choices."""

    def check(body, data, in_ram=False, strip=0):
        source = f"""kernel void k(global int *out, global const int *in) {{
            int id = get_global_id(0), lid = get_local_id(0);
            {body}
        }}"""
        args = [np.zeros(4 * ITEMS, np.int32), np.resize(data, ITEMS).astype(np.int32)]
        monkeypatch.setenv("VC4RT_SPECIALISE", "never")
        expected, _ = run(source, args, ITEMS, 32)
        made = specialise_here(monkeypatch)

        def first(search):
            names = frozenset(search._lowering.local_variables if in_ram else ())
            choices = replace(search._first().choices, in_ram=names)
            stripped = search._try(replace(choices, strip=strip), force=True)
            return stripped or search._try(choices, force=True)

        monkeypatch.setattr(Search, "best", first)
        found, _ = run(source, args, ITEMS, 32, timeout=10)
        assert made[0].tile and expected.any()
        np.testing.assert_array_equal(found, expected)

    return check


def test_a_bit_that_is_masked_by_an_id(check):
    check("barrier(CLK_GLOBAL_MEM_FENCE); if ((uint)in[id] >> 31 & lid) out[id] = 7;", [-1])


@pytest.mark.parametrize("test", ["lid >= 20", "in[id] > 20"])
def test_a_list_that_only_some_walk(check, test):
    body = f"""barrier(CLK_GLOBAL_MEM_FENCE);
        if ({test}) {{
            int at = 0, steps = 0;
            do steps++; while ((at = in[at]) != 9);
            out[id] = steps;
        }}"""
    check(body, range(1, 33))


@pytest.mark.parametrize("type_, in_ram", [("uchar", False), ("int", True)])
def test_an_idle_store_that_overlaps_a_real_one(check, type_, in_ram):
    body = f"""typedef struct {{ {type_} a, b, c, d; }} Four;
        local {type_} row[36];
        row[lid] = 1;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (in[id] == 5) *(local Four *)(row + lid) = *(global const Four *)(in + 2);
        barrier(CLK_LOCAL_MEM_FENCE);
        row[lid] += 1;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (in[id] == 9) row[lid] = 0;
        out[id] = row[lid];"""
    check(body, range(32), in_ram)


def test_an_idle_index_that_leaves_a_private_array(check):
    body = """int own[200];
        for (int i = 0; i < 200; i++) own[i] = i;
        if (in[id] < 1) own[lid * 100000] = -1;
        out[id] = own[in[id]];"""
    check(body, range(32))


@pytest.mark.parametrize("cases", [2, 6])
def test_a_local_address_whose_parts_wrap(check, cases):
    body = f"""local uchar row[64];
        row[lid] = lid * lid + 1, row[32 + lid] = 7;
        barrier(CLK_LOCAL_MEM_FENCE);
        int far = 0x30000000;
        out[id] = row[lid + 4 * (clamp(in[0], far, far + {cases}) - far)];"""
    check(body, range(32))


@pytest.mark.parametrize(
    "test, work, strip",
    [
        ("lid == 20", "*to = 3; seen = *from;", 1),
        ("lid == 20", "*to = 3; out[256 + id] = in[*from];", 1),
        ("in[id] == 20", "int x; *to = 0; do *to = (x = *from) + 1; while (x < 5); seen = x;", 0),
        ("in[id] == 20", "int n = 0; do *to = ++n; while (in[*from] < 3);", 0),
    ],
)
def test_a_word_that_one_work_item_writes_and_reads(check, test, work, strip):
    body = f"""local int seen;
        global int *to = out + get_group_id(0) + in[0], *from = out + get_group_id(0) + in[32];
        if (lid == 0) seen = 0, *to = 10000000;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        if ({test}) {{ {work} }}
        barrier(CLK_LOCAL_MEM_FENCE);
        out[128 + id] = seen;"""
    check(body, range(32), strip=strip)


def test_a_table_that_one_work_item_copies_is_not_a_select_for_each_word(monkeypatch):
    source = """kernel void k(global int *out, global const int16 *in, global const int *at) {
        local int16 table[64];
        if (get_local_id(0) == 0)
            for (int i = 0; i < 64; i++) table[i] = in[i];
        barrier(CLK_LOCAL_MEM_FENCE);
        out[get_global_id(0)] = ((local int *)table)[at[get_global_id(0)]];
    }"""
    made = specialise_here(monkeypatch)
    data, at = np.arange(1024, dtype=np.int32) * 3, np.arange(ITEMS, dtype=np.int32) * 7
    found, *_ = run(source, [np.zeros(ITEMS, np.int32), data, at], ITEMS, 32)
    assert made[0].tile
    np.testing.assert_array_equal(found, data[at])


@pytest.mark.parametrize("place", ["y * width + x", "x * width + y"])
def test_an_atomic_on_each_pixel(place, monkeypatch):
    source = f"""kernel void k(global int *out, global const int *in, int width) {{
        int x = get_global_id(0), y = get_global_id(1);
        atomic_add(&out[{place}], in[y * width + x]);
    }}"""
    made = specialise_here(monkeypatch)
    data = np.arange(128 * 128, dtype=np.int32).reshape(128, 128)
    found, *_ = run(source, [np.ones_like(data), data, 128], (128, 128), (8, 8), "fast")
    assert made[0].tile
    np.testing.assert_array_equal(found.reshape(128, 128), 1 + (data.T, data)[place[0] == "y"])
