"""A build from end to end, in this process: read, link, check, optimise, then the back end."""

from __future__ import annotations

import re

import llvmlite.binding as llvm

from vc4rt.compiler import checks, clang, primitives
from vc4rt.compiler.diagnostics import MalformedError, ProgramError
from vc4rt.compiler.job import Job, Language, Result, Unit
from vc4rt.compiler.listing import Listing
from vc4rt.compiler.optimise import optimise
from vc4rt.compiler.options import parse_options
from vc4rt.errors import BuildError
from vc4rt.profiles import DEFAULT, Profile
from vc4rt.qpu.executable import Executable

# SPIR's layout, with 32 bits as the one native width.
DATA_LAYOUT = (
    "e-p:32:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024"
    "-n32-G1"
)


def run(job: Job) -> Result:
    modules, log, included = [], "", set[str]()
    try:
        for unit in job.units:
            if unit.language is Language.OPENCL_C:
                compiled = clang.compile_program(
                    unit.data, unit.name, job.options, job.headers, job.profile
                )
                log += compiled.log
                included |= compiled.included
                modules.append(_load(compiled.bitcode))
            else:
                modules.append(_read_foreign(unit))
        return Result(_make(job, _link(modules)), log, tuple(sorted(included)))
    except BuildError as error:
        error.log = log + error.log
        raise


def source_to_ir(source: str, options: str = "", profile: Profile = DEFAULT) -> str:
    """Return what the back end gets for this OpenCL C, to study it or to test a later stage."""
    compiled = clang.compile_program(
        source.encode(), "program.cl", parse_options(options), {}, profile
    )
    return _lower(_load(compiled.bitcode), profile)


def _make(job: Job, module: llvm.ModuleRef) -> Executable | bytes:
    if job.goal == "read":
        return b""
    if job.goal == "bitcode":
        _checked_listing(module, job.profile)
        return bytes(module.as_bitcode())
    ir = _lower(module, job.profile, job.reduce_strength)
    from vc4rt.compiler.backend import compile_module  # only now, so that errors come sooner

    return compile_module(ir, job.profile)


def _lower(module: llvm.ModuleRef, profile: Profile, reduce_strength: bool = True) -> str:
    """Check a whole program, link in the built-in functions that it calls, and optimise it."""
    listing = _checked_listing(module, profile)
    _link_builtins(module)
    checks.check_defined(listing, _undefined(module))
    kernels = {name for name, function in listing.functions.items() if function.is_kernel}
    return optimise(module, kernels, reduce_strength)


def _checked_listing(module: llvm.ModuleRef, profile: Profile) -> Listing:
    listing = Listing(str(module))
    checks.check_constructs(listing, profile)
    checks.check_inlining(listing)
    return listing


def _link(modules: list[llvm.ModuleRef]) -> llvm.ModuleRef:
    for other in modules[1:]:
        try:
            modules[0].link_in(other)
        except RuntimeError as error:
            raise ProgramError(f"error: {error}") from None
    return modules[0]


def _load(bitcode: bytes) -> llvm.ModuleRef:
    return _retarget(llvm.parse_bitcode(bitcode))


def _retarget(module: llvm.ModuleRef) -> llvm.ModuleRef:
    module.triple = "spir"
    module.data_layout = DATA_LAYOUT
    return module


def _read_foreign(unit: Unit) -> llvm.ModuleRef:
    from vc4rt.compiler import spir, spirv

    try:
        if unit.language is Language.BITCODE:
            original = llvm.parse_bitcode(unit.data)
        elif unit.language is Language.SPIRV:
            original = llvm.parse_assembly(spirv.translate(unit.data))
        else:
            text = unit.data.rstrip(b"\0").decode("utf-8-sig", errors="replace")
            original = llvm.parse_assembly(text)
        module = llvm.parse_assembly(spir.normalise(str(original)))
        module.verify()
    except (RuntimeError, UnicodeError) as error:
        detail = re.sub(r"^LLVM \w+ parsing error\n", "", str(error))
        where = f"{unit.name}:" if unit.language is Language.LLVM_TEXT else ""
        detail = re.sub(r"<string>:(\d+:\d+: )", lambda m: where and where + m[1], detail)
        raise MalformedError(f"the program is not valid {unit.language}: {detail}") from None
    return _retarget(module)


def _undefined(module: llvm.ModuleRef) -> set[str]:
    declared = (function.name for function in module.functions if function.is_declaration)
    return {name for name in declared if not primitives.is_primitive(name)}


def _link_builtins(module: llvm.ModuleRef) -> None:
    wanted = _undefined(module)
    if not wanted:
        return
    from vc4rt.compiler.builtins import source_for  # many kernels need none, and it is large

    source = primitives.DECLARATIONS + source_for(sorted(wanted))
    library = _load(clang.compile_library(source))
    for function in library.functions:
        if not function.is_declaration and function.name not in wanted:
            function.linkage = "internal"  # so that it cannot clash with one of the program's
    module.link_in(library)
    if lacking := _undefined(module) - wanted:
        raise ProgramError(f"error: the built-in library lacks {', '.join(sorted(lacking))}")
