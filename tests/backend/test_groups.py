"""Work-item functions and barriers, at every shape of launch."""

import numpy as np
import pytest

import vc4rt
from tests.backend.rig import run
from tests.frontend.producers import produce

QUERIES = [
    "global_id",
    "local_id",
    "group_id",
    "global_size",
    "local_size",
    "num_groups",
    "global_offset",
]


@pytest.mark.parametrize("barrier", ["", "barrier(CLK_LOCAL_MEM_FENCE);"])
@pytest.mark.parametrize("group", [(1, 1, 1), (7, 1, 1), (3, 5, 2), (2, 2, 63), (256, 1, 1)])
def test_work_item_functions(group, barrier):
    source = f"""kernel void k(global uint *out) {{
        int at = 0;
        for (int d = 2; d >= 0; d--)
            at = at * get_global_size(d) + get_global_id(d) - get_global_offset(d);
        {barrier}
        out += at * 28;
        #pragma nounroll
        for (uint d = 0; d < 4; d++) {{ {"".join(f"*out++ = get_{q}(d);" for q in QUERIES)} }}
    }}"""
    groups, offset = np.array([2, 3, 1, 1]), np.array([5, 70000, 9, 0])
    local = np.array([*group, 1])
    size = local * groups
    index = np.indices(size[::-1])[::-1].reshape(4, -1).T
    answers = index + offset, index % local, index // local, size, local, groups, offset
    expected = np.stack(np.broadcast_arrays(*answers), -1).astype(np.uint32)
    launch = {"global_offset": offset[:3].tolist(), "engine": "fast"}
    assert (run(source, [expected * 0], size[:3].tolist(), group, **launch)[0] == expected).all()


@pytest.mark.parametrize("group", [1, 16, 17, 256])
@pytest.mark.parametrize("required", [False, True])
def test_a_scan_with_barriers_in_a_loop(group, required):
    attribute = f"__attribute__((reqd_work_group_size({group}, 1, 1)))" * required
    source = f"""kernel {attribute} void k(global int *data) {{
        local int sums[256];
        int i = get_local_id(0), own[40];
        for (int n = 0; n < 40; n++) own[(n + i) % 40] = n;
        sums[i] = data[get_global_id(0)];
        for (int step = 1; step < get_local_size(0); step *= 2) {{
            barrier(CLK_LOCAL_MEM_FENCE);
            int before = i >= step ? sums[i - step] : 0;
            barrier(CLK_LOCAL_MEM_FENCE);
            sums[i] += before;
        }}
        data[get_global_id(0)] = sums[i] + own[i % 40];
    }}"""
    data = np.random.default_rng(group).integers(0, 99, (2, group), np.int32)
    assert (run(source, [data], data.size, group, "fast")[0] == data.cumsum(1)).all()


def test_all_of_local_memory():
    source = """kernel void k(global uint *out) {
        local uint all[8192];
        uint i = get_local_id(0), sum = 0;
        for (uint n = i; n < 8192; n += 256) all[n] = n + get_group_id(0);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint n = 0; n < 32; n++) sum += all[8191 - i * 32 - n];
        out[get_global_id(0)] = sum;
    }"""
    sums = np.arange(8192)[::-1].reshape(256, 32).sum(1)
    (out,) = run(source, [np.zeros((3, 256), np.uint32)], 768, 256, "fast")
    assert (out == sums + 32 * np.arange(3)[:, None]).all()


def test_work_items_that_skip_a_barrier_do_not_hang_the_rest():
    source = """kernel void k(global int *out) {
        if (get_local_id(0) % 40 < 20) barrier(CLK_LOCAL_MEM_FENCE);
        out[get_global_id(0)] = 1;
    }"""
    assert run(source, [np.zeros(80, np.int32)], 80, 80)[0].all()


@pytest.mark.parametrize(("meet", "n"), [("barrier", 20), ("mem_fence", 16)])
def test_restrict_does_not_hide_what_others_store(meet, n):
    source = """kernel void k(global int *restrict shared, global int *restrict out) {
        int before = *shared;
        barrier(CLK_GLOBAL_MEM_FENCE);
        if (get_local_id(0) == 0) *shared = 70;
        barrier(CLK_GLOBAL_MEM_FENCE);
        out[get_local_id(0)] = before + *shared;
    }"""
    args = [np.ones(1, np.int32), np.zeros(n, np.int32)]
    assert (run(source.replace("barrier", meet), args, n, n)[1] == 71).all()


def test_local_memory_is_aligned_for_the_largest_type_on_every_qpu():
    source = """kernel void k(global uint *out, local char *a, local long16 *b, local char *c) {
        local long16 own;
        out[get_global_id(0)] = (uint)&own;
        out[get_global_id(0) + 4] = (uint)b;
    }"""
    sizes = map(vc4rt.Local, (1, 128, 1))
    out, *_ = run(source, [np.ones(8, np.uint32), *sizes], (4,), (1,))
    assert not (out % 128).any()


@pytest.mark.parametrize("group", [16, 40])
@pytest.mark.parametrize("form", ["source", "continue", "optimised"])
def test_a_barrier_waits_for_lanes_that_are_still_in_an_inner_loop(form, group):
    loops = "do {{ do x = NEXT; while (x & 24); {} }} while (!done);"
    if form == "continue":
        loops = "for (;;) {{ x = NEXT; if (x & 24) continue; {} if (done) break; }}"
    exchange = """shared[i] = x;
        if (i == 0) ++*turns;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        x += shared[get_local_size(0) - 1 - i];
        done = *turns == 3;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"""
    source = f"""#define NEXT x * 5 + 1
    kernel void k(global uint *out, global uint *turns) {{
        local uint shared[40];
        uint i = get_local_id(0), x = i, done;
        {loops.format(exchange)}
        out[i] = x;
    }}"""
    if form == "optimised":  # by another compiler, which has folded the loops already
        source = produce("bitcode", source, "-O2")
    x = np.arange(group, dtype=np.uint32)
    for _ in range(3):
        x = x * 5 + 1
        while (x & 24).any():
            x = np.where(x & 24, x * 5 + 1, x)
        x = x + x[::-1]
    assert (run(source, [x * 0, np.zeros(1, np.uint32)], group, group)[0] == x).all()
