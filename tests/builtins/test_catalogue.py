"""The library defines each symbol that clang asks for, and nothing else."""

import itertools
import random

import llvmlite.binding as llvm
import pytest

from vc4rt.compiler import primitives
from vc4rt.compiler.frontend import clang
from vc4rt.compiler.frontend.builtins import source_for
from vc4rt.compiler.frontend.builtins.symbols import demangle

INTEGERS = "char uchar short ushort int uint long ulong"
NUMBERS = f"{INTEGERS} float"
VECTORS = ["2", "3", "4", "8", "16"]
VALUES = {
    "N": ["", *VECTORS],
    "V": VECTORS,
    "G": ["", "2", "3", "4"],
    "S": ["2", "4", "8", "16"],
    "M": ["2", "4", "8", "16"],
    "A": ["private", "global", "local", "constant"],
    "W": ["private", "global", "local"],
    "R": ["", "_rte", "_rtz", "_rtp", "_rtn"],
    "D": INTEGERS.split(),
}
APPROXIMATE = "cos exp exp2 exp10 log log2 log10 recip rsqrt sin sqrt tan"
# Section 6.12 of the specification: names, the values of T, and parameters.
FORMS = [
    (
        "acos acosh acospi asin asinh asinpi atan atanh atanpi cbrt ceil cos cosh cospi erfc erf "
        "exp exp2 exp10 expm1 fabs floor ilogb lgamma log log2 log10 log1p logb rint round rsqrt "
        "sin sinh sinpi sqrt tan tanh tanpi tgamma trunc degrees radians sign "
        "isfinite isinf isnan isnormal signbit "
        + " ".join(f"half_{name} native_{name}" for name in APPROXIMATE.split()),
        "float",
        "{T}{N}",
    ),
    (
        "atan2 atan2pi copysign fdim fmax fmin fmod hypot maxmag minmag nextafter pow powr "
        "remainder half_divide half_powr native_divide native_powr step isequal isnotequal "
        "isgreater isgreaterequal isless islessequal islessgreater isordered isunordered",
        "float",
        "{T}{N}, {T}{N}",
    ),
    ("fma mad mix smoothstep", "float", "{T}{N}, {T}{N}, {T}{N}"),
    ("fmin fmax", "float", "{T}{V}, {T}"),
    ("step", "float", "{T}, {T}{V}"),
    ("mix", "float", "{T}{V}, {T}{V}, {T}"),
    ("smoothstep", "float", "{T}, {T}, {T}{V}"),
    ("ldexp pown rootn", "float", "{T}{N}, int{N}"),
    ("ldexp", "float", "{T}{V}, int"),
    ("nan", "uint", "{T}{N}"),
    ("fract modf sincos", "float", "{T}{N}, {W} {T}{N} *"),
    ("frexp lgamma_r", "float", "{T}{N}, {W} int{N} *"),
    ("remquo", "float", "{T}{N}, {T}{N}, {W} int{N} *"),
    ("abs clz popcount", INTEGERS, "{T}{N}"),
    ("abs_diff add_sat hadd rhadd mul_hi rotate sub_sat", INTEGERS, "{T}{N}, {T}{N}"),
    ("mad_hi mad_sat", INTEGERS, "{T}{N}, {T}{N}, {T}{N}"),
    ("mul24", "int uint", "{T}{N}, {T}{N}"),
    ("mad24", "int uint", "{T}{N}, {T}{N}, {T}{N}"),
    ("upsample", "char uchar short ushort int uint", "{T}{N}, u{I}{N}"),
    ("min max", NUMBERS, "{T}{N}, {T}{N}"),
    ("min max", NUMBERS, "{T}{V}, {T}"),
    ("clamp bitselect", NUMBERS, "{T}{N}, {T}{N}, {T}{N}"),
    ("clamp", NUMBERS, "{T}{V}, {T}, {T}"),
    ("select", NUMBERS, "{T}{N}, {T}{N}, {I}{N}"),
    ("select", NUMBERS, "{T}{N}, {T}{N}, u{I}{N}"),
    ("any all", "char short int long", "{T}{N}"),
    ("cross", "float3 float4", "{T}, {T}"),
    ("dot distance fast_distance", "float", "{T}{G}, {T}{G}"),
    ("length normalize fast_length fast_normalize", "float", "{T}{G}"),
    ("convert_{D}{N}{R} convert_{D}{N}_sat{R} convert_float{N}{R}", NUMBERS, "{T}{N}"),
    ("vload{V}", NUMBERS, "size_t, const {A} {T} *"),
    ("vstore{V}", NUMBERS, "{T}{V}, size_t, {W} {T} *"),
    ("vload_half{N} vloada_half{V}", "half", "size_t, const {A} {T} *"),
    ("vstore_half{N}{R}", "half", "float{N}, size_t, {W} {T} *"),
    ("vstorea_half{V}{R}", "half", "float{V}, size_t, {W} {T} *"),
    ("shuffle", NUMBERS, "{T}{M}, u{I}{S}"),
    ("shuffle2", NUMBERS, "{T}{M}, {T}{M}, u{I}{S}"),
    ("prefetch", NUMBERS, "const global {T}{N} *, size_t"),
    *(
        (f"async_work_group{kind}_copy", NUMBERS, f"{pointers}, {sizes}, event_t")
        for kind, sizes in (("", "size_t"), ("_strided", "size_t, size_t"))
        for pointers in (
            "local {T}{N} *, const global {T}{N} *",
            "global {T}{N} *, const local {T}{N} *",
        )
    ),
    ("wait_group_events", "int", "{T}, event_t *"),
]


def calls(name, types, parameters):
    """Yield a block for each overload, which calls it with arguments of just those types."""
    arguments = [f"a{i}" for i in range(parameters.count(",") + 1)]
    declared = (f"{kind} {a};" for kind, a in zip(parameters.split(","), arguments, strict=True))
    template = f"{' '.join(declared)} {name}({', '.join(arguments)});"
    used = [key for key in VALUES if f"{{{key}}}" in template]
    for kind, *values in itertools.product(types.split(), *(VALUES[key] for key in used)):
        signed = "int" if kind == "float" else kind.removeprefix("u")
        yield "{" + template.format(T=kind, I=signed, **dict(zip(used, values, strict=True))) + "}"


def functions(source):
    """Return the type of each public function that `source` defines, and each that it calls."""
    module = llvm.parse_bitcode(clang.compile_library(source), llvm.create_context())
    defined, called = {}, {}
    for function in module.functions:
        if function.linkage == llvm.Linkage.external and not primitives.is_primitive(function.name):
            kind = str(function.global_value_type)
            (called if function.is_declaration else defined)[function.name] = kind
    return defined, called


def check(blocks):
    _, wanted = functions("void caller(void) {" + "\n".join(blocks) + "}")
    assert len(wanted) == len(set(blocks))
    assert functions(primitives.DECLARATIONS + source_for(wanted)) == (wanted, {})


def overloads():
    return [list(calls(name, *rest)) for names, *rest in FORMS for name in names.split()]


def test_one_overload_of_each_function_has_the_type_that_clang_expects():
    choose = random.Random(1).choice
    check([choose(blocks) for blocks in overloads()])


@pytest.mark.long
def test_every_overload_has_the_type_that_clang_expects():
    for blocks in overloads():
        check(blocks)


@pytest.mark.parametrize(
    "symbol",
    [
        "_Z6vload4jPKU3AS1f",  # SPIR 1.2 puts const first
        "_Z6vload4jPU3AS1Kf",
        "_Z5fractDv4_fPU3AS0S_",
        "_Z17wait_group_eventsiPU3AS49ocl_event",
        "_Z3absa",
    ],
)
def test_other_spellings_are_defined(symbol):
    assert list(functions(primitives.DECLARATIONS + source_for([symbol]))[0]) == [symbol]


@pytest.mark.parametrize(
    "symbol",
    [
        *("", "sin", "_Z", "_Z3sin", "_Z3sini", "_Z3sind", "_Z99sinf", "_Z3sinS_", "_Z3sinDv5_f"),
        *("_Z4headf", "_Z3dotDv8_fS_", "_Z4fminDv2_fDv4_f", "_Z5fractDv4_fPf", '_Z3sinf");'),
        *("_Z5fractfPU3AS2f", "_Z11convert_intDv4_f", "_Z12convert_int4Dv2_f"),
    ],
)
def test_what_is_no_built_in_is_left_out(symbol):
    assert source_for([symbol]) == source_for([])


def test_only_what_is_needed_is_instantiated():
    source = source_for(["_Z5rsqrtDv4_f"])
    assert "__vc4_rsqrt" in source
    assert len(source) < 2000


def test_substitutions_name_earlier_vectors():
    name, parameters = demangle("_Z6selectDv4_fDv4_jS0_PU3AS3S_")
    assert name == "select"
    assert list(map(str, parameters)) == ["float4", "uint4", "uint4", "local float4 *"]
