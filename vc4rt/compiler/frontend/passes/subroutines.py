"""Keep a large built-in function out of line, where a program calls it in many places.

A copy for each call would take long to compile, and would overflow the QPU's instruction cache of
512 instructions. The back end makes one subroutine of each function that is left.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from graphlib import TopologicalSorter

from vc4rt.compiler import primitives
from vc4rt.compiler.frontend.passes import attributes, unrolling
from vc4rt.compiler.llvm.editing import Editor, closure
from vc4rt.compiler.llvm.module import Function, Instruction, Module, Operand
from vc4rt.compiler.llvm.types import FLOAT, INT

# In LLVM instructions before optimisation. A call costs about ten of the QPU's.
_SMALLEST = 60
_MOST_COPIED = 600
_FEWEST_CALLS = 3
SUFFIX = ".shared"


def outline(module: Module) -> None:
    """Take a module whose attributes have been replaced, before its calls are inlined."""
    functions = {function.name: function for function in module.definitions}
    callees = {
        name: [made.symbol for made in function.instructions() if made.symbol]
        for name, function in functions.items()
    }
    # These stay inline: the exported functions of the library, which give a call its source line,
    # and those that have a short way for constant arguments.
    wrappers = {
        name
        for name, function in functions.items()
        if (function.location and function.location.builtin) or _tests_constants(callees[name])
    }
    calls = [made for name in wrappers for made in functions[name].instructions() if made.callee]
    if not calls:
        return
    callees_first = [
        name for name in TopologicalSorter(callees).static_order() if name in functions
    ]
    sizes: Counter[str] = Counter()
    for name in callees_first:
        own = sum(len(block.body) - 1 for block in functions[name].blocks.values())
        sizes[name] = own + sum(
            sizes[callee] - 1 for callee in callees[name] if callee in functions
        )
    large = {made.symbol for made in calls if sizes[made.symbol] >= _SMALLEST}
    if not large:
        return
    copies = _copies(module, callees_first[::-1])
    for name in sorted(large):
        reached = closure([name], lambda caller: callees.get(caller, ()))
        many = copies[name] >= _FEWEST_CALLS and copies[name] * sizes[name] > _MOST_COPIED
        # A QPU has one link register, so a subroutine cannot call another.
        if (
            many
            and wrappers.isdisjoint(reached)
            and _is_pure(functions[name], reached - {*functions})
        ):
            shared = _add_subroutine(module, functions[name])
            for made in calls:
                made.symbol = shared.name if made.symbol == name else made.symbol


def _tests_constants(callees: list[str]) -> bool:
    return any(callee.startswith("llvm.is.constant.") for callee in callees)


def _copies(module: Module, callers_first: list[str]) -> Counter[str]:
    """Count how often each function will be in the program, once all is inlined and unrolled."""
    copies = Counter(kernel.name for kernel in module.kernels)
    for name in callers_first:
        function = module.functions[name]
        unrolled = unrolling.copies_of_blocks(module, function)
        for block in function.blocks.values():
            for made in block.body:
                copies[made.symbol] += copies[name] * unrolled.get(block.name, 1)
    return copies


def _is_pure(function: Function, declared: set[str]) -> bool:
    """Whether it takes words and gives one, and does nothing else."""
    types = [function.result, *(argument.type for argument in function.arguments)]
    return all(type_ in (INT, FLOAT) for type_ in types) and all(
        name in primitives.HARDWARE or name.startswith(("llvm.", primitives.ANY_VALUE))
        for name in declared
    )


def _add_subroutine(module: Module, function: Function) -> Function:
    """Add a function that is never inlined, and into which this one will be."""
    shared = replace(function, name=function.name + SUFFIX, blocks={}, attachments={})
    shared.keywords, shared.attributes = ("internal", "noundef"), attributes.SUBROUTINE
    editor = Editor(shared)
    result = editor.call(function, *(Operand(a.type, a.name) for a in function.arguments))
    editor.add_block(*editor.take(), Instruction("ret", operands=[result]))
    module.functions[shared.name] = shared
    return shared
