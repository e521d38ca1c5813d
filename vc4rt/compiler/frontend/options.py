"""The allow-list of build, compile and link options. No other word reaches clang."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from typing import Literal

from vc4rt.errors import BuildError, ErrorCode

Step = Literal["build", "compile", "link"]

MAX_OPTION_BYTES = 120 * 1024  # Linux refuses a single argument of 128 KiB

_INVALID = {
    "build": ErrorCode.INVALID_BUILD_OPTIONS,
    "compile": ErrorCode.INVALID_COMPILER_OPTIONS,
    "link": ErrorCode.INVALID_LINKER_OPTIONS,
}
_STANDARDS = {"CL1.0": 100, "CL1.1": 110, "CL1.2": 120, "CL3.0": 300}
_MACRO = re.compile(r"[A-Za-z_]\w*(\([\w\s,.]*\))?(=.*)?", re.ASCII)

# Each option that takes no value, with clang's words for it.
_MATH: dict[str, tuple[str, ...]] = {
    "-cl-denorms-are-zero": (),  # the QPU always flushes them
    "-cl-no-signed-zeros": ("-cl-no-signed-zeros",),
    "-cl-no-signed-zeroes": ("-cl-no-signed-zeros",),  # as the specification's link options have it
    "-cl-unsafe-math-optimizations": ("-cl-unsafe-math-optimizations",),
    "-cl-finite-math-only": ("-cl-finite-math-only",),
    "-cl-fast-relaxed-math": ("-cl-fast-relaxed-math",),
}
_COMPILE: dict[str, tuple[str, ...]] = {
    **_MATH,
    "-w": ("-w",),
    "-Werror": ("-Werror",),
    "-cl-mad-enable": (),  # the QPU has no fused multiply-add
    "-cl-single-precision-constant": (),  # always on, as are the next three
    "-cl-kernel-arg-info": (),
    "-cl-uniform-work-group-size": (),
    "-g": (),
    "-cl-opt-disable": (),  # unoptimised code would keep every variable in memory
    "-cl-strict-aliasing": (),
    "-spir-std=1.2": (),
}
_LINK = {*_MATH, "-create-library", "-enable-link-options"}


@dataclass(frozen=True)
class Options:
    flags: tuple[str, ...] = ()  # for clang
    include_directories: tuple[str, ...] = ()
    version: int = 120
    create_library: bool = False


def parse_options(text: str, step: Step = "build") -> Options:
    """Check the options of one step. They are split and quoted as in a shell, but not expanded."""
    try:
        if len(text.encode(errors="surrogateescape")) > MAX_OPTION_BYTES:
            raise ValueError(f"they are longer than the limit of {MAX_OPTION_BYTES} bytes")
        if "\0" in text:
            raise ValueError("they hold a NUL character")
        words = shlex.split(text)
        return _link_options(words) if step == "link" else _compile_options(words)
    except ValueError as error:
        raise BuildError(_INVALID[step], f"bad {step} options: {error}") from None


def _link_options(words: list[str]) -> Options:
    for word in words:
        if word not in _LINK:
            raise ValueError(f"unknown option {word!r}")
    if "-enable-link-options" in words and "-create-library" not in words:
        raise ValueError("-enable-link-options needs -create-library")
    return Options(create_library="-create-library" in words)


def _compile_options(words: list[str]) -> Options:
    flags: list[str] = []
    directories: list[str] = []
    version = Options.version
    rest = iter(words)
    for word in rest:
        if word in _COMPILE:
            flags += _COMPILE[word]
        elif word.startswith("-cl-std="):
            standard = word.removeprefix("-cl-std=")
            if standard not in _STANDARDS:
                raise ValueError(f"{word!r} is not supported; choose from {', '.join(_STANDARDS)}")
            version = _STANDARDS[standard]
        elif word.startswith(("-D", "-U", "-I", "-x")):
            option, value = word[:2], word[2:] or next(rest, "")
            if not value:
                raise ValueError(f"{option} needs a value")
            if option == "-I":
                directories.append(value)
            elif option != "-x" and _MACRO.fullmatch(value):
                flags.append(option + value)
            elif (option, value) != ("-x", "spir"):
                raise ValueError(f"{option} cannot take {value!r}")
        elif word == "-cl-fp32-correctly-rounded-divide-sqrt":
            raise ValueError(
                f"{word} needs FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, which the device lacks"
            )
        else:
            raise ValueError(f"unknown option {word!r}")
    return Options(tuple(flags), tuple(directories), version)
