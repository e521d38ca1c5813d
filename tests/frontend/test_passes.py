"""Each of our passes over LLVM IR, alone: text in and text out."""

import llvmlite.binding as llvm
import pytest

from vc4rt.compiler.diagnostics import ProgramError
from vc4rt.compiler.frontend import checks, spir
from vc4rt.compiler.frontend.passes import (
    attributes,
    barrier_loops,
    float_calls,
    spin_locks,
    subroutines,
    unrolling,
    unspecified,
    vector_stores,
)
from vc4rt.compiler.llvm.flow import Flow
from vc4rt.compiler.llvm.parser import parse
from vc4rt.compiler.llvm.printer import instruction_text, module_text
from vc4rt.profiles import DEFAULT, VC4CL

G = "ptr addrspace(1)"


def canonical(text):
    module = llvm.parse_assembly(text, llvm.create_context())
    module.verify()
    return parse(str(module))


def after(run, body, arguments="i32 %a, i32 %b", rest=""):
    """Return the module after a pass, once LLVM has verified it."""
    module = canonical(f"define spir_kernel void @k({arguments}) {{\nentry:\n{body}\n}}\n{rest}")
    run(module)
    return canonical(module_text(module))


def lines(run, body, *rest, **more):
    (kernel,) = after(run, f"{body}\nret void", *rest, **more).kernels
    return list(map(instruction_text, kernel.instructions()))[:-1]


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("%r = add nuw nsw i32 %a, undef", ["%r = add i32 %a, 0"]),
        ("%r = udiv exact i32 %a, 3", ["%r = udiv i32 %a, 3"]),
        ("%r = lshr i32 %a, 31", ["%r = lshr i32 %a, 31"]),
        ("%r = lshr i32 %a, 32", ["%vc4.0 = lshr i32 %a, 32", "%r = freeze i32 %vc4.0"]),
        (
            "%n = and i32 %b, 31\n%r = shl i32 %a, %n",
            ["%n = and i32 %b, 31", "%r = shl i32 %a, %n"],
        ),
        ("%r = fcmp fast olt float 1.0, 2.0", ["%r = fcmp reassoc nsz arcp contract afn olt"]),
        ("%r = fcmp afn olt float 1.0, 2.0", ["%r = fcmp olt"]),
        ("%r = load i32, ptr null", ["%vc4.0 = load i32, ptr null", "%r = freeze i32 %vc4.0"]),
        ("call void @llvm.assume(i1 false)", []),
        (
            "%r = call i32 @llvm.abs.i32(i32 %a, i1 true)",
            ["%r = call i32 @llvm.abs.i32(i32 %a, i1 false)"],
        ),
        (
            "%r = urem i32 %a, %b",
            [
                "%vc4.0 = icmp eq i32 %b, 0",
                "%vc4.1 = call i32 @vc4.any.i32()",
                "%vc4.2 = select i1 %vc4.0, i32 %vc4.1, i32 %b",
                "%r = urem i32 %a, %vc4.2",
            ],
        ),
    ],
)
def test_no_operation_is_left_undefined(before, expected):
    found = lines(unspecified.confine, before)
    assert [line[: len(start)] for line, start in zip(found, expected, strict=True)] == expected


def test_freezes_go_once_the_optimiser_is_done():
    body = "%x = freeze i32 %a\n%y = freeze i32 %x\n%z = freeze i32 undef\n%r = add i32 %y, %z"
    assert lines(unspecified.remove_freezes, body) == [
        "%z = freeze i32 undef",
        "%r = add i32 %a, %z",
    ]


@pytest.mark.parametrize(("callee", "restrict"), [("_Z7barrierj", False), ("other", True)])
def test_promises_go_and_strings_stay(callee, restrict):
    string = '@s = constant [14 x i8] c"a, !noalias !1"'
    module = after(
        attributes.replace,
        "%v = load i32, ptr %p, !range !0\n"
        f"call spir_func void @{callee}(i32 noundef %v) noreturn\n"
        "ret void",
        "ptr noalias nonnull align 4 %p",
        f"{string}\ndeclare void @{callee}(i32 noundef) noreturn\n!0 = !{{i32 0, i32 2}}",
    )
    text = module_text(module)
    assert string in text and module.kernels[0].arguments[0].restrict == restrict
    assert not any(word in text for word in ("nonnull", "noreturn", "!range", "spir_func"))


MERGE = f"""%old = load <4 x i16>, {G} %p, align 8
    BETWEEN
    %new = shufflevector <4 x i16> %old, <4 x i16> %v, <4 x i32> <i32 4, i32 1, i32 5, i32 6>
    store <4 x i16> %new, {G} %p, align 8"""


def test_a_store_to_components_becomes_one_store_for_each_run():
    found = lines(vector_stores.narrow, MERGE.replace("BETWEEN", ""), f"{G} %p, <4 x i16> %v")
    assert [line for line in found if "store" in line or "getelementptr" in line] == [
        f"%vc4.1 = getelementptr i16, {G} %p, i32 0",
        f"store <1 x i16> %vc4.0, {G} %vc4.1, align 8",
        f"%vc4.3 = getelementptr i16, {G} %p, i32 2",
        f"store <2 x i16> %vc4.2, {G} %vc4.3, align 4",
    ]


def test_a_store_that_restores_older_components_stays_whole():
    body = MERGE.replace("BETWEEN", f"store i64 0, {G} %p")
    assert "store <4 x i16> %new" in lines(vector_stores.narrow, body, f"{G} %p, <4 x i16> %v")[-1]


def test_float_operations_become_calls_of_the_library():
    body = """%r = frem float %x, %x
        %s = call i64 @llvm.lround.i64.f32(float %r)
        %t = call afn float @llvm.fma.f32(float %x, float %x, float %r)"""
    assert lines(float_calls.use_library, body, "float %x") == [
        "%r = call float @_Z4fmodff(float %x, float %x)",
        "%vc4.1 = call float @_Z5roundf(float %r)",
        "%s = fptosi float %vc4.1 to i64",
        "%t = call afn float @_Z3madfff(float %x, float %x, float %r)",
    ]


def nest(module):
    """Return each loop's callees, outer loops first."""
    loops = Flow(module.kernels[0]).loops
    code = ([made for block in loop.blocks.values() for made in block.body] for loop in loops)
    return [sorted(made.detail for made in each if made.opcode == "call") for each in code]


CALLEES = (
    "declare i1 @work(i32)\ndeclare void @barrier()\ndeclare i32 @atomic_cmpxchg(ptr, i32, i32)"
)


@pytest.mark.parametrize("latch", ["head", "shared"])
def test_loops_that_were_folded_come_apart(latch):
    merged = "[%j, %head], [0, %wait]"
    body = (
        f"""br label %head
        head: %i = phi i32 [0, %entry], {merged if latch == "head" else "[%m, %shared]"}
          %j = add i32 %i, 1
          %more = call i1 @work(i32 %i)
          br i1 %more, label %{latch}, label %wait
        wait: call void @barrier()
          br label %{latch}
        """
        + f"shared: %m = phi i32 {merged}\nbr label %head" * (latch == "shared")
    )
    assert nest(after(lambda _: None, body, rest=CALLEES)) == [["barrier", "work"]]
    assert nest(after(barrier_loops.separate, body, rest=CALLEES)) == [
        ["barrier", "llvm.sideeffect", "work"],
        ["work"],
    ]


@pytest.mark.parametrize(
    ("expected", "between", "moved"),
    [("0", "", True), ("%seen", "", False), ("0", "call void @barrier()", False)],
    ids=["lock", "lock-free update", "barrier"],
)
def test_the_release_of_a_lock_joins_its_loop(expected, between, moved):
    body = f"""br label %spin
        spin: %seen = phi i32 [0, %entry], [%old, %spin]
          %old = call i32 @atomic_cmpxchg(ptr %p, i32 {expected}, i32 1)
          %lost = icmp ne i32 %old, 0
          br i1 %lost, label %spin, label %held
        held: call i1 @work(i32 %old)
          {between}
          store volatile i32 0, ptr %p
          call i1 @work(i32 %seen)
          ret void"""
    module = after(spin_locks.move_releases_inside, body, "ptr %p", CALLEES)
    assert nest(module) == [["atomic_cmpxchg"] + ["work"] * moved]


def counting(trips, hint="", base="%array"):
    body = f"""%array = alloca [8 x i32]
        br label %loop
        loop: %i = phi i32 [0, %entry], [%next, %loop]
          %at = getelementptr i32, ptr {base}, i32 %i
          store i32 0, ptr %at
          %next = add i32 %i, 1
          %more = icmp slt i32 %next, {trips}
          br i1 %more, label %loop, label %end{", !llvm.loop !0" * bool(hint)}
        end: ret void"""
    return body, "i32 %n, ptr %p", f"!0 = distinct !{{!0, !1}}\n!1 = !{{{hint}}}"


def hints(module):
    node = module.kernels[0].blocks["%loop"].body[-1].attachments.get("llvm.loop", "")
    return [name.rpartition(".")[2] for name in module.metadata.loop_properties(node)]


def hint(name, count=None):
    return f'!"llvm.loop.unroll.{name}"' + (f", i32 {count}" if count else "")


def test_only_loops_over_private_arrays_are_marked():
    assert hints(after(unrolling.mark_array_loops, *counting(8))) == ["full"]
    assert hints(after(unrolling.mark_array_loops, *counting(8, base="%p"))) == []
    assert hints(after(unrolling.mark_array_loops, *counting(8, hint("disable")))) == ["disable"]


def test_hints_are_bounded():
    for trips, given, left in (
        (4, hint("count", 10**6), "count"),
        (10**6, hint("enable"), "disable"),
        ("%n", hint("full"), "enable"),
        ("%n", hint("count", 4000), "enable"),
        ("%n", hint("count", 16), "count"),
    ):
        assert hints(after(unrolling.limit_hints, *counting(trips, given))) == [left]
    for trips, given in ("%n", hint("count", 10**6)), (10**6, hint("full")):
        with pytest.raises(ProgramError, match="asks for 5,000,000 instructions"):
            after(unrolling.limit_hints, *counting(trips, given))


def test_other_compilers_printf_and_mangling_become_ours():
    body = f"""%wide = fpext float %x to double
        call i32 (ptr, ...) @printf(ptr null, double %wide, double 0.5)
        call void @_Z8prefetchPKU3AS1fj({G} null, i32 1)"""
    declared = f"declare i32 @printf(ptr, ...)\ndeclare void @_Z8prefetchPKU3AS1fj({G}, i32)"
    assert lines(spir.normalise, body, "float %x", declared) == [
        "%0 = call i32 (ptr, ...) @printf(ptr null, float %x, float 5.000000e-01)",
        f"call void @_Z8prefetchPU3AS1Kfj({G} null, i32 1)",
    ]


def test_checks_look_at_types_and_not_at_names():
    body = '%double = alloca { double, i32 }, i64 1\n%"i64 half asm" = add i32 %a, 1'
    assert len(lines(lambda module: checks.check_constructs(module, VC4CL), body)) == 2
    with pytest.raises(ProgramError, match="in k: error: 'double2'"):
        lines(lambda m: checks.check_constructs(m, DEFAULT), "load <2 x double>, ptr null")


@pytest.mark.parametrize(("calls", "callee"), [(2, "large"), (9, "large.shared")])
def test_a_large_built_in_with_many_callers_stays_out_of_line(calls, callee):
    steps = "".join(f"%v{n + 1} = mul i32 %v{n}, %v0\n" for n in range(80))
    library = f"""define internal i32 @large(i32 %v0) {{ {steps} ret i32 %v80 }}
        define i32 @exported(i32 %x) !dbg !1 {{
          %r = call i32 @large(i32 %x), !dbg !DILocation(line: 1, scope: !1)
          ret i32 %r
        }}
        !llvm.dbg.cu = !{{!2}}
        !llvm.module.flags = !{{!3}}
        !0 = !DIFile(filename: "<built-in>", directory: "")
        !1 = distinct !DISubprogram(name: "f$0", file: !0, spFlags: DISPFlagDefinition, unit: !2)
        !2 = distinct !DICompileUnit(language: DW_LANG_OpenCL, file: !0)
        !3 = !{{i32 2, !"Debug Info Version", i32 3}}"""
    body = "call i32 @exported(i32 %a)\n" * calls + "ret void"
    module = after(subroutines.outline, body, rest=library)
    assert next(module.functions["exported"].instructions()).symbol == callee
