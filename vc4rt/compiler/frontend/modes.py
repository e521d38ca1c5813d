"""Optimises a kernel anew once its *modes* are known: its samplers and its images' formats.

Code for any mode is too large for LLVM to unroll or to simplify, and the back end could not make
up for that. So a program with modes keeps a *template*, which is its IR before optimisation.
"""

from __future__ import annotations

from collections.abc import Sequence

import llvmlite.binding as llvm

from vc4rt.compiler.frontend import native, passes
from vc4rt.compiler.frontend.passes.images import BODY_SUFFIX
from vc4rt.compiler.llvm.editing import constant, replace_uses
from vc4rt.compiler.llvm.parser import parse
from vc4rt.signature import AddressSpace


def template(module: llvm.ModuleRef) -> str | None:
    """Take a complete program, which is about to be optimised. Return None if it has no modes."""
    if not any(function.name.endswith(BODY_SUFFIX) for function in module.functions):
        return None  # a quick look, which saves most programs the parsing
    functions = parse(str(module), bodies=False).functions
    if not any(function.modes for function in functions.values()):
        return None
    kernels = {name for name, function in functions.items() if function.is_kernel}
    passes.keep_only(module, kernels | _constants(module))
    return str(module)


def bind(text: str, kernel: str, values: Sequence[int | None]) -> str:
    """Return what the back end takes for one kernel of a template, given its arguments' values."""
    module = native.from_text(text)
    passes.keep_only(module, {kernel} | _constants(module))
    parsed = parse(str(module), locations=False)
    function = parsed.functions[kernel]
    known = ((function.arguments[index], values[index]) for index in function.modes)
    replace_uses(function, {a.name: constant(a.type, n) for a, n in known if n is not None})
    bound = passes.optimise(native.from_model(parsed), reduce_strength=True)
    made = parse(bound, bodies=False).variables
    if any(variable.read_only and name not in parsed.variables for name, variable in made.items()):
        # LLVM has made a table, which only the general text has at the right place.
        return passes.optimise(native.from_text(text), reduce_strength=True)
    return bound


def _constants(module: llvm.ModuleRef) -> set[str]:
    """All versions share one segment of these, so LLVM must leave them as they are."""
    space = f"addrspace({AddressSpace.CONSTANT:d})"
    return {variable.name for variable in module.global_variables if space in str(variable.type)}
