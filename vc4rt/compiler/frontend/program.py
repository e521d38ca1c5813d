"""A program's way through the front end: read, link, check, add the built-ins, optimise."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding as llvm

from vc4rt.compiler import primitives
from vc4rt.compiler.diagnostics import MalformedError, ProgramError
from vc4rt.compiler.frontend import checks, clang, modes, native, passes
from vc4rt.compiler.frontend.options import Options
from vc4rt.compiler.frontend.passes import float_calls, images, vector_stores
from vc4rt.compiler.job import Input, Language
from vc4rt.compiler.llvm import sources
from vc4rt.compiler.llvm.module import Module, UnsupportedError
from vc4rt.compiler.llvm.parser import parse
from vc4rt.profiles import Profile

# SPIR's layout, with 32 bits as the one native width.
DATA_LAYOUT = (
    "e-p:32:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024"
    "-n32-G1"
)


class Translated(NamedTuple):
    module: llvm.ModuleRef
    log: str = ""
    included: frozenset[str] = frozenset()


class Lowered(NamedTuple):
    text: str
    kept: str


def read(
    given: Input, options: Options, headers: Mapping[str, bytes], profile: Profile
) -> Translated:
    if given.language is not Language.OPENCL_C:
        return _read_foreign(given)
    source = clang.Source(given.data, given.name, options, headers, profile)
    source, compiled = _compiled(source)
    module = _load(compiled.bitcode)
    if _lacks_inline_kernels(module) or _may_lack_inline_functions(module):
        # To C99, an inline definition is only a hint: clang drops a kernel, or a `noinline` one.
        with suppress(ProgramError):
            spare = _load(clang.compile_program(replace(source, gnu_inline=True)).bitcode)
            for value in (*spare.functions, *spare.global_variables):
                if not value.is_declaration and value.linkage == llvm.Linkage.external:
                    value.linkage = "weak_odr"
            module = link([module, spare])
    if source.doubles:
        module = _with_narrow_printf(module)
    return Translated(module, compiled.log, frozenset(compiled.included))


def with_sources(translated: Translated, given: Input, headers: Mapping[str, bytes]) -> Translated:
    """Keep the text of each file in the module, for check mode to quote."""
    files = {path: Path(path).read_bytes() for path in sorted(translated.included)}
    files = {given.name: given.data, **headers, **files}
    texts = {name: data.decode("utf-8-sig", errors="replace") for name, data in files.items()}
    functions = (each.name for each in translated.module.functions if not each.is_declaration)
    holder = _retarget(
        native.from_text(sources.module_of(texts, map(primitives.source_name, functions)))
    )
    return translated._replace(module=link([translated.module, holder]))


def _compiled(source: clang.Source) -> tuple[clang.Source, clang.Compiled]:
    """If clang stumbles over `double`, let it through, and leave `check` to see who reaches it."""
    try:
        return source, clang.compile_program(source)
    except ProgramError as error:
        if not re.search(r"error: .*(?:double|DBL_)", error.log):
            raise
    source = replace(source, doubles=True)
    return source, clang.compile_program(source)


def _lacks_inline_kernels(module: llvm.ModuleRef) -> bool:
    """clang leaves the function that has such a kernel's body."""
    names = {function.name for function in module.functions}
    return any(name.removeprefix(checks.KERNEL_BODY) not in names for name in names)


def _may_lack_inline_functions(module: llvm.ModuleRef) -> bool:
    """Built-in functions are declared too, and all their names are mangled."""
    lacking = {name for name in _undefined(module) if not images.is_builtin(name)}
    if any(not name.startswith("_Z") for name in lacking):
        return True
    if lacking:
        from vc4rt.compiler.frontend.builtins import is_builtin

        return not all(map(is_builtin, lacking))
    return False


def _with_narrow_printf(module: llvm.ModuleRef) -> llvm.ModuleRef:
    from vc4rt.compiler.frontend.spir import narrow_printf

    with _as_build_errors():
        parsed = parse(str(module), locations=False)
    for function in parsed.definitions:
        narrow_printf(function)
    return native.from_model(parsed)


def link(modules: list[llvm.ModuleRef]) -> llvm.ModuleRef:
    try:
        return native.linked(*modules) if modules[1:] else modules[0]
    except RuntimeError as error:
        raise ProgramError(f"error: {error}") from None


def check(module: llvm.ModuleRef, profile: Profile) -> Module:
    """Cut a module down to what its kernels reach, check that, and return it parsed."""
    with _as_build_errors():
        outline = parse(text := str(module), bodies=False)
        passes.keep_only(module, {name for name, f in outline.functions.items() if f.is_kernel})
        left = len([*module.functions, *module.global_variables])
        if left < len(outline.functions) + len(outline.variables):
            text = str(module)
        checks.check_size(text)
        parsed = parse(text, locations=False)
    checks.check_constructs(parsed, profile)
    checks.check_inlining(parsed)
    return parsed


def complete(module: llvm.ModuleRef, profile: Profile) -> llvm.ModuleRef:
    """Check a whole program, and link in the built-in functions that it calls.

    Nothing has been optimised yet, so the result still has every access that the source makes.
    """
    parsed = check(module, profile)
    edits = [run(parsed) for run in (images.lower, vector_stores.narrow, float_calls.use_library)]
    if any(edits):
        module = native.from_model(parsed)
    module = _with_builtins(module)
    checks.check_defined(parsed, _undefined(module))
    passes.keep_only(module, {kernel.name for kernel in parsed.kernels})
    return module


def lower(module: llvm.ModuleRef, reduce_strength: bool = True) -> Lowered:
    """Take a complete program. Return the back end's text, and that to keep for specialising."""
    template = modes.template(module)
    with _as_build_errors():
        text = passes.optimise(module, reduce_strength)
    return Lowered(text, template or text)


@contextmanager
def _as_build_errors() -> Iterator[None]:
    try:
        yield
    except UnsupportedError as error:
        place = f"{error.location}: " if error.location else ""
        raise ProgramError(f"{place}error: {error} is not supported on this device") from None


def _load(bitcode: bytes) -> llvm.ModuleRef:
    return _retarget(native.from_bitcode(bitcode))


def _retarget(module: llvm.ModuleRef) -> llvm.ModuleRef:
    module.triple = "spir"
    module.data_layout = DATA_LAYOUT
    return module


def _read_foreign(given: Input) -> Translated:
    from vc4rt.compiler.frontend import spir, spirv

    try:
        if given.language is Language.BITCODE:
            original = native.from_bitcode(given.data)
        elif given.language is Language.SPIRV:
            original = native.from_text(spirv.translate(given.data))
        else:
            text = given.data.rstrip(b"\0").decode("utf-8-sig", errors="replace")
            original = native.from_text(text)
        with _as_build_errors():
            parsed = parse(str(original), locations=False)
        spir.normalise(parsed)
        module = native.from_model(parsed)
        module.verify()
    # The parser expects valid IR, but LLVM's verifier refuses some of what `normalise` mends.
    except (RuntimeError, ValueError, LookupError) as error:
        detail = re.sub(r"^LLVM \w+ parsing error\n", "", str(error))
        where = f"{given.name}:" if given.language is Language.LLVM_TEXT else ""
        detail = re.sub(r"<string>:(\d+:\d+: )", lambda m: where and where + m[1], detail)
        raise MalformedError(f"the program is not valid {given.language}: {detail}") from None
    log = spirv.warning(given.data) if given.language is Language.SPIRV else ""
    return Translated(_retarget(module), log)


def _undefined(module: llvm.ModuleRef) -> set[str]:
    declared = (function.name for function in module.functions if function.is_declaration)
    return {name for name in declared if not primitives.is_primitive(name)}


def _with_builtins(module: llvm.ModuleRef) -> llvm.ModuleRef:
    wanted = _undefined(module)
    if not wanted:
        return module
    from vc4rt.compiler.frontend.builtins import source_for  # large, and many kernels need none

    source = primitives.DECLARATIONS + source_for(sorted(wanted))
    library = _load(clang.compile_library(source))
    for function in library.functions:
        if not function.is_declaration and function.name not in wanted:
            function.linkage = "internal"  # so that it cannot clash with one of the program's
    module = link([module, library])
    if lacking := _undefined(module) - wanted:
        raise ProgramError(f"error: the built-in library lacks {', '.join(sorted(lacking))}")
    return module
