"""Work-items that signal each other through memory, where no barrier orders them."""

import numpy as np
import pytest

import vc4rt
from tests.backend.rig import build, launch, run
from vc4rt.cli import main
from vc4rt.qpu import binary
from vc4rt.qpu.disassembler import disassemble

FENCE = "mem_fence(CLK_GLOBAL_MEM_FENCE);"
SIGNALS = {
    "atomic": ("atomic_xchg(flag, 1)", "atomic_or(flag, 0)", FENCE),
    "atomic alone": ("atomic_xchg(flag, 1)", "atomic_or(flag, 0)", ""),
    "volatile": ("*flag = 1", "*flag", FENCE),
    "volatile alone": ("*flag = 1", "*flag", ""),
    "read fence": ("*flag = 1", "*flag", "read_mem_fence(CLK_GLOBAL_MEM_FENCE);"),
}


@pytest.mark.parametrize("reader_first", [False, True])
@pytest.mark.parametrize("space", ["global", "local"])
@pytest.mark.parametrize("signal", SIGNALS)
def test_a_load_after_a_signal_sees_a_store_from_another_branch(signal, space, reader_first):
    """The early load puts the line in the TMU's cache. Item 0's batch runs before item 40's."""
    send, receive, fence = SIGNALS[signal]
    writer = f"if (i == 0) {{ x[0] = 42; {FENCE} {send}; }}"
    reader = f"if (i == 40 && {receive}) {{ {fence} out[0] = x[0] + early; }}"
    source = f"""kernel void k(global int *x, global int *out, volatile {space} int *flag) {{
        int i = get_local_id(0), early = x[1];
        if (i == 0) *flag = 0;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        {" else ".join([reader, writer] if reader_first else [writer, reader])}
    }}"""
    flag = vc4rt.Local(4) if space == "local" else np.zeros(1, np.int32)
    args = [np.zeros(2, np.int32), np.zeros(1, np.int32), flag]
    assert run(source, args, 64, 64)[1].tolist() == [42]


def test_the_last_group_sees_what_the_others_stored_through_another_argument():
    source = """kernel void k(global int *to, global int *from, global int *count) {
        int g = get_group_id(0), early = from[7];
        if (get_local_id(0)) return;
        if (g) { to[g] = g + early; mem_fence(CLK_GLOBAL_MEM_FENCE); atomic_inc(count); return; }
        while (atomic_or(count, 0) < 3) {}
        count[1] = from[1] + from[2] + from[3];
    }"""
    shared = np.zeros(8, np.int32)
    assert run(source, [shared, shared, np.zeros(2, np.int32)], 64, 16)[2].tolist() == [3, 6]


def test_restrict_does_not_carry_an_old_value_past_an_atomic():
    source = """kernel void k(global int *restrict x, global int *restrict flag) {
        int early = x[0];
        if (get_global_id(0) == 16) { atomic_xchg(flag, 1); while (atomic_or(flag, 0) < 2) {} }
        else if (get_global_id(0) == 0) {
            while (!atomic_or(flag, 0)) {}
            x[0] = 42;
            atomic_xchg(flag, 2);
        } else return;
        flag[1 + get_group_id(0)] = x[0] - early;
    }"""
    flag = run(source, [np.zeros(1, np.int32), np.zeros(3, np.int32)], 32, 16, timeout=20)[1]
    assert flag.tolist() == [2, 42, 42]


def test_a_local_atomic_brings_no_news_of_stores_past_the_next_barrier():
    source = """kernel void k(global int *x, local int *count) {
        int i = get_global_id(0), sum = 0;
        while (atomic_inc(count) < 99) sum += x[i + sum];
        barrier(CLK_GLOBAL_MEM_FENCE);
        x[i] = sum;
    }"""
    (kernel,) = binary.load(build(source)).kernels
    assert "tmu" in disassemble(kernel.code.instructions) and kernel.hints


WORK = f"x[2] += 1; {FENCE}"
LOCKS = {
    "compare and swap": f"while (atomic_cmpxchg(x, 0, 1)) {{}} {WORK} atomic_xchg(x, 0);",
    "exchange": f"while (atomic_xchg(x, 1)) {{}} {WORK} atomic_xchg(x, 0);",
    "ticket": f"int t = atomic_inc(x + 1); while (*(volatile global int *)x != t) {{}} {WORK}"
    " atomic_inc(x);",
    "fenced loads": f"int t = atomic_inc(x + 1); while (x[0] != t) {FENCE} {WORK} x[0] = t + 1;",
    "goto": f"again: if (atomic_or(x, 1)) goto again; {WORK} atomic_and(x, 0);",
}


@pytest.mark.parametrize(
    ("items", "group"), [(32, 8), (5, 1), (21, 3), ((16, 16), (8, 8)), (96, 24)], ids=str
)
@pytest.mark.parametrize("lock", LOCKS)
def test_a_lock_between_groups(lock, items, group):
    source = f"""kernel void k(global int *x) {{
        if (get_local_id(0) == get_group_id(0) * 23 % get_local_size(0) && !get_local_id(1)) {{
            {LOCKS[lock]}
        }}
    }}"""
    (x,) = run(source, [np.zeros(3, np.int32)], items, group, "fast", timeout=20)
    assert x[2] == np.prod(items) // np.prod(group)


@pytest.mark.parametrize("engine", ["fast", "checked"])
def test_a_work_item_may_wait_for_one_in_a_later_batch_of_its_group(engine):
    source = """kernel void k(volatile global int *x) {
        int i = get_local_id(0), tries = 0;
        if (i == 40) x[0] = 7;
        if (i == 0) { while (!x[0]) tries += i + 1; x[1] = x[0] + (tries < 0); }
    }"""
    assert run(source, [np.zeros(2, np.int32)], 64, 64, engine, timeout=20)[0].tolist() == [7, 7]


def test_a_loop_of_atomics_that_waits_for_nothing_still_fills_the_lanes():
    source = """kernel void k(global int *x, global int *bins, int n) {
        for (int i = get_global_id(0); i < n; i += get_global_size(0)) x[i] = atomic_inc(bins);
    }"""
    assert not binary.load(build(source)).kernels[0].cooperative


CHAINED_SCAN = """kernel void k(volatile global uint *total, global uint *spare) {
    local uint relay;
    uint group = get_group_id(0), first = !get_local_id(0), before;
    do {
        if (first) RELAY = POLL;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        before = RELAY;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    } while (!before);
    if (first) atomic_xchg(&total[group + 1], before + 1);
}"""
TOTALS = np.uint32([1] + [0] * 128)


@pytest.mark.parametrize("relay", ["relay", "spare[group]"])
@pytest.mark.parametrize(
    "poll", ["atomic_or(&total[group], 0)", "atomic_add(&total[group], 0)", "total[group]"]
)
def test_one_work_item_may_poll_for_its_whole_group(relay, poll):
    source = CHAINED_SCAN.replace("RELAY", relay).replace("POLL", poll)
    totals, _ = run(source, [TOTALS, TOTALS * 0], 128 * 64, 64, "fast", timeout=20)
    assert totals.tolist() == list(range(1, 130))


async def test_a_stored_version_may_wait_too(tmp_path):
    source, output = tmp_path / "scan.cl", tmp_path / "scan.bin"
    source.write_text(CHAINED_SCAN.replace("RELAY", "relay").replace("POLL", "total[group]"))
    assert not main(["compile", str(source), "-o", str(output), "--specialise", "local=8"])
    async with vc4rt.open_context("qpu_sim") as ctx:
        kernel = (await ctx.load(output.read_bytes())).kernel("k")
        _, (totals, _) = await launch(ctx, kernel, [TOTALS, TOTALS * 0], 128 * 8, 8, timeout=20)
    assert totals.tolist() == list(range(1, 130))


def test_a_group_that_draws_jobs_from_a_counter_can_still_be_specialised():
    source = CHAINED_SCAN.replace("RELAY", "relay").replace("POLL", "atomic_inc(total) > 99")
    assert binary.load(build(source)).kernels[0].hints
