"""Bring LLVM IR from other compilers, SPIR 1.2 included, to the form that our clang gives."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace

from vc4rt.compiler.diagnostics import ProgramError
from vc4rt.compiler.llvm.editing import Editor, declare, definitions
from vc4rt.compiler.llvm.module import Function, Instruction, Module, Operand
from vc4rt.compiler.llvm.reader import narrow
from vc4rt.compiler.llvm.strings import unquote
from vc4rt.compiler.llvm.types import FLOAT, INT, POINTER, VOID

_GENERIC_WAIT = "_Z17wait_group_eventsiPU3AS49ocl_event"
_WAIT = "_Z17wait_group_eventsiP9ocl_event"


def normalise(module: Module) -> None:
    target = unquote(module.preamble.get("target triple", "spir")).partition("-")[0]
    if target not in ("spir", "spirv32"):
        raise ProgramError(f"error: the IR is for '{target}'; compile it with -target spir")
    attach_kernel_metadata(module)
    rename_old_symbols(module)
    for function in module.definitions:
        wait_on_private_events(module, function)
        narrow_printf(function)
        for made in function.instructions():
            made.records = ()  # they describe variables, and only lines are kept
            if made.opcode == "call":  # LLVM no longer allows this convention in a call
                made.attributes[:1] = [
                    tuple(word for word in words if word != "spir_kernel")
                    for words in made.attributes[:1]
                ]


def attach_kernel_metadata(module: Module) -> None:
    """Move each kernel's metadata from SPIR 1.2's one list onto the kernel itself."""
    metadata = module.metadata
    for node in metadata.items("!opencl.kernels"):
        pointer, *children = metadata.items(node) or [""]
        function = module.functions.get(unquote(pointer.removeprefix("ptr @")))
        if function and function.blocks:
            kept = (word for word in function.keywords if not word.startswith("spir_"))
            function.keywords = (*kept, "spir_kernel")
            for tag, *items in filter(None, map(metadata.items, children)):
                if (kind := unquote(tag[1:])).isidentifier():
                    function.attachments[kind] = metadata.add(items)
    metadata.nodes.pop("!opencl.kernels", None)


def rename_old_symbols(module: Module) -> None:
    """SPIR 1.2 mangles a pointer's qualifiers before its address space."""

    def renamed(symbol: str) -> str:
        return re.sub(r"P([VK]+)(U3AS\d)", r"P\2\1", symbol) if symbol[:2] == "_Z" else symbol

    for function in module.functions.values():
        function.name = renamed(function.name)
        for made in function.instructions():
            made.symbol = renamed(made.symbol)
    module.functions = {function.name: function for function in module.functions.values()}


def wait_on_private_events(module: Module, function: Function) -> None:
    """Before version 16, clang passed the list of events as a generic pointer."""

    def rule(made: Instruction) -> list[Instruction] | None:
        if made.symbol != _GENERIC_WAIT or len(made.operands) != 2:
            return None
        count, events = made.operands
        wait = declare(module, _WAIT, VOID, [INT, POINTER])
        editor.call(wait, count, editor.op("addrspacecast", POINTER, events))
        return []

    if _GENERIC_WAIT in module.functions:
        editor = Editor(function)
        editor.rewrite(rule)


def narrow_printf(function: Function) -> None:
    """A compiler that assumes double widens printf's floats, in a program that has no double."""
    calls = [made for made in function.instructions() if made.symbol == "printf"]
    if not calls:
        return
    made_by = definitions(function)

    def narrowed(operand: Operand) -> Operand:
        type_, value = operand.type, operand.value
        if type_.scalar.kind != "float" or type_.scalar.bits != 64:
            return operand
        if isinstance(value, tuple):
            return Operand(type_.of(FLOAT), tuple(map(narrowed, value)))
        if isinstance(value, int) and _fits_a_float(value):
            return Operand(type_.of(FLOAT), narrow(value >> 29 << 29))
        widening = made_by.get(value)
        return widening.operands[0] if widening and widening.opcode == "fpext" else operand

    for call in calls:
        call.operands = list(map(narrowed, call.operands))
    uses = Counter(name for made in function.instructions() for name in made.names())
    for name, block in function.blocks.items():
        used = [made for made in block.body if made.opcode != "fpext" or uses[made.name]]
        function.blocks[name] = replace(block, body=used)


def _fits_a_float(double: int) -> bool:
    exponent = double >> 52 & 0x7FF
    return exponent == 0x7FF or exponent - 1023 < 128
