"""A program's way through the front end: read, link, check, add the built-ins, optimise."""

from __future__ import annotations

import re

import llvmlite.binding as llvm

from vc4rt.compiler import primitives
from vc4rt.compiler.diagnostics import MalformedError, ProgramError
from vc4rt.compiler.frontend import checks, clang
from vc4rt.compiler.frontend.passes import optimise
from vc4rt.compiler.job import Input, Language
from vc4rt.compiler.llvm.listing import Listing
from vc4rt.profiles import Profile

# SPIR's layout, with 32 bits as the one native width.
DATA_LAYOUT = (
    "e-p:32:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024"
    "-n32-G1"
)


def lower(module: llvm.ModuleRef, profile: Profile, reduce_strength: bool = True) -> str:
    """Check a whole program, link in the built-in functions that it calls, and optimise it."""
    listing = checked_listing(module, profile)
    _link_builtins(module)
    checks.check_defined(listing, _undefined(module))
    kernels = {name for name, function in listing.functions.items() if function.is_kernel}
    return optimise(module, kernels, reduce_strength)


def checked_listing(module: llvm.ModuleRef, profile: Profile) -> Listing:
    listing = Listing(str(module))
    checks.check_constructs(listing, profile)
    checks.check_inlining(listing)
    return listing


def link(modules: list[llvm.ModuleRef]) -> llvm.ModuleRef:
    for other in modules[1:]:
        try:
            modules[0].link_in(other)
        except RuntimeError as error:
            raise ProgramError(f"error: {error}") from None
    return modules[0]


def load(bitcode: bytes) -> llvm.ModuleRef:
    return _retarget(llvm.parse_bitcode(bitcode))


def _retarget(module: llvm.ModuleRef) -> llvm.ModuleRef:
    module.triple = "spir"
    module.data_layout = DATA_LAYOUT
    return module


def read_foreign(given: Input) -> llvm.ModuleRef:
    from vc4rt.compiler.frontend import spir, spirv

    try:
        if given.language is Language.BITCODE:
            original = llvm.parse_bitcode(given.data)
        elif given.language is Language.SPIRV:
            original = llvm.parse_assembly(spirv.translate(given.data))
        else:
            text = given.data.rstrip(b"\0").decode("utf-8-sig", errors="replace")
            original = llvm.parse_assembly(text)
        module = llvm.parse_assembly(spir.normalise(str(original)))
        module.verify()
    except (RuntimeError, UnicodeError) as error:
        detail = re.sub(r"^LLVM \w+ parsing error\n", "", str(error))
        where = f"{given.name}:" if given.language is Language.LLVM_TEXT else ""
        detail = re.sub(r"<string>:(\d+:\d+: )", lambda m: where and where + m[1], detail)
        raise MalformedError(f"the program is not valid {given.language}: {detail}") from None
    return _retarget(module)


def _undefined(module: llvm.ModuleRef) -> set[str]:
    declared = (function.name for function in module.functions if function.is_declaration)
    return {name for name in declared if not primitives.is_primitive(name)}


def _link_builtins(module: llvm.ModuleRef) -> None:
    wanted = _undefined(module)
    if not wanted:
        return
    from vc4rt.compiler.frontend.builtins import (
        source_for,  # many kernels need none, and it is large
    )

    source = primitives.DECLARATIONS + source_for(sorted(wanted))
    library = load(clang.compile_library(source))
    for function in library.functions:
        if not function.is_declaration and function.name not in wanted:
            function.linkage = "internal"  # so that it cannot clash with one of the program's
    module.link_in(library)
    if lacking := _undefined(module) - wanted:
        raise ProgramError(f"error: the built-in library lacks {', '.join(sorted(lacking))}")
