"""What the host asks of the compiler's process, and what comes back."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from vc4rt.compiler.frontend.options import Options
from vc4rt.profiles import DEFAULT, Profile
from vc4rt.qpu.executable import Executable
from vc4rt.qpu.shape import LaunchShape

_LLVM_TEXT = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s|;.*)*+"
    rb"(?:(?:source_filename|target triple|target datalayout|[@%!]\S+) =|de(?:fine|clare) .*@)"
)


class Language(StrEnum):
    OPENCL_C = "OpenCL C"
    LLVM_TEXT = "LLVM IR"
    BITCODE = "LLVM bitcode"
    SPIRV = "SPIR-V"


def language_of(data: bytes) -> Language:
    if data.startswith((b"BC\xc0\xde", b"\xde\xc0\x17\x0b")):
        return Language.BITCODE
    if data.startswith((b"\x03\x02\x23\x07", b"\x07\x23\x02\x03")):
        return Language.SPIRV
    return Language.LLVM_TEXT if _LLVM_TEXT.match(data) else Language.OPENCL_C


@dataclass(frozen=True)
class Input:
    language: Language
    data: bytes
    name: str


@dataclass(frozen=True)
class Job:
    goal: Literal["read", "bitcode", "executable"]  # "read" only checks that the inputs are sound
    inputs: tuple[Input, ...]
    options: Options = field(default_factory=Options)
    headers: Mapping[str, bytes] = field(default_factory=dict)
    profile: Profile = DEFAULT
    reduce_strength: bool = True
    inspected: bool = False  # keep the source and the unoptimised IR, for check mode


@dataclass(frozen=True)
class Specialisation:
    """Its product is an executable with the one new kernel, or with none."""

    text: bytes  # as `Executable.text`
    kernel: str
    shape: LaunchShape
    profile: Profile


@dataclass(frozen=True)
class Result:
    product: Executable | bytes
    log: str
    included: tuple[str, ...]
