"""What a host must know of a kernel to call it, whichever device runs it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from vc4rt.images import ImageType


class AddressSpace(IntEnum):
    """Numbered as in SPIR. A parameter that is passed by value is `PRIVATE`."""

    PRIVATE = 0
    GLOBAL = 1
    CONSTANT = 2
    LOCAL = 3


class AccessQualifier(IntEnum):
    """Numbered as OpenCL's ``CL_KERNEL_ARG_ACCESS_*``. Only an image has one."""

    READ_ONLY = 0x11A0
    WRITE_ONLY = 0x11A1
    READ_WRITE = 0x11A2
    NONE = 0x11A3


class BinaryType(IntEnum):
    """Numbered as OpenCL's ``CL_PROGRAM_BINARY_TYPE_*``."""

    NONE = 0
    COMPILED_OBJECT = 1
    LIBRARY = 2
    EXECUTABLE = 4
    INTERMEDIATE = 0x40E1


@dataclass(frozen=True)
class Parameter:
    name: str
    type_name: str  # as declared, without qualifiers: "real4*"
    base_type: str  # with typedefs resolved: "float4*", "uint", "struct particle"
    space: AddressSpace
    size: int  # bytes of a value (a 3-vector takes those of 4), or of a pointer
    qualifiers: tuple[str, ...] = ()  # of "const", "restrict" and "volatile"
    reads: bool = True  # the kernel may read the memory behind this pointer
    writes: bool = True  # the kernel may write it
    image: ImageType | None = None  # an image's space is GLOBAL
    access: AccessQualifier = AccessQualifier.NONE
    sampler: bool = False  # a sampler's space is PRIVATE


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: tuple[Parameter, ...]
    max_work_group_size: int
    required_work_group_size: tuple[int, int, int] | None = None
    attributes: str = ""  # as CL_KERNEL_ATTRIBUTES reports them
    local_bytes: int = 0  # of its __local variables, without the arguments
    private_bytes: int = 0  # for each work-item, outside registers
    preferred_multiple: int = 16
