"""Work-items that share a vector, or a lock."""

import pytest

from tests.frontend.producers import produce
from tests.frontend.rig import kernel, run

# What each of two work-items does to `p`, and what the words then are. They start at 10.
PARTS = {
    "halves": ("int4", "p->lo = (int2)(1, 2)", "p->hi = (int2)(3, 4)", [1, 2, 3, 4]),
    "even and odd": ("int4", "p->even = 1", "p->odd += 2", [1, 12, 1, 12]),
    "reversed": ("int4", "p->wx = (int2)(4, 1)", "p->y = 2", [1, 2, 10, 4]),
    "nested": ("int8", "p->lo.lo.yx = (int2)(2, 1)", "p->lo.hi++", [1, 2, 11, 11]),
    "three": ("int3", "p->xz = 1", "p->y = 2", [1, 2, 1, 10]),
    "three of four": ("int4", "p->xyz = 1", "p->w = 2", [1, 1, 1, 2]),
    "indexed": ("int4", "(*p)[id] = 1", "(*p)[id] = 2", [1, 2, 10, 10]),
    "indexed three": ("int3", "(*p)[id] = 1", "(*p)[id + 1] = 2", [1, 10, 2, 10]),
    "bytes": ("uchar4", "p->xw = 1", "p->yz = 2", [0x01020201, 10, 10, 10]),
    "longs": ("long2", "p->s0 = 1", "p->s1 = -1", [1, 0, -1, -1]),
}


def sharing(name, space):
    type_, first, second, _ = PARTS[name]
    both = f"if (id) {second}; else {first};"
    if space != "local":
        return kernel(f"{space} {type_} *p = ({space} {type_} *)x; {both}")
    wait = "barrier(CLK_LOCAL_MEM_FENCE);"
    return kernel(
        f"local int8 t; local {type_} *p = (local {type_} *)&t; t = 10; {wait} {both} {wait}"
        "if (id) vstore4(t.lo, 0, x);"
    )


@pytest.mark.parametrize("space", ["global", "volatile global", "local"])
@pytest.mark.parametrize("name", PARTS)
def test_a_store_to_components_leaves_the_others(name, space):
    assert run(sharing(name, space), [10] * 8, items=2, group=2)[:4] == PARTS[name][-1]


@pytest.mark.parametrize("form", ["bitcode15", "spirv15", "spirv"])
@pytest.mark.parametrize("name", ["even and odd", "three"])
def test_components_from_another_compiler(name, form, require):
    program = produce(form, sharing(name, "global"), "-O0", require=require)
    assert run(program, [10] * 8, items=2, group=2)[:4] == PARTS[name][-1]


def test_a_whole_store_still_writes_what_it_read():
    body = "global int4 *p = (global int4 *)x; int4 v = *p; x[3] = 9; v.lo = 1; *p = v;"
    assert run(kernel(body), [5] * 4) == [1, 1, 5, 5]


COUNT = "x[1] += 1; mem_fence(CLK_GLOBAL_MEM_FENCE);"
LOCKS = {
    "flag": f"for (int done = 0; !done;) if (!atomic_cmpxchg(x, 0, 1)) {{ {COUNT} "
    "atomic_xchg(x, 0); done = 1; }",
    "break": f"while (true) if (!atomic_xchg(x, 1)) {{ {COUNT} atomic_xchg(x, 0); break; }}",
    "plain": f"while (atomic_cmpxchg(x, 0, id + 1)) {{}} {COUNT} *(volatile global int *)x = 0;",
    "test first": "do while (*(volatile global int *)x) {} while (atomic_or(x, 1));"
    f"{COUNT} atomic_and(x, 0);",
    "ticket": f"int mine = atomic_inc(x); while (atomic_add(x + 2, 0) != mine) {{}} {COUNT}"
    "atomic_inc(x + 2);",
    "two locks": "while (atomic_xchg(x, 1)) {} while (atomic_xchg(x + 2, 1)) {}"
    f"{COUNT} atomic_xchg(x + 2, 0); atomic_xchg(x, 0);",
    "two releases": f"while (atomic_xchg(x, 1)) {{}} {COUNT}"
    "if (id & 1) { atomic_xchg(x, 0); return; }"
    "for (int i = 0; i < id; i++) x[3]++; atomic_dec(x);",
    "in a loop": "for (int i = 0; i <= id % 3; i++) { while (atomic_xchg(x, 1)) {}"
    f"if (i == 0) {{ {COUNT} }} atomic_xchg(x, 0); }}",
    "between barriers": "local int lock; lock = 0; for (int i = 0; i < 2 + x[3]; i++) {"
    "barrier(CLK_LOCAL_MEM_FENCE); if (id % 2 == i) { while (atomic_xchg(&lock, 1)) {}"
    f"{COUNT} atomic_xchg(&lock, 0); }} }}",
}


@pytest.mark.parametrize("name", LOCKS)
def test_a_lock_ends(name):
    assert run(kernel(LOCKS[name]), [0] * 4, items=20, group=20)[1] == 20


def test_a_lock_that_another_compiler_has_optimised_ends():
    program = produce("bitcode", kernel(LOCKS["flag"]), "-O2")
    assert run(program, [0] * 4, items=5, group=5, engine="checked")[1] == 5
