"""LLVM's types, laid out as the ``spir`` target lays them out."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from vc4rt.qpu.launch import align_up

Kind = Literal["void", "int", "float", "pointer", "vector", "array", "struct"]


@dataclass(frozen=True)
class Type:
    kind: Kind
    bits: int = 0  # of a scalar
    members: tuple[Type, ...] = ()  # a struct's fields, or the one element type
    count: int = 0  # of a vector's or an array's elements
    space: int = 0  # of a pointer
    packed: bool = False
    # Its spelling, where the rest does not give it: a struct's name, "bfloat", "target(...)".
    name: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        if self.name or self.kind == "void":
            return self.name or "void"
        if self.kind == "int":
            return f"i{self.bits}"
        if self.kind == "float":
            return {16: "half", 32: "float", 64: "double"}[self.bits]
        if self.kind == "pointer":
            return f"ptr addrspace({self.space})" if self.space else "ptr"
        inside = ", ".join(map(str, self.members))
        if self.kind == "struct":
            fields = f"{{ {inside} }}" if inside else "{}"
            return f"<{fields}>" if self.packed else fields
        elements = f"{self.count} x {inside}"
        return f"<{elements}>" if self.kind == "vector" else f"[{elements}]"

    def of(self, scalar: Type) -> Type:
        """Return a scalar or a vector like this one, but with other elements."""
        return vector(scalar, self.count) if self.kind == "vector" else scalar

    @property
    def scalar(self) -> Type:
        return self.members[0] if self.kind == "vector" else self

    @cached_property
    def stored_bytes(self) -> int:
        """Bytes that a load or a store touches."""
        if self.kind in ("array", "struct"):
            return self.size
        return -(-self.scalar.bits * (self.count or 1) // 8)

    @cached_property
    def alignment(self) -> int:
        if self.kind in ("array", "struct"):
            return 1 if self.packed else max((m.alignment for m in self.members), default=1)
        natural = 1 << max(self.stored_bytes - 1, 0).bit_length()
        return natural if self.kind == "vector" else min(natural, 8)

    @cached_property
    def size(self) -> int:
        """Bytes from one array element to the next."""
        if self.kind == "array":
            return self.count * self.members[0].size
        end = self._offsets[-1] if self.kind == "struct" else self.stored_bytes
        return align_up(end, self.alignment)

    @cached_property
    def _offsets(self) -> list[int]:
        """Where each field starts, and then where the last one ends."""
        offsets, end = [], 0
        for member in self.members:
            offsets.append(end if self.packed else align_up(end, member.alignment))
            end = offsets[-1] + member.size
        return [*offsets, end]

    def member(self, index: int) -> tuple[Type, int]:
        """Return the type and the byte offset of a field or an element."""
        if self.kind == "struct":
            return self.members[index], self._offsets[index]
        return self.members[0], index * self.members[0].size

    @cached_property
    def limbs(self) -> tuple[tuple[int, int], ...]:
        """The bit offset and the width of each piece that takes a register, in order."""
        if self.kind == "vector":
            starts = [(self.scalar, i * self.scalar.bits) for i in range(self.count)]
        elif self.kind in ("array", "struct"):
            members = map(self.member, range(self.count or len(self.members)))
            starts = [(member, 8 * offset) for member, offset in members]
        else:
            return tuple((at, min(32, self.bits - at)) for at in range(0, self.bits, 32))
        return tuple((start + at, bits) for member, start in starts for at, bits in member.limbs)


def vector(element: Type, count: int) -> Type:
    return Type("vector", members=(element,), count=count)


VOID = Type("void")
BOOL = Type("int", 1)
INT = Type("int", 32)
FLOAT = Type("float", 32)
POINTER = Type("pointer", 32)
