"""A stray or misaligned address fails the launch, or gives the right bytes, on both engines."""

import numpy as np
import pytest
from vc4rt_qpu_sim import QpuSimulator

import vc4rt
import vc4rt.sync

pytestmark = pytest.mark.parametrize("engine", ["fast", "checked"])


@pytest.fixture
def ctx(engine):
    with vc4rt.sync.open_context(QpuSimulator(engine, memory=1 << 20)) as context:
        yield context


def build(ctx, body, **options):
    head = "kernel void k(global int *a, global int *b, int at, local int *t)"
    return ctx.build(f"{head} {{\n{body}\n}}", **options).kernel("k")


STRAYS = {
    "store": "a[at] = 7;",
    "store for each lane": "a[at + get_global_id(0)] = 7;",
    "vector store": "vstore4((int4)7, 0, a + at + get_global_id(0));",
    "byte store": "((global char *)a)[4 * at] = 7;",
    "shared routine": "a[get_global_id(0)] = 0; barrier(0); b[get_global_id(0)] = 0; barrier(0);"
    " a[at + get_global_id(0)] = 7;",
    "atomic": "atomic_inc(a + at);",
    "gather": "b[0] = a[at];",
    "coherent load": "b[0] = ((volatile global int *)a)[at];",
}


@pytest.mark.parametrize("stray", STRAYS)
def test_no_stray_access_reaches_another_buffer_or_the_uniforms(ctx, stray):
    kernel = build(ctx, STRAYS[stray] + " b[15] = 0;")
    a, b = (ctx.create_buffer(np.zeros(16, np.int32)) for _ in range(2))
    for at in (*range(16, 1024, 16), *range(-16, -256, -16)):
        with pytest.raises(vc4rt.Error, match=f"line 2: .*byte {4 * at:,} of the nearest .* a,"):
            ctx.create_queue().run(kernel, (a, b, at, vc4rt.Local(4)), 1)
    assert not ctx.create_queue().read(b).any()


@pytest.mark.parametrize("body", ["a[at] = 7; b[0] = 0;", "b[0] = a[at];"])
def test_a_neighbouring_sub_buffer_is_named(ctx, body):
    whole = ctx.create_buffer(np.zeros(64, np.int32))
    a, b = whole.create_sub_buffer(0, 128), whole.create_sub_buffer(128, 128)
    with pytest.raises(vc4rt.Error, match="It lies in b, which this access is not meant for"):
        ctx.create_queue().run(build(ctx, body), (a, b, 33, vc4rt.Local(4)), 1)


@pytest.mark.parametrize(
    "body", ["((local char *)t)[4 * at] = 7;", "int p[99]; p[a[2]] = 1; p[at] = 7; a[1] = p[a[0]];"]
)
def test_local_and_private_stores_never_reach_a_buffer(ctx, body):
    a, b = (ctx.create_buffer(np.zeros(1024, np.int32)) for _ in range(2))
    kernel = build(ctx, body + " b[0] = 0;")
    for at in range(-16, -6000, -100) if "local" in body else range(-4, -400, -7):
        with pytest.raises(vc4rt.Error, match="outside the launch's writable buffers"):
            ctx.create_queue().run(kernel, (a, b, at, vc4rt.Local(4)), 1)


def test_a_pointer_that_is_chosen_at_run_time_may_reach_either(ctx):
    kernel = build(ctx, "int i = get_global_id(0); (i & at ? a : b)[i] = (i & at ? b : a)[15] + i;")
    a, b = (ctx.create_buffer(np.zeros(16, np.int32)) for _ in range(2))
    (queue := ctx.create_queue()).run(kernel, (a, b, 1, vc4rt.Local(4)), 4)
    assert (queue.read(a) + queue.read(b))[:4].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("type_", "good", "bad"),
    [("int", 4, 1), ("float", 8, 2), ("long", 4, 3), ("int4", 4, 6), ("short", 2, 3)],
)
def test_a_misaligned_gather_fails(ctx, type_, good, bad):
    body = f"*(global {type_} *)b = *(global {type_} *)((global char *)a + at);"
    kernel, data = build(ctx, body), np.arange(64, dtype=np.uint8)
    a, b, queue = ctx.create_buffer(data), ctx.create_buffer(data * 0), ctx.create_queue()
    queue.run(kernel, (a, b, good, vc4rt.Local(4)), 1)
    assert queue.read(b)[:2].tolist() == [good, good + 1]
    with pytest.raises(vc4rt.Error, match=f"line 2: TMU load .* not aligned .* byte {bad} of"):
        queue.run(kernel, (a, b, bad, vc4rt.Local(4)), 1)


@pytest.mark.parametrize(
    "body",
    [
        "*b = *(volatile global int *)((global char *)a + at);",
        "t[0] = a[0]; t[1] = a[1]; barrier(1); *b = *(local int *)((local char *)t + at);",
        "*(local int *)((local char *)t + at) = 0x04030201; barrier(1);"
        " *b = as_int(vload4(0, (local char *)t + 1));",
        "int p[2] = {a[0], a[1]}; *b = *(int *)((char *)p + at);",
        "int p[99]; for (int i = 0; i <= at; i++) p[i] = a[i]; *b = *(int *)((char *)p + at);",
    ],
)
def test_other_misaligned_accesses_get_their_own_bytes(ctx, body):
    a, b = ctx.create_buffer(np.arange(64, dtype=np.uint8)), ctx.create_buffer(np.int32([0]))
    (queue := ctx.create_queue()).run(build(ctx, body), (a, b, 1, vc4rt.Local(8)), 1)
    assert queue.read(b).tolist() == [0x04030201]


def test_a_fault_in_a_shared_routine_names_its_call_in_a_header(ctx):
    header = "\n\nvoid put(global int *x) { x[get_global_id(0) + 1] = 1; }"
    source = """#include "put.h"
    kernel void k(global int *a, global int *b, global int *c) {
        a[get_global_id(0)] = 1; b[get_global_id(0)] = 2;
        put(c);
    }"""
    kernel = ctx.build(source, headers={"put.h": header}).kernel("k")
    with pytest.raises(vc4rt.Error, match=r"put\.h:3, called from line 4: DMA store"):
        ctx.create_queue().run(kernel, [ctx.create_buffer(4) for _ in range(3)], 1)
