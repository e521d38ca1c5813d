"""Refuse what the device cannot run, on the user's own IR and so with the user's own lines."""

from __future__ import annotations

import re
from collections.abc import Container
from graphlib import CycleError, TopologicalSorter
from typing import NoReturn

from vc4rt.compiler.diagnostics import ProgramError
from vc4rt.compiler.llvm.listing import SYMBOL, Function, Listing, unquote
from vc4rt.compiler.primitives import source_name
from vc4rt.profiles import Profile

MAX_INSTRUCTIONS = 2_000_000  # in a kernel, after inlining and before optimisation

_NAMES = re.compile(rf"[%@!](?:{SYMBOL})|^(?:{SYMBOL}):|;.*")
_UNSUPPORTED = {
    r"\b(?:double|fp128|x86_fp80)\b": "'double' is not supported by this device",
    r"\b(?:f(?:add|sub|mul|div|rem|neg|cmp|ptrunc|pext|pto[su]i)|[su]itofp)\b.*\bhalf\b": (
        "'half' arithmetic is not supported by this device; use vload_half and vstore_half"
    ),
    r'target\("spirv\.(?:Image|Sampler|SampledImage)': "images are not supported by this device",
    r"\bcall .*\basm\b": "inline assembly is not supported",
}
_NO_LONG = "64-bit integers ('long' and 'ulong') are not supported in the {} profile"


def check_constructs(listing: Listing, profile: Profile) -> None:
    rules = dict(_UNSUPPORTED)
    if not profile.int64:
        # Indices and the sizes that LLVM's own functions take are not the user's 64-bit integers.
        rules[r"^(?!.*(?:alloca|getelementptr|element|call void)).*\bi64\b"] = _NO_LONG.format(
            profile.name
        )
    for function in listing.functions.values():
        for pattern, message in rules.items():
            search = re.compile(pattern).search
            lines = (*function.lines, function.header)
            found = [line for line in lines if search(line) and search(_NAMES.sub("", line))]
            if found:
                _refuse(listing, function, next(filter(listing.position, found), ""), message)
        for callee, line in function.calls:
            if callee == "printf" and not profile.printf:
                message = f"'printf' is not supported in the {profile.name} profile"
                _refuse(listing, function, line, message)
        _check_parameters(listing, function, profile)


def _check_parameters(listing: Listing, function: Function, profile: Profile) -> None:
    node = re.search(r"!kernel_arg_base_type !(\d+)", function.header)
    types = listing.metadata[node[1]] if node else ""
    if re.search(r'"(?:image\dd\w*_t|sampler_t)"', types):
        _refuse(listing, function, "", "images and samplers are not supported by this device")
    if not profile.int64 and re.search(r'"u?long\d*\b', types):
        _refuse(listing, function, "", _NO_LONG.format(profile.name))


def check_defined(listing: Listing, missing: Container[str]) -> None:
    if variable := re.search(rf"^@({SYMBOL}) = extern", listing.text, re.MULTILINE):
        raise ProgramError(f"error: undefined variable '{unquote(variable[1])}'")
    for function in listing.functions.values():
        for callee, line in function.calls:
            if callee in missing:
                _refuse(listing, function, line, f"undefined function '{source_name(callee)}'")


def check_inlining(listing: Listing) -> None:
    """A QPU has no call stack, so each kernel must have a bounded size once inlined."""
    functions = listing.functions
    graph = {
        name: [callee for callee, _ in function.calls if callee in functions]
        for name, function in functions.items()
    }
    try:
        callees_first = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        caller = functions[cycle[0]]
        chain = " -> ".join(map(_display_name, cycle))
        message = f"recursion is not allowed in OpenCL C: {chain}"
        _refuse(listing, caller, dict(caller.calls)[cycle[1]], message)
    sizes: dict[str, int] = {}
    for name in callees_first:
        sizes[name] = len(functions[name].lines) + sum(sizes[callee] for callee in graph[name])
        if sizes[name] > MAX_INSTRUCTIONS:
            message = (
                f"with its calls inlined, '{_display_name(name)}' passes the limit of "
                f"{MAX_INSTRUCTIONS} instructions"
            )
            _refuse(listing, functions[name], "", message)


def _display_name(symbol: str) -> str:
    return source_name(symbol).removeprefix("__clang_ocl_kern_imp_")


def _refuse(listing: Listing, function: Function, line: str, message: str) -> NoReturn:
    position = listing.position(line) or listing.position(function.header)
    raise ProgramError(f"{position or f'in {_display_name(function.name)}'}: error: {message}")
