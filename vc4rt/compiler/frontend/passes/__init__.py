"""Inline every call into the kernels, and run LLVM's optimiser as suits a QPU."""

from __future__ import annotations

import re
from collections.abc import Container

import llvmlite.binding as llvm

from vc4rt.compiler import primitives
from vc4rt.compiler.diagnostics import ProgramError
from vc4rt.compiler.frontend.passes.barrier_loops import with_inner_loops_apart
from vc4rt.compiler.frontend.passes.unrolling import with_array_loops_marked
from vc4rt.compiler.frontend.passes.unspecified import with_unspecified_values
from vc4rt.compiler.llvm.listing import Listing

_UNWANTED = re.compile(r" (?:noinline|optnone|optsize|minsize|convergent|noduplicate)(?= )")
# No calls to a C library, no lookup tables in memory, and address 0 is an address like any other.
_WANTED = 'null_pointer_is_valid "no-builtins" "no-jump-tables"="true"'
_ARRAY_WORTH = 3000  # instructions that unrolling may add for each array that it frees
_MOST_BLOCKS = 1200  # in a kernel; the full optimiser takes time in the square of their number
_PURE = primitives.WORK_ITEM | primitives.HARDWARE


def optimise(module: llvm.ModuleRef, kernels: Container[str], reduce_strength: bool) -> str:
    """Return the text of the optimised module, in which only the kernels are left defined."""
    module = _prepare(module, kernels)
    _inline(module, kernels)
    if _calls(module, {"barrier"}):
        module = llvm.parse_assembly(with_inner_loops_apart(Listing(str(module))))
    if any(sum(1 for _ in function.blocks) > _MOST_BLOCKS for function in module.functions):
        return _tidied(module)
    text = _simplified(module)
    if " = alloca " in text and (marked := with_array_loops_marked(Listing(text))):
        other = llvm.parse_assembly(marked)
        unrolled = _simplified(other)
        freed = text.count(" = alloca ") - unrolled.count(" = alloca ")
        if freed > 0 and unrolled.count("\n  ") - text.count("\n  ") < freed * _ARRAY_WORTH:
            module = other
    return _strength_reduced(module) if reduce_strength else str(module)


def _tidied(module: llvm.ModuleRef) -> str:
    """Run only passes whose time is linear in a function's size."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_sccp_pass()
    passes.add_simplify_cfg_pass()
    passes.add_aggressive_dce_pass()
    passes.run(module, _pass_builder())
    return str(module)


def _strength_reduced(module: llvm.ModuleRef) -> str:
    """Step addresses through loops by adding, since a QPU has no 32-bit multiply."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_loop_strength_reduce_pass()
    passes.run(module, _pass_builder())
    return str(module)


def _simplified(module: llvm.ModuleRef) -> str:
    builder = _pass_builder()
    builder.getModulePassManager().run(module, builder)
    return str(module)


def _prepare(module: llvm.ModuleRef, kernels: Container[str]) -> llvm.ModuleRef:
    # llvmlite can only add attributes, so give each function a group and edit the groups' text.
    for function in module.functions:
        function.add_function_attribute("nounwind")
    text = re.sub(
        r"^(attributes #\d+ = \{.*)\}$",
        lambda group: f"{_UNWANTED.sub('', group[1])}{_WANTED} }}",
        str(module),
        flags=re.MULTILINE,
    )
    text = text.replace('target("spirv.Event")', "ptr")  # as event_t is in older compilers' IR
    # clang spells out a parameter's base type where OpenCL says "float4".
    text = re.sub(r' __attribute__\(\(ext_vector_type\((\d+)\)\)\)(?=\**")', r"\1", text)
    if _calls(module, {"barrier", *primitives.FENCES}):
        # LLVM takes `restrict` to mean that not even other work-items write there meanwhile.
        text = re.sub(r"(?m)^define .*", lambda line: line[0].replace(" noalias ", " "), text)
        text = re.sub(r", !noalias !\d+", "", text)
    module = llvm.parse_assembly(with_unspecified_values(text))
    for function in module.functions:
        name = primitives.source_name(function.name)
        if not function.is_declaration:
            function.add_function_attribute("alwaysinline")
            function.add_function_attribute("convergent")
            function.linkage = "external" if function.name in kernels else "internal"
        elif name == "barrier":
            function.add_function_attribute("convergent")
        elif name in _PURE:
            function.add_function_attribute("speculatable")
    for variable in module.global_variables:
        if not variable.is_declaration and not variable.name.startswith("llvm."):
            variable.linkage = "internal"
    return module


def _calls(module: llvm.ModuleRef, names: Container[str]) -> bool:
    return any(primitives.source_name(function.name) in names for function in module.functions)


def _inline(module: llvm.ModuleRef, kernels: Container[str]) -> None:
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, _pass_builder())
    for function in module.functions:
        if not function.is_declaration and function.name not in kernels:
            name = primitives.source_name(function.name)
            raise ProgramError(
                f"error: '{name}' is called through a pointer, or with other types than it has"
            )


def _pass_builder() -> llvm.PassBuilder:
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
    tuning.loop_unrolling = True
    return llvm.create_pass_builder(None, tuning)  # no target: every instruction costs the same
