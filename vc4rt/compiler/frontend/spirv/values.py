"""Types and values, and how LLVM and the Itanium mangling spell them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

from vc4rt.images import ImageType

Handle = Literal["event", "image", "sampler"]
Kind = Literal["void", "int", "float", "vector", "array", "struct", "pointer", "function"] | Handle

_C_NAMES = {"i8": "char", "i16": "short", "i32": "int", "i64": "long"}
_CODES = {
    "char": "c",
    "uchar": "h",
    "short": "s",
    "ushort": "t",
    "int": "i",
    "uint": "j",
    "long": "l",
    "ulong": "m",
    "half": "Dh",
    "float": "f",
    "double": "d",
    "event": "9ocl_event",
    "image": "9ocl_image",  # whose kind `passes/images.py` takes from the kernel's metadata
    "sampler": "11ocl_sampler",
}


@dataclass(frozen=True, eq=False)
class Type:
    kind: Kind
    text: str
    bits: int = 0  # of a number
    members: tuple[Type, ...] = ()  # of a struct, or the one element type
    count: int = 1  # of a vector or array
    space: int = 0  # of a pointer
    pointee: int = 0  # an id, since a struct may point to itself
    signed: bool = False  # SPIR-V's integers have no sign; it is set only to choose an overload
    image: ImageType | None = None
    access: str = "none"  # an image's qualifier

    def __str__(self) -> str:
        return self.text

    @property
    def scalar(self) -> Type:
        return self.members[0] if self.kind == "vector" else self

    def member(self, index: int | None) -> Type:
        if self.kind in ("vector", "array"):
            return self.members[0]
        if self.kind != "struct" or index is None or index >= len(self.members):
            raise ValueError("an index leads outside its type")
        return self.members[index]

    def of(self, scalar: Type) -> Type:
        """Return a type of this shape, with other elements."""
        return vector(scalar, self.count) if self.kind == "vector" else scalar

    def with_sign(self, signed: bool) -> Type:
        return self.of(replace(self.scalar, signed=signed))

    @property
    def overload(self) -> str:
        """How the name of an LLVM intrinsic spells this integer type."""
        return f"v{self.count}{self.scalar}" if self.kind == "vector" else self.text

    @property
    def c_name(self) -> str:
        scalar = self.scalar
        if self.kind in get_args(Handle):
            return self.kind
        name = _C_NAMES.get(scalar.text, scalar.text)
        sign = "u" if scalar.kind == "int" and not scalar.signed else ""
        return f"{sign}{name}{self.count if self.kind == 'vector' else ''}"


def integer(bits: int) -> Type:
    return Type("int", f"i{bits}", bits)


def vector(element: Type, count: int) -> Type:
    return Type("vector", f"<{count} x {element}>", members=(element,), count=count)


def pointer(space: int, pointee: int = 0) -> Type:
    text = f"ptr addrspace({space})" if space else "ptr"
    return Type("pointer", text, space=space, pointee=pointee)


VOID = Type("void", "void")
BOOL = integer(1)
UINT = integer(32)
INT = UINT.with_sign(True)
FLOATS = {
    bits: Type("float", name, bits)
    for bits, name in {16: "half", 32: "float", 64: "double"}.items()
}
EVENT = Type("event", "ptr")
SAMPLER = Type("sampler", "i32")


class Value(NamedTuple):
    type: Type
    text: str
    number: int | None = None  # of an integer constant

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def splat(kind: Type, number: int) -> Value:
    text = f"splat ({kind.scalar} {number})" if kind.kind == "vector" else str(number)
    return Value(kind, text)


def quoted(name: str) -> str:
    escaped = re.sub(rb"[^\w.$]", lambda byte: b"\\%02X" % ord(byte[0]), name.encode())
    return f'"{escaped.decode()}"'


class Reference(NamedTuple):
    """A built-in's pointer parameter."""

    space: int
    target: Type
    qualifier: Literal["", "K", "V"] = ""  # const or volatile


def mangle(name: str, parameters: Sequence[Type | Reference]) -> str:
    seen: list[str] = []

    def component(whole: str, short: str) -> str:
        if whole in seen:
            return f"S{seen.index(whole) - 1 if seen.index(whole) else ''}_"
        seen.append(whole)
        return short

    def spelled(kind: Type) -> tuple[str, str]:
        if (code := _CODES.get(kind.scalar.c_name)) is None:
            raise ValueError(f"'{name}' cannot take a value of type {kind}")
        whole = f"Dv{kind.count}_{code}" if kind.kind == "vector" else code
        return whole, component(whole, whole) if kind.kind == "vector" else whole

    codes = []
    for parameter in parameters:
        whole, short = spelled(parameter.target if isinstance(parameter, Reference) else parameter)
        if isinstance(parameter, Reference):
            space = f"U3AS{parameter.space}" if parameter.space else ""
            for prefix in filter(None, (space + parameter.qualifier, "P")):
                whole, short = prefix + whole, component(prefix + whole, prefix + short)
        codes.append(short)
    return f"_Z{len(name)}{name}{''.join(codes) or 'v'}"
