"""Inline every call into the kernels, and run LLVM's optimiser as suits a QPU."""

from __future__ import annotations

import re
from collections.abc import Container

import llvmlite.binding as llvm

from vc4rt.compiler import primitives

_UNWANTED = re.compile(r" (?:noinline|optnone|optsize|minsize|convergent|noduplicate)(?= )")
# No calls to a C library, no lookup tables in memory, and address 0 is an address like any other.
_WANTED = 'null_pointer_is_valid "no-builtins" "no-jump-tables"="true"'
_PURE = primitives.WORK_ITEM | primitives.HARDWARE


def optimise(module: llvm.ModuleRef, kernels: Container[str]) -> str:
    """Return the text of the optimised module, in which only the kernels are left defined."""
    module = _prepare(module, kernels)
    _run_pipeline(module)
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
    module = llvm.parse_assembly(text, llvm.create_context())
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


def _run_pipeline(module: llvm.ModuleRef) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
    tuning.loop_unrolling = True
    builder = llvm.create_pass_builder(None, tuning)  # no target: every instruction costs the same
    builder.getModulePassManager().run(module, builder)
