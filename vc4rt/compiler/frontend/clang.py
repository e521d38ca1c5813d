"""OpenCL C to unoptimised LLVM bitcode, by the clang inside the ziglang wheel."""

from __future__ import annotations

import codecs
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import ziglang

from vc4rt.compiler.diagnostics import ProgramError
from vc4rt.compiler.frontend import extensions
from vc4rt.compiler.frontend.options import Options
from vc4rt.profiles import DEFAULT, Profile

MAX_LOG_BYTES = 1 << 20
PRELUDE = Path(__file__).with_name("prelude.h")

_MAIN = "vc4rt-main.cl"  # the program stands among its embedded headers, so it finds those first
_SCALARS = ("char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "float")
_TYPES = (
    *(f"{scalar}{width}" for scalar in _SCALARS for width in ("", 2, 3, 4, 8, 16)),
    *("size_t", "ptrdiff_t", "intptr_t", "uintptr_t"),
)
_COMMAND = (
    str(Path(ziglang.__file__).with_name("zig")),
    *("clang", "-cc1", "-x", "cl", "-fdeclare-opencl-builtins", "-include", str(PRELUDE)),
    *("-nostdsysteminc", "-nobuiltininc", "-ferror-limit", "20"),
    *("-cl-single-precision-constant", "-cl-kernel-arg-info", "-ffp-contract=off"),
    # Kernels in the wild pun types, read unset variables and loop for ever. None of it may
    # license the optimiser to delete code.
    *("-relaxed-aliasing", "-no-enable-noundef-analysis", "-fno-finite-loops"),
    "-Wno-psabi",
    *(f"-Das_{name}(...)=__builtin_astype((__VA_ARGS__), {name})" for name in _TYPES),
)
_BITCODE = ("-triple", "spir", "-emit-llvm-bc", "-O2", "-disable-llvm-passes")
# Kernels were written for compilers that only warn of these.
_LENIENT = tuple(
    f"-Wno-error={name}"
    for name in ("incompatible-pointer-types", "int-conversion", "implicit-int")
)
_LINES = ("-debug-info-kind=line-tables-only", "-fdebug-compilation-dir=.")


@dataclass(frozen=True)
class Compiled:
    bitcode: bytes
    log: str
    included: set[str]  # the path of each file that it read from the disk


def command(profile: Profile, version: int = Options.version) -> list[str]:
    """Return the start of a clang command that sees the language as the device has it."""
    offered = extensions.offered(profile, version)
    known = ",+".join(["-all", *(name for name in offered if name in extensions.REGISTRY)])
    return [
        *_COMMAND,
        f"-cl-std=CL{version // 100}.{version // 10 % 10}",
        f"-cl-ext={known}",
        *(f"-U{name}" for name in ("__IMAGE_SUPPORT__", *extensions.REGISTRY)),
        *(f"-D{name}=1" for name in offered),
    ]


def compile_program(
    source: bytes, name: str, options: Options, headers: Mapping[str, bytes], profile: Profile
) -> Compiled:
    """Look for includes among ``headers``, then in each -I directory, then in the working one."""
    spelled = "".join(f"\\{byte:03o}" for byte in os.fsencode(name))
    text = f'#line 1 "{spelled}"\n'.encode() + source.removeprefix(codecs.BOM_UTF8).rstrip(b"\0")
    with tempfile.TemporaryDirectory(prefix="vc4rt-") as scratch:
        embedded, listing = Path(scratch, "headers"), Path(scratch, "included")
        _write_headers(embedded, {**headers, _MAIN: text})
        arguments = [
            *command(profile, options.version),
            *_BITCODE,
            *_LINES,
            *(f"-f{kind}-prefix-map={embedded}/=" for kind in ("debug", "macro")),
            *("-header-include-file", str(listing)),
            *(f"-I{path}" for path in (embedded, *options.include_directories, ".")),
            *(() if "-Werror" in options.flags else _LENIENT),
            *options.flags,
        ]
        bitcode, log = _run([*arguments, str(embedded / _MAIN)], hidden=f"{embedded}/")
        lines = listing.read_bytes().splitlines()
    paths = (os.fsdecode(re.sub(rb"\\(.)", rb"\1", line)) for line in lines)
    included = {path for path in paths if not path.startswith((scratch, str(PRELUDE)))}
    return Compiled(bitcode, log, included)


def compile_library(source: str) -> bytes:
    return _run(
        [*command(DEFAULT), *_BITCODE, *_LINES, "-fdollars-in-identifiers", "-w", "-"],
        source.encode(),
    )[0]


def _write_headers(directory: Path, headers: Mapping[str, bytes]) -> None:
    directory.mkdir()
    for name, text in headers.items():
        try:
            path = Path(os.path.normpath(directory / name))
            if directory not in path.parents:
                raise ValueError("it must be a relative path that does not start with '..'")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.rstrip(b"\0"))
        except (OSError, ValueError) as error:
            raise ProgramError(f"error: bad header name {name!r}: {error}") from None


def _run(arguments: list[str], source: bytes = b"", hidden: str = "") -> tuple[bytes, str]:
    result = subprocess.run([*arguments, "-o", "-"], input=source, capture_output=True)
    log = result.stderr[:MAX_LOG_BYTES].decode(errors="replace").replace(hidden, "")
    log = log.replace(str(PRELUDE), PRELUDE.name)
    if result.returncode < 0:
        if "out of memory" in log or "bad_alloc" in log:
            raise MemoryError
        log += (
            f"error: clang stopped on signal {-result.returncode}; is the code nested too deeply?"
        )
    if result.returncode:
        raise ProgramError(log)
    return result.stdout, log
