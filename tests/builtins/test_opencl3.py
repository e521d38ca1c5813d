"""The built-in functions that OpenCL C 3.0 adds."""

import itertools

import numpy as np
import pytest

import vc4rt.sync
from tests.frontend.rig import kernel, run
from vc4rt.compiler.frontend import source_to_ir

CL3 = "-cl-std=CL3.0 -Werror"
RELAXED = "#define R memory_order_relaxed\n#define RS R, memory_scope_work_group"


def test_every_required_atomic_links():
    blocks = []
    types = ["int", "uint", "float", "intptr_t", "uintptr_t", "size_t", "ptrdiff_t"]
    for space, type_ in itertools.product(["global", "local"], types):
        calls = ["atomic_init(p, v)", "atomic_load_explicit(p, RS)"]
        calls += [f"atomic_{name}_explicit(p, v, RS)" for name in ("store", "exchange")]
        for kind, at in itertools.product(["weak", "strong"], ["private", "global", "local"]):
            calls += [f"atomic_compare_exchange_{kind}_explicit(p, ({at} {type_} *)4, v, R, RS)"]
        for name in ("add", "sub", "or", "xor", "and", "min", "max") * (type_ != "float"):
            calls += [f"atomic_fetch_{name}_explicit(p, v, RS)"]
        calls += ["atomic_fetch_add_explicit(p, (ptrdiff_t)1, RS)"] * (type_ == "uintptr_t")
        declared = f"{space} atomic_{type_} *p = 0; {type_} v = 1;"
        blocks.append(f"{{ {declared} {'; '.join(calls)}; }}")
    assert "atomic_cmpxchg" in source_to_ir(kernel("".join(blocks), RELAXED), CL3)


@pytest.mark.parametrize("engine", ["fast", "checked"])
def test_atomics_fences_and_barriers(engine):
    body = """
        local atomic_uint most; local atomic_flag busy;
        global atomic_int *a = (global atomic_int *)x;
        global atomic_float *f = (global atomic_float *)x + 1;
        if (id == 0) { atomic_init(&most, 0); atomic_flag_clear_explicit(&busy, RS); }
        work_group_barrier(CLK_LOCAL_MEM_FENCE);
        atomic_fetch_sub_explicit(a, id, RS);
        atomic_fetch_max_explicit(&most, id - 1, RS);
        float seen = atomic_load_explicit(f, RS);
        while (!atomic_compare_exchange_weak_explicit(f, &seen, seen + 0.5f, R, RS)) {}
        while (atomic_flag_test_and_set_explicit(&busy, RS)) {}
        x[3]++;
        atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_release, memory_scope_work_group);
        atomic_flag_clear_explicit(&busy, RS);
        work_group_barrier(CLK_LOCAL_MEM_FENCE, memory_scope_work_group);
        if (id == 0) atomic_store_explicit(a + 2, atomic_exchange_explicit(&most, 0, RS), RS);"""
    result = run(kernel(body, RELAXED), [0] * 4, CL3, items=18, group=18, engine=engine)
    assert result == [-153, np.float32(9).view(np.int32), -1, 18]


def test_trailing_zeros():
    body = """int n = x[0]; x[1] = ctz(n); x[2] = ctz((char)n); x[3] = ctz((long2)n << 30).y;
        x[4] = ctz((ushort3)n).z; x[5] = ctz(0UL * n);"""
    assert run(kernel(body), [768] + [0] * 5, CL3) == [768, 8, 8, 38, 8, 64]


def test_linear_ids():
    source = """kernel void k(global int *x) {
        x[get_global_linear_id()] = 10 * get_local_linear_id() + get_enqueued_local_size(1);
    }"""
    with vc4rt.sync.open_context("qpu_sim") as ctx:
        x, queue = ctx.create_buffer(np.zeros((2, 6, 4), np.int32)), ctx.create_queue()
        queue.run(
            ctx.build(source, CL3).kernel("k"), (x,), (4, 6, 2), (2, 3, 2), global_offset=(5, 6, 7)
        )
        expected = np.tile(10 * np.arange(12).reshape(2, 3, 2) + 3, (1, 2, 2))
        np.testing.assert_array_equal(queue.read(x), expected)
