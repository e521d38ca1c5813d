"""OpenCL C to the IR that the back end gets."""

import re

import pytest

from vc4rt.compiler.frontend import source_to_ir
from vc4rt.compiler.llvm.parser import parse
from vc4rt.compiler.primitives import is_primitive
from vc4rt.errors import BuildError
from vc4rt.profiles import DEFAULT, VC4CL


def kernel(body, before=""):
    return f"{before}\nkernel void k(global float *x, int n, global half *h) {{\n{body}\n}}"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("x[0] = ;", "expected expression"),
        ("double d = x[0];", "'double'"),
        ("double4 d;", "'double4'"),
        ("half a = 1;", "half"),
        ("x[0] = h[0] + h[1];", "half"),
        ("_Float16 a = x[0]; x[1] = a * a;", "half|_Float16"),
        ("missing(n);", "undefined function 'missing'"),
        ("undeclared(n);", "'undeclared'"),
        ('__asm__("nop");', "inline assembly"),
    ],
)
def test_an_error_names_the_construct_and_its_line(body, words):
    with pytest.raises(BuildError) as caught:
        source_to_ir(kernel(body, "void missing(int);"))
    assert re.match(rf"program\.cl:3:\d+: error: .*(?:{words})", caught.value.message)


def test_recursion_names_the_chain():
    before = "int g(int);\nint f(int a) { return a ? g(a) : 0; }\nint g(int a) { return f(a - 1); }"
    with pytest.raises(
        BuildError, match=r"cl:[23]:\d+: error: recursion.*(f -> g -> f|g -> f -> g)"
    ):
        source_to_ir(kernel("x[0] = f(n);", before))


def test_what_older_compilers_only_warn_of_fails_only_with_werror():
    source = kernel("global int2 *pairs = x; pairs[0] = n;")
    assert "store <2 x i32>" in source_to_ir(source)
    with pytest.raises(BuildError, match="incompatible pointer"):
        source_to_ir(source, "-Werror")


def test_an_undefined_variable_is_named():
    with pytest.raises(BuildError, match="undefined variable 'table'"):
        source_to_ir(kernel("x[0] = table[n];", "extern constant int table[4];"))


def test_inlining_that_would_explode_is_refused_at_once():
    levels = (f"int f{i + 1}(int a) {{ return f{i}(a) * f{i}(a + 1); }}" for i in range(40))
    with pytest.raises(BuildError, match="limit of"):
        source_to_ir(kernel("x[0] = f40(n);", "int f0(int a) { return a; }" + "".join(levels)))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("long a = n; x[0] = a;", "64-bit"),
        ("x[0] = (n * 5000000000) >> 9;", "64-bit"),
        ("x[0] = upsample(n, 1u);", "64-bit"),
        ('printf("%d", n);', "printf"),
    ],
)
def test_the_vc4cl_profile_refuses_long_and_printf(body, words):
    assert source_to_ir(kernel(body), profile=DEFAULT)
    with pytest.raises(BuildError, match=rf"program\.cl:3:\d+: error: .*{words}.*vc4cl"):
        source_to_ir(kernel(body), profile=VC4CL)


def test_the_vc4cl_profile_judges_only_the_users_code():
    body = "int i64 = mad_sat(n, n, n); int4 v = n; float a[9] = {1}; x[0] = sin(a[i64]) + v.y;"
    assert "define" in source_to_ir(kernel(body), profile=VC4CL)
    with pytest.raises(BuildError, match="64-bit"):
        source_to_ir("kernel void k(global ulong2 *unused) {}", profile=VC4CL)


def test_the_prelude_describes_an_embedded_device_without_double():
    before = """
        #if __EMBEDDED_PROFILE__ != 1 || __OPENCL_VERSION__ != CL_VERSION_1_2 || !__IMAGE_SUPPORT__
        #error wrong device
        #endif
        _Static_assert(sizeof(1.0) == 4 && sizeof(size_t) == 4 && sizeof(long3) == 32, "");
        _Static_assert(__ENDIAN_LITTLE__ && CHAR_MIN == -128 && ULONG_MAX + 1 == 0, "");
    """
    ir = source_to_ir(kernel("*(global uint *)x = as_uint(M_PI_F * 0.5);", before), "-Werror")
    assert f"store i32 {0x3FC90FDB}," in ir


@pytest.mark.parametrize("options", ["", "-cl-opt-disable"])
def test_only_kernels_and_primitives_are_left(options):
    before = """
        __attribute__((noinline, optnone)) float twice(float a) { return 2 * a; }
        inline float thrice(float a) { return 3 * a; }
        kernel void inner(global float *x) { x[get_global_id(0)] = twice(thrice(sqrt(x[0]))); }
    """
    ir = source_to_ir(kernel("inner(x);", before), options)
    kernels = parse(ir).kernels
    assert [each.name for each in kernels] == ["inner", "k"] and ir.count("\ndefine ") == 2
    calls = [made for made in kernels[1].instructions() if made.opcode == "call"]
    assert all(is_primitive(call.symbol) for call in calls)
    assert {call.location.in_program.line for call in calls} == {4}


def test_loops_over_small_arrays_unroll_and_the_loop_around_them_stays():
    body = """
        float sums[8][8] = {{0}};
        for (int k = 0; k < 16; k++)
            for (int i = 0; i < 8; i++)
                for (int j = 0; j < 8; j++) sums[i][j] += x[k * 8 + i] * x[k * 8 + j + n];
        for (int i = 0; i < 64; i++) x[i * n] = sums[i / 8][i % 8];
    """
    ir = source_to_ir(kernel(body))
    assert "alloca" not in ir
    assert ir.count(" = fmul ") == 64


@pytest.mark.parametrize(("pragma", "copies"), [("", 1), ("#pragma unroll", 200)])
def test_long_loops_unroll_only_when_asked(pragma, copies):
    ir = source_to_ir(kernel(f"{pragma}\nfor (int i = 0; i < 200; i++) x[i] *= x[i + n];"))
    assert ir.count(" = fmul float ") == copies


def test_a_switch_makes_no_table_and_printf_stays_printf():
    cases = "".join(f"case {i}: n = {i * i * 7919 % 100003}; break;" for i in range(12))
    ir = source_to_ir(kernel(f'switch (n) {{ {cases} }} x[0] = n; printf("done\\n");'))
    assert "switch.table" not in ir
    assert "@printf(" in ir


def test_an_endless_loop_and_a_null_access_survive():
    assert " br " in source_to_ir(kernel("while (n) {}"))
    assert "store i32 1" in source_to_ir(kernel("*(global int *)0 = 1;"))
