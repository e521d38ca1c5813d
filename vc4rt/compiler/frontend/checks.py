"""Refuse what the device cannot run, on the user's own IR and so with the user's own lines."""

from __future__ import annotations

import re
from collections.abc import Container, Hashable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NoReturn

from vc4rt.compiler.diagnostics import ProgramError
from vc4rt.compiler.llvm.module import CASTS, Function, Instruction, Module
from vc4rt.compiler.llvm.types import Type
from vc4rt.compiler.primitives import source_name
from vc4rt.profiles import Profile

MAX_INSTRUCTIONS = 2_000_000  # in a kernel, after inlining and before optimisation
KERNEL_BODY = "__clang_ocl_kern_imp_"  # and a kernel's name: the function that the kernel calls

_FLOAT_ARITHMETIC = {"fadd", "fsub", "fmul", "fdiv", "frem", "fneg", "fcmp"}
_FLOAT_ARITHMETIC |= {cast for cast in CASTS if "fp" in cast}
_IMAGE_TYPES = ('target("spirv.Image', 'target("spirv.Sample')
_NO_HALF = "'half' arithmetic is not supported by this device; use vload_half and vstore_half"
_NO_IMAGES = "images and samplers are not supported in the {} profile"
_NO_LONG = "64-bit integers ('long' and 'ulong') are not supported in the {} profile"


def check_size(text: str) -> None:
    """Take what the kernels reach, before any time is spent on parsing it."""
    if text.count("\n  ") > MAX_INSTRUCTIONS:  # each is one indented line
        raise ProgramError(
            f"error: the program passes the limit of {MAX_INSTRUCTIONS} instructions"
        )


def check_constructs(module: Module, profile: Profile) -> None:
    for function in module.definitions:
        # Instructions that are alike in all that `_faults` looks at are judged once.
        alike = {_likeness(made): made for made in function.instructions()}.values()
        suspects = function.instructions() if any(any(_faults(m, profile)) for m in alike) else ()
        faults = [(made, why) for made in suspects for why in _faults(made, profile)]
        if faults:
            made, why = next((fault for fault in faults if module.locate(fault[0])), faults[0])
            users = (each for each in function.instructions() if made.name in each.names())
            # An alloca has no line, but what uses it has.
            refuse(module, function, made if module.locate(made) else next(users, None), why)
        for why in _parameter_faults(function, profile):
            refuse(module, function, None, why)


def _likeness(made: Instruction) -> Hashable:
    types = made.type, made.element, *[operand.type for operand in made.operands]
    return made.opcode, made.symbol, *map(id, types)  # the parser makes each type once


def _faults(made: Instruction, profile: Profile) -> Iterator[str]:
    own = made.element if made.opcode == "alloca" else made.type
    types = [own, *(operand.type for operand in made.operands)]
    # Indices and the sizes that LLVM's own functions take are not the user's 64-bit integers.
    is_index = "element" in made.opcode or made.opcode == "alloca"
    is_size = made.detail.startswith("llvm.") and made.type.kind == "void"
    for type_ in types:
        scalar = type_.scalar
        if scalar.bits > 32 or scalar.name:
            yield from _type_faults(type_, profile, allow_long=is_index or is_size)
        if scalar.bits == 16 and scalar.kind == "float" and made.opcode in _FLOAT_ARITHMETIC:
            yield _NO_HALF
    if made.detail == "printf" and not profile.printf:
        yield f"'printf' is not supported in the {profile.name} profile"


def _type_faults(type_: Type, profile: Profile, allow_long: bool = False) -> Iterator[str]:
    scalar = type_.scalar
    if scalar.kind == "float" and scalar.bits > 32:
        yield f"'double{type_.count or ''}' is not supported by this device"
    if scalar.kind == "int" and scalar.bits >= 64 and not (profile.int64 or allow_long):
        yield _NO_LONG.format(profile.name)
    if scalar.name.startswith(_IMAGE_TYPES) and not profile.images:
        yield _NO_IMAGES.format(profile.name)


def _parameter_faults(function: Function, profile: Profile) -> Iterator[str]:
    for argument in function.arguments:
        yield from _type_faults(argument.type, profile)
    for name in map(str, function.metadata.get("kernel_arg_base_type", ())):
        if re.fullmatch(r"image\dd\w*_t|sampler_t", name) and not profile.images:
            yield _NO_IMAGES.format(profile.name)
        if re.fullmatch(r"image2d\w*_(depth|msaa)_t", name):
            yield f"'{name}' is not supported by this device"
        if double := re.match(r"double\d*\b", name):
            yield f"'{double[0]}' is not supported by this device"
        if re.match(r"u?long\d*\b", name) and not profile.int64:
            yield _NO_LONG.format(profile.name)
    if "read_write" in function.metadata.get("kernel_arg_access_qual", ()):
        yield "'read_write' images are not supported by this device"


def check_defined(module: Module, missing: Container[str]) -> None:
    for name, variable in module.variables.items():
        if variable.definition.startswith("extern"):
            raise ProgramError(f"error: undefined variable '{name[1:]}'")
    for function in module.definitions:
        for made in function.instructions():
            if made.symbol in missing:
                refuse(module, function, made, f"undefined function '{made.detail}'")


def check_inlining(module: Module) -> None:
    """A QPU has no call stack, so each kernel must have a bounded size once inlined."""
    functions = {function.name: function for function in module.definitions}
    graph = {
        name: [made.symbol for made in function.instructions() if made.symbol in functions]
        for name, function in functions.items()
    }
    try:
        callees_first = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        caller = functions[cycle[0]]
        call = next(made for made in caller.instructions() if made.symbol == cycle[1])
        chain = " -> ".join(map(_display_name, cycle))
        refuse(module, caller, call, f"recursion is not allowed in OpenCL C: {chain}")
    sizes: dict[str, int] = {}
    for name in callees_first:
        own = sum(len(block.body) for block in functions[name].blocks.values())
        sizes[name] = own + sum(sizes[callee] for callee in graph[name])
        if sizes[name] > MAX_INSTRUCTIONS:
            message = (
                f"with its calls inlined, '{_display_name(name)}' passes the limit of "
                f"{MAX_INSTRUCTIONS} instructions"
            )
            refuse(module, functions[name], None, message)


def _display_name(symbol: str) -> str:
    return source_name(symbol).removeprefix(KERNEL_BODY)


def refuse(module: Module, function: Function, made: Instruction | None, message: str) -> NoReturn:
    location = (made and module.locate(made)) or function.location
    raise ProgramError(f"{location or f'in {_display_name(function.name)}'}: error: {message}")
