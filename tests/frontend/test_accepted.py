"""Programs that other OpenCL compilers take."""

import random

import numpy as np
import pytest

import vc4rt.sync
from tests.builtins.device import run as run_test
from tests.frontend.producers import produce
from tests.frontend.rig import kernel, run
from vc4rt.compiler.frontend import source_to_ir
from vc4rt.errors import BuildError


@pytest.mark.parametrize("word", ["format", "printf", "T", "X", "overloadable", "M_PI", "size_t"])
def test_a_macro_may_have_a_name_that_the_prelude_uses(word):
    assert run(kernel(f"*x = min({word}, 9);"), [0], f"-Werror -D {word}=5") == [5]


def test_macros_apply_in_order_and_leave_the_lines_alone():
    options = r"-DA -UA -D B=1 -D B=2 -DF(a,...)=a+__VA_ARGS__ -DC='7' -DS=\"a\tb\" -DE=\\"
    body = "\n#ifdef A\n#error\n#endif\nx[0] = F(B, C); x[1] = S[1]; x[2] = __LINE__;"
    assert run(kernel(body), [0] * 3, options) == [57, 9, 6]


def test_warning_options_reach_clang():
    source = kernel("int unused; *x = 1;")
    assert source_to_ir(source, "-Wall -Wextra -Wno-such-warning -Wformat=2")
    with pytest.raises(BuildError, match="unused variable 'id'"):
        source_to_ir(source, "-Werror=unused-variable")


def test_embedded_headers_may_lie_in_parent_folders():
    headers = {
        "../../a.h": '#include "b/../c.h"\n#warning here',
        "../../b/../c.h": "#define C 3",
        "./d.h": "#define D 4",
    }
    source = kernel("*x = C * D;", '#include "../../a.h"\n#include "d.h"')
    assert run(source, [0], headers=headers) == [12]
    with pytest.raises(BuildError, match=r"^\.\./\.\./a\.h:2:2: error: here"):
        run(source, [0], "-Werror", headers=headers)


def test_each_of_several_joined_files_may_have_a_byte_order_mark():
    files = ["#define A 1\n", "#define B 2\n", kernel('*x = A + B + sizeof("\ufeff");').strip()]
    assert run("".join(f"\ufeff{file}" for file in files), [0], "-Werror") == [7]


@pytest.mark.parametrize(
    "words",
    ["inline __attribute__((noinline))", "inline __attribute__((optnone, overloadable))", "inline"],
)
def test_an_inline_definition_is_enough(words):
    helper = f"constant int one = 1; {words} int f(int a) {{ return a * a * one; }}"
    assert run(kernel("*x = f(*x);", helper), [3], "-cl-opt-disable") == [9]
    shared = f"{words} int f(int a) {{ return a + 1; }}\n"
    with vc4rt.sync.open_context("qpu_sim") as ctx:
        first = ctx.compile(shared + "int g(int a) { return f(a); }")
        second = ctx.compile(kernel("*x = f(g(*x));", shared + "int g(int);"))
        x, queue = ctx.create_buffer(np.int32([3])), ctx.create_queue()
        queue.run(ctx.link([first, second]).kernel("k"), (x,), 1)
        assert queue.read(x).tolist() == [5]


@pytest.mark.parametrize("words", ["inline", "extern inline", "inline __attribute__((noinline))"])
@pytest.mark.parametrize("call", ["", "k(x);"])
def test_an_inline_kernel_is_a_kernel(words, call):
    source = f"""{words} kernel void k(global int *x) {{ local int n; n = *x; *x = n + 2; }}
        kernel void other(global int *x) {{ {call} *x *= 10; }}"""
    with vc4rt.sync.open_context("qpu_sim") as ctx:
        for program in ctx.build(source), ctx.link([ctx.compile(source)]):
            x, queue = ctx.create_buffer(np.int32([3])), ctx.create_queue()
            for name in "k", "other":
                queue.run(program.kernel(name), (x,), 1)
            assert queue.read(x).tolist() == [70 if call else 50]


DOUBLES = """typedef double real;
    typedef struct { int n; double d; } Pair;
    constant double table[] = {1, 2};
    double4 unused(float4 a, long b) { return convert_double4(a) * as_double(b) * DBL_EPSILON; }
    real root(real a) { return max(sqrt(a), table[0]) + dot((double2)a, vload2(0, table)); }
    #ifdef cl_khr_fp64
    #error
    #endif"""


@pytest.mark.parametrize("options", ["", "-cl-std=CL3.0"])
def test_a_double_that_no_kernel_reaches_does_no_harm(options, capfd):
    body = 'x[0] = ((global Pair *)x)[1].n + sizeof(real); printf("%g\\n", x[4] * 0.5);'
    assert run(kernel(body, DOUBLES), [0, 0, 0, 0, 3], options)[0] == 11
    assert capfd.readouterr().out == "1.5\n"


def test_an_unreached_double_may_meet_a_literal():
    assert run(kernel("*x = 1;", "double f(double a) { return fma(a, a, 2.0); }"), [0]) == [1]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (kernel("*x = root(*x);", DOUBLES), r"cl:\d+:\d+: error: 'double' is not"),
        ("kernel void k(global double2 *unused) {}", r"cl:1: error: 'double' is not"),
        (kernel("oops;", DOUBLES), r"cl:9:\d+: error: .*'oops'"),
    ],
)
def test_beside_doubles_the_real_fault_is_named(source, words):
    with pytest.raises(BuildError, match=words):
        source_to_ir(source)


def test_long_long_has_128_bits_and_all_its_arithmetic(capfd):
    source = """kernel void test(global unsigned long long *x) {
        x += 8 * get_global_id(0);
        unsigned long long a = x[0], b = x[1];
        x[2] = a / b, x[3] = a % b, x[4] = (long long)a / (long long)b;
        x[5] = (unsigned long long)(float)a;
        x[6] = (ulong)a * 48271ULL % 2147483647ULL;
        x[7] = (long long)(float)(long long)a;
    }"""
    chance = random.Random(0)

    def number():
        bits = chance.choice([128, chance.randint(1, 128)])
        return chance.choice([chance.getrandbits(bits) or 1, 2**bits - 1, 2 ** (bits - 1)])

    def row(a, b):
        p, q = (n - (n >> 127 << 128) for n in (a, b))
        cut = [n >> max(n.bit_length() - 24, 0) << max(n.bit_length() - 24, 0) for n in (a, abs(p))]
        quotient = abs(p) // abs(q) * (1 if (p < 0) == (q < 0) else -1)
        lcg = a % 2**64 * 48271 % 2147483647
        return [a, b, a // b, a % b, quotient, cut[0], lcg, cut[1] if p >= 0 else -cut[1]]

    rows = [row(number(), number()) for _ in range(2000)]
    expected = np.uint64([[(n >> at) % 2**64 for n in each for at in (0, 64)] for each in rows])
    given = expected * np.uint64(np.arange(16) < 4)
    np.testing.assert_array_equal(run_test(source, given, items=len(rows))[0], expected)
    run(kernel('printf("%llu %lld %d\\n", *x * 5ULL << 32, -2LL, 7);'), [1])
    assert capfd.readouterr().out == f"{5 << 32} -2 7\n"


UNARY = """sqrt sin cos tan asin acos atan sinh cosh tanh exp exp2 exp10 log log2 log10 floor ceil
    trunc round rint"""
INTRINSICS = {
    **{f"{name}f(a)": f"{name}(a)" for name in UNARY.split()},
    "nearbyintf(a)": "rint(a)",
    "roundevenf(a)": "rint(a)",
    "powf(a, b)": "pow(a, b)",
    "atan2f(a, b)": "atan2(a, b)",
    "fmodf(b, a)": "fmod(b, a)",
    "fmaf(a, b, b)": "fma(a, b, b)",
    "powif(a, 5)": "pown(a, 5)",
    "ldexpf(a, 5)": "ldexp(a, 5)",
    "lroundf(b)": "round(b)",
    "llrintf(b)": "rint(b)",
    "frexpf(b, &n) + n": "frexp(b, &n) + n",
    "modff(b, &f) - f": "modf(b, &f) - f",
    "elementwise_sqrt((float3)(a, b, 1)).y": "sqrt(b)",
}


def test_llvms_float_intrinsics_are_the_built_in_functions():
    steps = (
        f"x[{2 * i}] = __builtin_{theirs}; x[{2 * i + 1}] = {ours};"
        for i, (theirs, ours) in enumerate(INTRINSICS.items())
    )
    source = f"""kernel void test(global float *x) {{
        float a = x[0], b = x[1], f; int n; {" ".join(steps)} }}"""
    (x,) = run_test(source, np.float32([0.7, 6.5] * len(INTRINSICS)), items=1)
    assert dict(zip(INTRINSICS, x[::2], strict=True)) == dict(zip(INTRINSICS, x[1::2], strict=True))


CONVERSIONS = kernel(
    "int i = x[0]; char c = i; x[1] = convert_char_sat(i); x[2] = convert_int(c);"
    "x[3] = convert_long(i) >> 32;"
)


@pytest.mark.parametrize("form", ["bitcode", "bitcode15", "spirv15"])
def test_the_recommended_routes_keep_the_sign_of_a_conversion(form, require):
    program = produce(form, CONVERSIONS, "-O2", require=require)
    assert run(program, [-300, 0, 0, 0]) == [-300, -128, -44, -1]


def test_llvms_own_spirv_writer_earns_a_warning(require):
    with vc4rt.sync.open_context("qpu_sim") as ctx:
        assert "can lose the sign" in ctx.build(produce("spirv", CONVERSIONS)).log
        assert not ctx.build(produce("spirv", kernel("*x = 1;"))).log
        assert not ctx.build(produce("spirv15", CONVERSIONS, require=require)).log
