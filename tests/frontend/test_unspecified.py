"""A value that the language leaves open spoils nothing but itself."""

import pytest

from tests.frontend.producers import produce
from tests.frontend.rig import kernel, run

HELPERS = """
    constant int table[4] = {1, 2, 3, 4};
    typedef struct { int set, unset[5]; } Record;
    int no_return(int a) { if (a > 100) return 1; }
    int dead_end(int a) { if (a < 100) __builtin_unreachable(); return a; }
    void maybe_set(int *p, int a) { if (a > 100) *p = 1; }
    int quotient(int a, int b) { return a / b; }
    __attribute__((nonnull)) int is_set(global int *p) { return p != 0; }
"""
# Each gives `u` a value that is open. `x[3]` is 0, but the compiler cannot know.
SOURCES = {
    "unset": "int u;",
    "unset on one path": "int u; if (x[3]) u = 1;",
    "unset in a callee": "int u; maybe_set(&u, 3);",
    "unset component": "int4 v; v.x = 1; int u = v.z;",
    "unset element": "int a[4]; for (int i = 0; i < 3; i++) a[i] = i; int u = 0; "
    "for (int i = 0; i < 4; i++) u += a[i];",
    "unset field": "Record r, s; r.set = 1; s = r; int u = s.unset[2];",
    "unset and copied out": "Record r; maybe_set(&r.set, 3); *(global Record *)(x + 4) = r; "
    "int u = x[6];",
    "unset local": "local int t[4]; int u = t[1];",
    "unset bool": "bool b; int u = b;",
    "out of scope": "int *p; { int a[2] = {1, 2}; p = a; } int u = p[1];",
    "padding": "int3 v = x[3]; int u = as_int4(v).w;",
    "past an array": "int a[4] = {1, 2, 3, 4}, i = 4; int u = a[i];",
    "past a table": "int i = 4; int u = table[i];",
    "past a vector": "int4 v = x[3]; int i = 9, u = v[i];",
    "division by zero": "int z = 0, u = 7 / z;",
    "literal division by zero": "int u = 7 / 0;",
    "division in a callee": "int u = quotient(INT_MIN, -1) + quotient(1, 0);",
    "division by an unset variable": "int d, u = 7 % d;",
    "overflowing remainder": "long a = LONG_MIN, b = -1; int u = a % b;",
    "overflowing vector division": "char4 a = -128, b = -1; int u = (a / b).y;",
    "overflowing sum": "int a = INT_MAX - (x[3] & 1), u = a + 2;",
    "overflowing loop": "int u = 0; for (int i = 0; i < 4; i++) u ^= (i + 1) * 0x40000000;",
    "overflowing abs": "int a = INT_MIN, u = __builtin_abs(a) + -a;",
    "zeros of zero": "int z = 0, u = __builtin_clz(z) + __builtin_ctz(z);",
    "conversion": "float f = 1e20f; int u = (int)f + convert_uchar(-f);",
    "literal conversion": "int u = INFINITY;",
    "no return": "int u = no_return(3);",
    "dead end": "int u = dead_end(3);",
    "false assumption": "int u = 0; __builtin_assume(u);",
    "null for nonnull": "int u = is_set(0);",
    "pointer far outside": "int u = x + 0x7fffffff > x;",
    "endless loop not entered": "int u = x[3]; while (u) {}",
}
RELAXED = {
    "infinity": "float f = as_float(0x7f800000); int u = f + 1 > 0;",
    "nan": "float f = as_float(0x7fc00000); int u = fabs(f) * 2 < 1;",
}
USES = {
    "branch": "if (u > 0) x[1] = 1; else x[1] = 1 + x[3];",
    "switch": "switch (u) { case 1: x[1] = 1; break; case 2: x[1] = 1 + x[3]; break; "
    "default: x[1] = 1 - x[3]; }",
    "divisor": "x[1] = 1 + x[3] * (5 / u);",
    "index": "x[10 + (u & 1)] = 0; x[1] = 1;",
    "masked away": "x[1] = (u | 1) & 1;",
}


def check(source, options="", form=None):
    """One kernel has all the uses, each after a store that must stay and before another."""
    steps = (f"{{ x[0]++; {source} {use} x[2] += x[1]; x[1] = 0; }}" for use in USES.values())
    text = kernel(" ".join(steps).replace("local int t[4];", ""), HELPERS)
    text = text.replace("int id =", "local int t[4]; int id =")
    program = produce(form, text, "-O0", "-w") if form else text
    assert run(program, [0] * 12, f"-w {options}")[:3] == [len(USES), 0, len(USES)]


@pytest.mark.parametrize("name", SOURCES)
def test_in_opencl_c(name):
    check(SOURCES[name])


@pytest.mark.parametrize("name", RELAXED)
def test_under_relaxed_math(name):
    check(RELAXED[name], "-cl-fast-relaxed-math")


@pytest.mark.parametrize("form", ["bitcode15", "spirv15"])
@pytest.mark.parametrize("name", ["unset in a callee", "no return", "division in a callee"])
def test_from_another_compiler(name, form, require):
    require("clang-15")
    require("llvm-spirv-15")
    check(SOURCES[name], form=form)


@pytest.mark.parametrize(
    "definition",
    [
        "%u = shl i32 1, 40",
        "%u = ashr exact i32 3, 1",
        "%u = or disjoint i32 1, 1",
        "%u = zext nneg i8 -1 to i32",
        "%u = trunc nuw i64 -1 to i32",
        "%u = add i32 poison, 1",
        "%u = call noundef i32 @same(i32 noundef undef)",
        "%u = call range(i32 5, 6) i32 @same(i32 0)",
        "%u = call fastcc i32 @_Z13get_global_idj(i32 0)",
        "store i32 0, ptr addrspace(1) %y\n"
        "%u = load i32, ptr addrspace(1) %y, !range !{i32 5, i32 6}",
    ],
)
def test_in_llvm_ir(definition):
    text = f"""define i32 @same(i32 %a) {{ ret i32 %a }}
        declare spir_func i32 @_Z13get_global_idj(i32)
        define spir_kernel void @k(ptr addrspace(1) %x) {{
          %y = getelementptr i32, ptr addrspace(1) %x, i32 1
          store i32 5, ptr addrspace(1) %x
          {definition}
          %c = icmp sgt i32 %u, 0
          br i1 %c, label %yes, label %no
        yes: store volatile i32 1, ptr addrspace(1) %y
          ret void
        no: atomicrmw xchg ptr addrspace(1) %y, i32 1 monotonic
          ret void
        }}"""
    assert run(text, [0, 0]) == [5, 1]


@pytest.mark.parametrize("index", ["9", "x[0] + 9"])
def test_an_insertion_past_a_vector_leaves_its_elements(index):
    body = f"int4 v = (int4)(1, 2, 3, 4); int i = {index}; v[i] = 7; vstore4(v, 0, x);"
    assert run(kernel(body), [0] * 4) == [1, 2, 3, 4]


def test_one_bad_quotient_leaves_the_others():
    body = """int4 a = (int4)(8, INT_MIN, 9, 6), b = (int4)(2, -1, 0, -1);
        vstore2((a / b).xw, 0, x); vstore2(((int4)(8) / (int4)(2, 0, 0, 4)).xw, 1, x);"""
    assert run(kernel(body), [0] * 4, "-w") == [4, -6, 4, 2]


def test_signed_arithmetic_wraps():
    body = "int n = 0; for (int i = x[0]; i > 0; i += i) n++; x[1] = n; x[2] = x[2] + 1 > x[2];"
    assert run(kernel(body), [1, 0, 2**31 - 1]) == [1, 31, 0]
