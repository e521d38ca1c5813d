"""Replace what a program tells the optimiser about its functions by what is true on a QPU.

Each compiler attaches attributes of its own, and most are promises, such as "never undefined" or
"always returns". LLVM deletes the paths that break one, so only those that are needed stay.
"""

from __future__ import annotations

import dataclasses
import re

from vc4rt.compiler import primitives
from vc4rt.compiler.llvm.editing import replace_types
from vc4rt.compiler.llvm.module import Attributes, Function, Module
from vc4rt.compiler.llvm.types import POINTER, Type
from vc4rt.signature import AddressSpace

# No calls to a C library, no lookup tables in memory, and address 0 is an address like any other.
_DEFINED = ("nounwind", "null_pointer_is_valid", '"no-builtins"', '"no-jump-tables"="true"')
_INLINED = ("alwaysinline", "convergent", *_DEFINED)
SUBROUTINE = ("noinline", "willreturn", "memory(none)", *_DEFINED)
PURE = ("nounwind", "willreturn", "speculatable", "memory(none)")
_LINKAGE = ("internal", "spir_kernel")
_PASSING = ("byval(", "elementtype(", "immarg")
_BUFFER_ALIGNMENT = 128  # the back end aligns everything else as it is declared
_EVENT = 'target("spirv.Event")'
_SPELT_OUT_VECTOR = re.compile(r" __attribute__\(\(ext_vector_type\((\d+)\)\)\)")


def replace(module: Module) -> None:
    # LLVM takes `restrict` to mean that not even other work-items write there meanwhile.
    restrict = not module.calls({"barrier", *primitives.FENCES, *primitives.ATOMICS})
    has_events = any(_has_event(function) for function in module.functions.values())
    for function in module.functions.values():
        if not function.name.startswith("llvm."):  # LLVM knows its own
            _replace_in_header(function, restrict)
        for made in function.instructions():
            kinds = ("dbg", "llvm.loop", *("alias.scope", "noalias") * restrict)
            made.attachments = {k: node for k, node in made.attachments.items() if k in kinds}
            if made.opcode == "call":
                # The back end reads the alignments of a memcpy.
                kept = (*_PASSING, "align ")
                made.attributes = [_only(words, *kept) for words in made.attributes]
                made.suffix = ""
        if has_events:
            replace_types(function, _event_as_pointer)
        _name_vector_types(module, function)


def _only(attributes: Attributes, *kept: str) -> Attributes:
    return tuple(word for word in attributes if word.startswith(kept))


def _replace_in_header(function: Function, restrict: bool) -> None:
    name = primitives.source_name(function.name)
    # A call whose convention is not its callee's counts as unreachable, so none has any.
    function.keywords = _only(function.keywords, *_LINKAGE)
    if function.blocks:
        function.attributes = _INLINED
    else:  # what the device gives is some value, and never undef
        function.keywords = ("noundef",) * (function.result.kind != "void")
        is_pure = name in primitives.WORK_ITEM or name in primitives.HARDWARE
        function.attributes = (
            PURE if is_pure else ("nounwind", *["convergent"] * (name == "barrier"))
        )
    for index, argument in enumerate(function.arguments):
        kept = [*_PASSING, *["noalias"] * restrict]
        is_buffer = argument.type.space in (AddressSpace.GLOBAL, AddressSpace.CONSTANT)
        provided = not is_buffer or argument.alignment <= _BUFFER_ALIGNMENT
        kept += ["align "] * bool((function.is_kernel and provided) or argument.by_value)
        attributes = (*_only(argument.attributes, *kept), *["noundef"] * function.is_kernel)
        function.arguments[index] = dataclasses.replace(argument, attributes=attributes)


def _has_event(function: Function) -> bool:
    types = [function.result, *(argument.type for argument in function.arguments)]
    return any(type_.name == _EVENT for type_ in types)


def _event_as_pointer(type_: Type) -> Type:
    """That is what event_t is in older compilers' IR, which must agree with our library's."""
    return POINTER if type_.name == _EVENT else type_


def _name_vector_types(module: Module, function: Function) -> None:
    """clang spells out a parameter's base type where OpenCL says "float4"."""
    for kind in ("kernel_arg_type", "kernel_arg_base_type"):
        if node := function.attachments.get(kind):
            names = [_SPELT_OUT_VECTOR.sub(r"\1", name) for name in module.metadata.items(node)]
            function.attachments[kind] = module.metadata.add(names)
