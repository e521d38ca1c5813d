"""LLVM's text is parsed without loss."""

import re
from pathlib import Path

import llvmlite.binding as llvm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.backend.expressions import PRELUDE
from tests.backend.random_kernels import RandomKernel
from tests.frontend.producers import produce
from vc4rt.compiler.frontend import source_to_ir
from vc4rt.compiler.llvm.module import Operand, UnsupportedError
from vc4rt.compiler.llvm.parser import parse
from vc4rt.compiler.llvm.printer import module_text, operand_text
from vc4rt.compiler.llvm.strings import quote, unquote
from vc4rt.compiler.llvm.types import BOOL, FLOAT, INT, Type, vector

TOUR = Path(__file__).with_name("tour.cl").read_text()
ODDITIES = r"""
%"a b" = type <{ i8, [2 x { i16, float }] }>
%hidden = type opaque
$group = comdat any
@0 = private addrspace(2) constant [22 x i8] c"a, !noalias !1, align\22", section "align 2"
@packed = addrspace(2) constant %"a b" <{ i8 -1, [2 x { i16, float }] zeroinitializer }>, align 8
@end = addrspace(2) constant ptr addrspace(2) getelementptr nuw (i8, ptr addrspace(2) @0, i32 3)
@outside = external global %hidden
declare !custom !0 range(i32 0, 4) i32 @"odd, name)"(ptr align 4 captures(none), ...)
declare void @llvm.experimental.noalias.scope.decl(metadata)
define internal fastcc { i32, i1 } @f(ptr byval(%"a b") align 8 %0, <2 x half> %"x y")
    comdat($group) {
  %2 = alloca [2 x target("spirv.Event")], i32 2, align 8
  %3 = atomicrmw volatile umax ptr %0, i32 -2 syncscope("device") seq_cst, align 4
  %4 = cmpxchg weak ptr %0, i32 %3, i32 0 acq_rel monotonic, align 4, !custom !0
  fence syncscope("workgroup") release
  store atomic volatile i32 1, ptr %0 unordered, align 4
  %5 = fcmp nnan nsz ult <2 x half> %"x y", <half 0xH3C00, half poison>
  %6 = notail call noundef i32 (ptr, ...) @"odd, name)"(ptr nonnull %0, float -1.5e3, i1 true) cold
  call void @llvm.experimental.noalias.scope.decl(metadata !1)
  %7 = getelementptr i8, ptr %0, <2 x i32> splat (i32 4)
  %8 = extractvalue { i32, { i8, i1 } } { i32 1, { i8, i1 } undef }, 1, 1
  %9 = add nuw nsw i32 %6, ptrtoint (ptr addrspace(2) @packed to i32)
  switch i32 %9, label %"the end" [ i32 -1, label %10 i32 7, label %10 ], !custom !0
10:
  %11 = phi fast float [ 0x7FF8000000000000, %1 ], [ 0x7FF8000000000000, %1 ]
  unreachable
"the end":
  ret { i32, i1 } %4
}
!0 = !{!"text, with ) and \22", i32 1, null}
!1 = !{!2}
!2 = distinct !{!2, !3}
!3 = distinct !{!3}
"""


def check_round_trip(text):
    text = str(llvm.parse_assembly(text, llvm.create_context()))
    lines = (re.sub(r" +; preds = .*", "", line) for line in text.splitlines())
    assert module_text(parse(text)).splitlines() == [
        line for line in lines if line and line[0] != ";"
    ]


def test_unusual_constructs_print_back():
    check_round_trip(ODDITIES)


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O1 -debug-info-kind=limited"])
def test_a_tour_of_the_language_prints_back(flags):
    check_round_trip(produce("text", TOUR, *flags.split()).decode())


@pytest.mark.parametrize("seed", range(12))
def test_random_kernels_print_back(seed):
    source = PRELUDE + RandomKernel(seed).source
    check_round_trip(produce("text", source, f"-O{seed % 3}").decode())
    check_round_trip(source_to_ir(source))


def test_variables_are_described():
    variables = parse(str(llvm.parse_assembly(ODDITIES, llvm.create_context()))).variables
    described = {name: (v.space, v.alignment, v.read_only) for name, v in variables.items()}
    assert described["@0"] == (2, 1, True) and described["@packed"] == (2, 8, True)
    assert variables["@packed"].initializer.value[0].value == 255
    assert variables["@outside"].initializer is None


def _numbers(type_):
    return st.integers(0, 2**type_.bits - 1).map(lambda bits: Operand(type_, bits))


def _aggregates(elements):
    structs = st.tuples(st.lists(elements, min_size=1, max_size=3), st.booleans()).map(
        lambda s: Operand(
            Type("struct", members=tuple(o.type for o in s[0]), packed=s[1]), (*s[0],)
        )
    )
    arrays = elements.map(lambda o: Operand(Type("array", members=(o.type,), count=2), (o, o)))
    return structs | arrays


SCALARS = st.sampled_from([BOOL, Type("int", 8), INT, Type("int", 128), FLOAT]).flatmap(_numbers)
VECTORS = SCALARS.map(lambda o: Operand(vector(o.type, 3), (o, o, o)))


def flattened(operand):
    type_, value = operand.type, operand.value
    if not type_.members:
        return [value]
    count = type_.count or len(type_.members)
    parts = value or [Operand(type_.member(index)[0], 0) for index in range(count)]
    return [bits for part in parts for bits in flattened(part)]


@settings(derandomize=True, deadline=None)
@given(st.recursive(SCALARS | VECTORS, _aggregates, max_leaves=6))
def test_a_constant_that_a_pass_makes_reads_back_the_same(operand):
    text = str(llvm.parse_assembly(f"@v = constant {operand_text(operand)}"))
    read = parse(text).variables["@v"].initializer
    assert (read.type, flattened(read)) == (operand.type, flattened(operand))


@settings(derandomize=True)
@given(st.text(min_size=1))
def test_any_name_can_be_quoted(name):
    assert unquote(quote(name)) == name


def test_an_unknown_instruction_is_named():
    with pytest.raises(UnsupportedError, match="va_arg"):
        parse("define void @f(ptr %p) {\n  %a = va_arg ptr %p, i32\n  ret void\n}")
