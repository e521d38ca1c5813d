"""A kernel's signature, from the metadata that clang attaches to it."""

from __future__ import annotations

from vc4rt.compiler.backend.analysis.accesses import Accesses
from vc4rt.compiler.llvm.module import Kernel, Operand
from vc4rt.compiler.llvm.types import Type
from vc4rt.images import ImageType
from vc4rt.qpu.images import FIELDS
from vc4rt.signature import AccessQualifier, AddressSpace, Parameter

_INTEGER_NAMES = {8: "char", 16: "short", 32: "int", 64: "long"}
_IMAGES = {kind.type_name: kind for kind in ImageType}
_ACCESS = {"write_only": AccessQualifier.WRITE_ONLY}


def parameters(kernel: Kernel, accesses: Accesses) -> tuple[Parameter, ...]:
    """Return those that the source declares, without the fields of its images.

    IR from elsewhere may lack the metadata; the types then say what they can.
    """

    def text(key: str, index: int) -> str:
        items = kernel.metadata.get(f"kernel_arg_{key}", [])
        return item if index < len(items) and isinstance(item := items[index], str) else ""

    made = []
    for i, argument in enumerate(kernel.arguments):
        type_ = argument.by_value or argument.type
        is_pointer = type_.kind == "pointer"
        base_type = text("base_type", i)
        if not base_type or (type_.kind == "vector" and "__attribute__" in base_type):
            base_type = _type_name(type_, signed=not base_type.startswith("u"))
        image = _IMAGES.get(base_type)
        access = _ACCESS.get(text("access_qual", i), AccessQualifier.READ_ONLY)
        made.append(
            Parameter(
                name=text("name", i) or f"arg{i}",
                type_name=text("type", i) or base_type,
                base_type=base_type,
                space=AddressSpace(type_.space),
                size=type_.size,
                qualifiers=tuple(text("type_qual", i).split()),
                reads=is_pointer and argument.name in accesses.read,
                writes=is_pointer and argument.name in accesses.written,
                image=image,
                access=access if image else AccessQualifier.NONE,
                sampler=base_type == "sampler_t",
            )
        )
    return tuple(made[: len(made) - len(FIELDS) * sum(bool(each.image) for each in made)])


def group_size(kernel: Kernel, key: str = "reqd_work_group_size") -> tuple[int, int, int] | None:
    match kernel.metadata.get(key):
        case [Operand(value=int(x)), Operand(value=int(y)), Operand(value=int(z))]:
            return x, y, z
    return None


def attributes(kernel: Kernel) -> str:
    found = [
        "{}({},{},{})".format(key, *size)
        for key in ("reqd_work_group_size", "work_group_size_hint")
        if (size := group_size(kernel, key))
    ]
    match kernel.metadata.get("vec_type_hint"):
        case [Operand(type=hint), Operand(value=signed)]:
            found.append(f"vec_type_hint({_type_name(hint, bool(signed))})")
    return " ".join(found)


def _type_name(type_: Type, signed: bool) -> str:
    match type_.kind:
        case "vector":
            return f"{_type_name(type_.scalar, signed)}{type_.count}"
        case "int":
            return ("" if signed else "u") + _INTEGER_NAMES.get(type_.bits, "int")
        case "pointer":
            return "void*"
    return type_.kind
