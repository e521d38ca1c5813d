"""OpenCL C to unoptimised LLVM bitcode, by the clang inside the ziglang wheel."""

from __future__ import annotations

import codecs
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import ziglang

from vc4rt.compiler.diagnostics import ProgramError
from vc4rt.compiler.frontend import expansion, extensions
from vc4rt.compiler.frontend.options import Options
from vc4rt.profiles import DEFAULT, Profile

MAX_LOG_BYTES = 1 << 20
PRELUDE = Path(__file__).with_name("prelude.h")

_DOUBLES = PRELUDE.with_name("doubles.h")
_SLOW_SECONDS = 0.5  # few programs take clang longer, and only those have their macros looked at
_MOST_PARENTS = 32
_MAIN = "vc4rt-main.cl"  # the program stands among its embedded headers, so it finds those first
_SCALARS = ("char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "float", "double")
_TYPES = (
    *(f"{scalar}{width}" for scalar in _SCALARS for width in ("", 2, 3, 4, 8, 16)),
    *("size_t", "ptrdiff_t", "intptr_t", "uintptr_t"),
)
_COMMAND = (
    str(Path(ziglang.__file__).with_name("zig")),
    *(
        "clang",
        "-cc1",
        "-x",
        "cl",
        "-fdeclare-opencl-builtins",
    ),
    *("-nostdsysteminc", "-nobuiltininc", "-ferror-limit", "20"),
    *("-cl-single-precision-constant", "-cl-kernel-arg-info", "-ffp-contract=off"),
    # Kernels in the wild pun types, read unset variables and loop for ever. None of it may
    # license the optimiser to delete code.
    *("-relaxed-aliasing", "-no-enable-noundef-analysis", "-fno-finite-loops"),
    "-Wno-psabi",
    *(f"-Das_{name}(...)=__builtin_astype((__VA_ARGS__), {name})" for name in _TYPES),
)
_FP64 = ("cl_khr_fp64", "__opencl_c_fp64")
_TARGET = ("-triple", "spir", "-O2")
_BITCODE = ("-emit-llvm-bc", "-disable-llvm-passes")
# Kernels were written for compilers that only warn of these.
_LENIENT = tuple(
    f"-Wno-error={name}"
    for name in ("incompatible-pointer-types", "int-conversion", "implicit-int")
)
_LINES = ("-debug-info-kind=line-tables-only", "-fdebug-compilation-dir=.")


@dataclass(frozen=True)
class Source:
    text: bytes
    name: str
    options: Options
    headers: Mapping[str, bytes]
    profile: Profile
    doubles: bool = False  # accept the type, though the device lacks it
    gnu_inline: bool = False  # an inline definition is an ordinary one too


class Compiled(NamedTuple):
    bitcode: bytes
    log: str
    included: set[str]  # the path of each file that it read from the disk


def command(profile: Profile, version: int = Options.version) -> list[str]:
    """Return the start of a clang command that sees the language as the device has it."""
    return [*_language(profile, version), "-include", str(PRELUDE)]


def _language(profile: Profile, version: int, more: tuple[str, ...] = ()) -> list[str]:
    offered = (*extensions.offered(profile, version), *more)
    known = ",+".join(["-all", *(name for name in offered if name in extensions.REGISTRY)])
    return [
        *_COMMAND,
        f"-cl-std=CL{version // 100}.{version // 10 % 10}",
        f"-cl-ext={known}",
        *(f"-U{name}" for name in ("__IMAGE_SUPPORT__", *extensions.REGISTRY)),
        *(f"-D{name}=1" for name in (*offered, *["__IMAGE_SUPPORT__"] * profile.images)),
        # Without this clang declares no built-in that takes a global, local or private pointer.
        "-D__opencl_c_named_address_space_builtins=1",
    ]


def compile_program(source: Source) -> Compiled:
    """Look for includes among the headers, then in each -I directory, then in the working one."""
    options = source.options
    macros = [flag for flag in options.flags if flag.startswith(("-D", "-U"))]
    spelled = "".join(f"\\{byte:03o}" for byte in os.fsencode(source.name))
    # A program may be several files end to end, each with its byte-order mark.
    text = re.sub(rb"(?m)^" + codecs.BOM_UTF8, b"", source.text).rstrip(b"\0")
    text = b"".join([*map(_directive, macros), f'#line 1 "{spelled}"\n'.encode(), text])
    with tempfile.TemporaryDirectory(prefix="vc4rt-") as scratch:
        listing = Path(scratch, "included")
        embedded = _write_headers(Path(scratch, "headers"), {**source.headers, _MAIN: text})
        flags = [
            *(f"-f{kind}-prefix-map={embedded}/=" for kind in ("debug", "macro")),
            *(f"-I{path}" for path in (embedded, *options.include_directories, ".")),
            *(() if "-Werror" in options.flags else _LENIENT),
            *(flag for flag in options.flags if not flag.startswith(("-D", "-U"))),
            *["-fgnu89-inline"] * source.gnu_inline,
            *(*_TARGET, str(embedded / _MAIN)),
        ]
        start = [*command(source.profile, options.version), *flags]
        listed = ("-header-include-file", str(listing))

        def source_bytes() -> int:
            return len(text) + sum(map(os.path.getsize, _listed(listing)))

        check = partial(expansion.check, [*start, "-E", "-P"], source_bytes)
        run = partial(_run, hidden=f"{embedded}/")
        log = ""
        if source.doubles:
            # The program's own #ifdefs must find no doubles, but clang declares the built-in
            # functions for them only where the extension's macro is defined.
            expanded, log = run([*start, "-include", str(_DOUBLES), "-E", *listed], if_slow=check)
            (embedded / _MAIN).write_bytes(expanded)
            start = [*_language(source.profile, options.version, _FP64), *flags]
            try:
                bitcode, more = run([*start, *_BITCODE, *_LINES])
            except ProgramError as error:
                if "is ambiguous" not in error.log:
                    raise
                # In fma(d, d, 2.0) the literal is a float, so no overload is the best.
                bitcode, more = run([*start, *(f"-U{name}" for name in _FP64), *_BITCODE, *_LINES])
        else:
            bitcode, more = run([*start, *_BITCODE, *_LINES, *listed], if_slow=check)
        own = (scratch, str(PRELUDE), str(_DOUBLES))
        included = {path for path in _listed(listing) if not path.startswith(own)}
    return Compiled(bitcode, log + more, included)


def compile_library(source: str) -> bytes:
    flags = (*_TARGET, *_BITCODE, *_LINES, "-fdollars-in-identifiers", "-w")
    with tempfile.TemporaryFile() as file:
        file.write(source.encode())
        file.seek(0)
        return _run([*command(DEFAULT), *flags, "-"], file)[0]


def _directive(option: str) -> bytes:
    """As a flag, a macro would come before the prelude, and replace the words that that uses."""
    head, equals, value = option[2:].partition("=")
    define = f"#define {head} {value if equals else 1}\n\n" * option.startswith("-D")
    return os.fsencode(f'#line 1 "<command line>"\n#undef {head.partition("(")[0]}\n{define}')


def _listed(listing: Path) -> set[str]:
    lines = listing.read_bytes().split(b"\n")[:-1] if listing.exists() else []
    return {os.fsdecode(re.sub(rb"\\(.)", rb"\1", line)) for line in lines}


def _write_headers(root: Path, headers: Mapping[str, bytes]) -> Path:
    """Return the folder that their names start from, which lies deep enough for each "../"."""
    depth = max(name.split("/").count("..") for name in headers)
    folder = root.joinpath(*["vc4rt"] * min(depth, _MOST_PARENTS))
    for name, text in headers.items():
        try:
            if not name or os.path.isabs(name) or name.split("/").count("..") > _MOST_PARENTS:
                raise ValueError(f"it must be a relative path, with at most {_MOST_PARENTS} '..'")
            os.makedirs((folder / name).parent, exist_ok=True)
            (folder / name).write_bytes(text.rstrip(b"\0"))
        except (OSError, ValueError) as error:
            raise ProgramError(f"error: bad header name {name!r}: {error}") from None
    return folder


def _run(
    arguments: list[str],
    source: IO[bytes] | int = subprocess.DEVNULL,
    hidden: str = "",
    if_slow: Callable[[], None] = lambda: None,
) -> tuple[bytes, str]:
    pipe = subprocess.PIPE
    with subprocess.Popen([*arguments, "-o", "-"], stdin=source, stdout=pipe, stderr=pipe) as clang:
        try:
            output, errors = clang.communicate(timeout=_SLOW_SECONDS)
        except subprocess.TimeoutExpired:
            clang.send_signal(signal.SIGSTOP)  # it may be taking memory fast
            try:
                if_slow()
            except BaseException:
                clang.kill()
                raise
            clang.send_signal(signal.SIGCONT)
            output, errors = clang.communicate()
    log = errors[:MAX_LOG_BYTES].decode(errors="replace").replace(hidden, "")
    log = log.replace(f"{PRELUDE.parent}/", "")
    if clang.returncode < 0:
        if "out of memory" in log or "bad_alloc" in log:
            raise MemoryError
        log += f"error: clang stopped on signal {-clang.returncode}; is the code nested too deeply?"
    if clang.returncode or not output:
        raise ProgramError(log)
    return output, log
