"""Atomics under contention, and the fences that go with them."""

import numpy as np
import pytest

from tests.builtins.device import TYPES, integers, run

# The arguments after the pointer, and the new value given the old one and the work-item's x.
OPERATIONS = {
    "add": (", x", lambda old, x: old + x),
    "sub": (", x", lambda old, x: old - x),
    "inc": ("", lambda old, x: old + 1),
    "dec": ("", lambda old, x: old - 1),
    "xchg": (", x", lambda old, x: x),
    "cmpxchg": (", x & 1, x & 3", lambda old, x: x & 3 if old == x & 1 else old),
    "min": (", x", min),
    "max": (", x", max),
    "and": (", x", lambda old, x: old & x),
    "or": (", x", lambda old, x: old | x),
    "xor": (", x", lambda old, x: old ^ x),
}
CELLS = 3


def is_one_at_a_time(start, steps, end):
    """Whether the (old, new) steps can be put in one chain from `start` to `end`."""
    if sorted([start, *(new for _, new in steps)]) != sorted([end, *(old for old, _ in steps)]):
        return False
    reached = {start}
    while more := {new for old, new in steps if old in reached} - reached:
        reached |= more
    return all(old in reached for old, _ in steps)


@pytest.mark.parametrize(
    ("prefix", "dtype", "space", "engine", "items"),
    [
        ("atomic", np.int32, "global", "fast", 300),
        ("atomic", np.uint32, "local", "fast", 250),
        ("atom", np.uint32, "global", "checked", 40),
        ("atom", np.int32, "local", "checked", 20),
    ],
)
def test_atomics_take_effect_one_at_a_time(prefix, dtype, space, engine, items):
    name, size = TYPES[np.dtype(dtype)], CELLS * len(OPERATIONS)
    calls = "".join(
        f"seen[{k * items} + i] = {prefix}_{operation}(cell + {k * CELLS} + i % {CELLS}{rest});"
        for k, (operation, (rest, _)) in enumerate(OPERATIONS.items())
    )
    if space == "local":
        calls = f"""
            local {name} cell[{size}];
            for (uint k = i; k < {size}; k += {items}) cell[k] = ends[k];
            barrier(CLK_LOCAL_MEM_FENCE);
            {calls}
            barrier(CLK_LOCAL_MEM_FENCE);
            for (uint k = i; k < {size}; k += {items}) ends[k] = cell[k];"""
    else:
        calls = f"volatile global {name} *cell = ends; {calls}"
    source = f"""kernel void test(global {name} *in, global {name} *ends, global {name} *seen) {{
        uint i = get_global_id(0);
        {name} x = in[i];
        {calls}
    }}"""
    values, starts = integers(dtype, items), np.ones((len(OPERATIONS), CELLS), dtype)
    group = items if space == "local" else None
    blank = np.zeros((len(OPERATIONS), items), dtype)
    _, ends, seen = run(source, values, starts, blank, items=items, group=group, engine=engine)
    for (operation, (_, update)), last, olds in zip(OPERATIONS.items(), ends, seen, strict=True):
        for cell in range(CELLS):
            pairs = zip(olds[cell::CELLS].tolist(), values[cell::CELLS].tolist(), strict=True)
            steps = [(old % 2**32, update(old, x) % 2**32) for old, x in pairs]
            assert is_one_at_a_time(1, steps, int(last[cell]) % 2**32), operation


def test_floats_are_exchanged_and_summed_in_a_retry_loop():
    source = """kernel void test(volatile global float *cells, global float *seen) {
        float x = get_global_id(0) + 1;
        seen[get_global_id(0)] = atomic_xchg(cells, x);
        for (bool done = false; !done;) {
            float old = cells[1];
            uint found = atomic_cmpxchg((global uint *)cells + 1, as_uint(old), as_uint(old + x));
            done = found == as_uint(old);
        }
    }"""
    cells, seen = run(source, np.zeros(2, np.float32), np.zeros(200, np.float32), items=200)
    assert sorted([cells[0], *seen]) == list(range(201))
    assert cells[1] == sum(range(201))


def test_a_fence_puts_data_before_the_count_that_announces_it():
    source = """kernel void test(volatile global uint *parts, volatile global uint *totals) {
        parts[get_global_id(0)] = get_global_id(0);
        write_mem_fence(CLK_GLOBAL_MEM_FENCE);
        if (atomic_inc(totals) < get_global_size(0) - 1) return;
        read_mem_fence(CLK_GLOBAL_MEM_FENCE);
        for (uint i = 0; i < get_global_size(0); i++) totals[1] += parts[i];
        mem_fence(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
    }"""
    parts, totals = np.zeros(70, np.uint32), np.zeros(2, np.uint32)
    assert run(source, parts, totals, items=70, engine="checked")[1].tolist() == [70, 69 * 35]
