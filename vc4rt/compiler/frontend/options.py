"""The allow-list of build, compile and link options. No other word reaches clang."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from vc4rt.compiler.frontend.words import split
from vc4rt.errors import BuildError, ErrorCode

Step = Literal["build", "compile", "link"]

ADDED_OPTIONS = "VC4RT_BUILD_OPTIONS"
MAX_OPTION_BYTES = 120 * 1024  # Linux refuses a single argument of 128 KiB

_INVALID = {
    "build": ErrorCode.INVALID_BUILD_OPTIONS,
    "compile": ErrorCode.INVALID_COMPILER_OPTIONS,
    "link": ErrorCode.INVALID_LINKER_OPTIONS,
}
_STANDARDS = {"CL1.0": 100, "CL1.1": 110, "CL1.2": 120, "CL3.0": 300}
_MACRO = re.compile(r"(?!\d)[\w$]+(\([\w \t,.]*\))?(=[^\r\n]*)?")
_WARNING = re.compile(r"-W[a-z#][-a-zA-Z0-9+#]*(=[-a-z0-9+#]*)?")  # no comma, as in -Wl, or -Wp,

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
    """Check the options of one step, followed by those of the environment."""
    if step == "link":
        return _parsed(step, "link options", _link_options, text)
    added = added_options()
    _parsed(step, ADDED_OPTIONS, _compile_options, added)
    return _parsed(step, f"{step} options", _compile_options, text, added)


def added_options() -> str:
    """Return what the user wants after the options of each build or compile."""
    return os.environ.get(ADDED_OPTIONS, "")


def _parsed(step: Step, what: str, read: Callable[[list[str]], Options], *texts: str) -> Options:
    try:
        if len("".join(texts).encode(errors="surrogateescape")) > MAX_OPTION_BYTES:
            raise ValueError(f"they are longer than the limit of {MAX_OPTION_BYTES} bytes")
        if "\0" in "".join(texts):
            raise ValueError("they hold a NUL character")
        lists = list(map(split, texts))
        read(lists[0])  # so that a last -D cannot take the environment's first word
        return read([word for words in lists for word in words])
    except ValueError as error:
        raise BuildError(_INVALID[step], f"bad {what}: {error}") from None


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
        elif _WARNING.fullmatch(word):
            flags.append(word)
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
