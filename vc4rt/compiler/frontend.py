"""The front half of the compiler, in this process: programs in, optimised LLVM IR out."""

from __future__ import annotations

from collections.abc import Sequence

import llvmlite.binding as llvm

from vc4rt.compiler import checks, clang, primitives
from vc4rt.compiler.diagnostics import ProgramError
from vc4rt.compiler.listing import Listing
from vc4rt.compiler.optimise import optimise
from vc4rt.compiler.options import parse_options
from vc4rt.profiles import DEFAULT, Profile

# SPIR's layout, with 32 bits as the one native width.
DATA_LAYOUT = (
    "e-p:32:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024"
    "-n32-G1"
)


def source_to_ir(source: str, options: str = "", profile: Profile = DEFAULT) -> str:
    """Return what the back end gets for this OpenCL C."""
    compiled = clang.compile_program(
        source.encode(), "program.cl", parse_options(options), {}, profile
    )
    module = link([compiled.bitcode])
    return finish(module, profile)


def link(bitcodes: Sequence[bytes]) -> llvm.ModuleRef:
    context = llvm.create_context()
    first, *others = (_load(bitcode, context) for bitcode in bitcodes)
    for other in others:
        try:
            first.link_in(other)
        except RuntimeError as error:
            raise ProgramError(f"error: {error}") from None
    return first


def finish(module: llvm.ModuleRef, profile: Profile) -> str:
    """Check a whole program, link in the built-in functions that it calls, and optimise it."""
    listing = Listing(str(module))
    checks.check_constructs(listing, profile)
    checks.check_inlining(listing)
    _link_builtins(module)
    checks.check_defined(listing, _undefined(module))
    kernels = {name for name, function in listing.functions.items() if function.is_kernel}
    return optimise(module, kernels)


def _load(bitcode: bytes, context: llvm.ContextRef) -> llvm.ModuleRef:
    module = llvm.parse_bitcode(bitcode, context)
    module.data_layout = DATA_LAYOUT
    return module


def _undefined(module: llvm.ModuleRef) -> set[str]:
    declared = (function.name for function in module.functions if function.is_declaration)
    return {name for name in declared if not primitives.is_primitive(name)}


def _link_builtins(module: llvm.ModuleRef) -> None:
    wanted = _undefined(module)
    if not wanted:
        return
    from vc4rt.compiler.builtins import source_for  # many kernels need none, and it is large

    source = primitives.DECLARATIONS + source_for(sorted(wanted))
    library = _load(clang.compile_library(source), module._context)
    for function in library.functions:
        if not function.is_declaration and function.name not in wanted:
            function.linkage = "internal"  # so that it cannot clash with one of the program's
    module.link_in(library)
    if lacking := _undefined(module) - wanted:
        raise ProgramError(f"error: the built-in library lacks {', '.join(sorted(lacking))}")
