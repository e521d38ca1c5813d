"""The variables and buffers that a kernel's pointers belong to, and where each lies."""

from __future__ import annotations

from dataclasses import dataclass

from vc4rt.compiler.llvm.module import Module, UnsupportedError
from vc4rt.compiler.llvm.types import Type
from vc4rt.qpu.launch import align_up
from vc4rt_qpu_sim.sanitizer.bytecode import CONSTANT_BASE, LOCAL_BASE, PRIVATE_BASE, Padding, Space

BYTE = Type("int", 8)
BASES = {Space.PRIVATE: PRIVATE_BASE, Space.LOCAL: LOCAL_BASE, Space.CONSTANT: CONSTANT_BASE}

_LEAST_ALIGNMENT = 16
_MOST_BYTES = 32 << 20  # in each space


@dataclass(frozen=True)
class Object:
    name: str
    space: Space
    type: Type  # of the whole variable, or of what an argument points to
    address: int = 0
    size: int = 0
    argument: int | None = None  # its index, if it is a pointer that the host gives


class Objects:
    """An object's index is the tag of the pointers into it. Tag 0 means none."""

    def __init__(self, module: Module) -> None:
        self.all = [Object("", Space.CONSTANT, BYTE)]
        self.sizes = dict.fromkeys(BASES, 0)
        self._named_fields = {
            (made.element.name, made.operands[2].value)
            for function in module.definitions
            for made in function.instructions()
            if made.opcode == "getelementptr" and made.element.kind == "struct"
            if len(made.operands) > 2
        }

    def add(self, made: Object) -> int:
        self.all.append(made)
        return len(self.all) - 1

    def place(self, name: str, space: Space, type_: Type, alignment: int) -> int:
        start = align_up(self.sizes[space], max(alignment, _LEAST_ALIGNMENT))
        self.sizes[space] = start + type_.size
        if self.sizes[space] > _MOST_BYTES:
            raise UnsupportedError(
                f"over {_MOST_BYTES >> 20} MiB of {space.name.lower()} variables"
            )
        return self.add(Object(name, space, type_, BASES[space] + start, type_.size))

    def padding(self, type_: Type) -> bytes:
        """The `Padding` of each byte of a type."""
        if type_.name.startswith("%union."):
            return bytes([Padding.IN_UNION]) * type_.size
        if type_.kind == "array":
            return self.padding(type_.members[0]) * type_.count
        marks = bytearray([Padding.ALWAYS]) * type_.size
        if type_.kind != "struct":
            marks[: type_.stored_bytes] = bytes(type_.stored_bytes)
            return bytes(marks)
        for index in range(len(type_.members)):
            member, start = type_.member(index)
            # clang spells out the padding for an `aligned` attribute, as a field of bytes.
            is_filler = index and BYTE in (member, *member.members[: member.kind == "array"])
            if not is_filler or (type_.name, index) in self._named_fields:
                marks[start : start + member.size] = self.padding(member)
        return bytes(marks)
