"""Lays out a module's constants in one segment, which all its kernels share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from vc4rt.compiler.llvm.module import (
    Instruction,
    Module,
    Operand,
    UnsupportedError,
    Variable,
)
from vc4rt.compiler.llvm.types import Type
from vc4rt.qpu.executable import MAX_VARIABLE_ALIGNMENT
from vc4rt.qpu.launch import align_up
from vc4rt.signature import AddressSpace

MAX_CONSTANT_BYTES = 16 << 20


class Shape(NamedTuple):
    size: int
    alignment: int


def place(shapes: Mapping[str, Shape]) -> tuple[dict[str, int], int]:
    """Lay out variables in order. Return their offsets, and the bytes in all."""
    offsets, end = {}, 0
    for name, (size, alignment) in shapes.items():
        offsets[name] = align_up(end, alignment)
        end = offsets[name] + size
    return offsets, end


def strictest(alignments: Iterable[int], least: int) -> int:
    """Return the alignment that a segment needs. LLVM has relied on each variable's."""
    if (alignment := max([least, *alignments])) > MAX_VARIABLE_ALIGNMENT:
        limit = MAX_VARIABLE_ALIGNMENT
        raise UnsupportedError(f"an alignment of {alignment} bytes (the limit is {limit})")
    return alignment


def _is_constant(variable: Variable) -> bool:
    """LLVM puts tables of its own, such as one for a CRC loop, in the global space."""
    is_table = variable.space == AddressSpace.GLOBAL and variable.read_only
    return is_table or variable.space == AddressSpace.CONSTANT


class ConstantData:
    def __init__(self, module: Module) -> None:
        constants = {
            name: (variable, variable.initializer)
            for name, variable in module.variables.items()
            if _is_constant(variable) and variable.initializer
        }
        shapes = {name: Shape(v.type.size, v.alignment) for name, (v, _) in constants.items()}
        self.alignment = strictest((shape.alignment for shape in shapes.values()), 4)
        self.offsets, size = place(shapes)
        if size > MAX_CONSTANT_BYTES:
            raise UnsupportedError(f"{size} bytes of __constant data, over {MAX_CONSTANT_BYTES}")
        self.data = bytearray(align_up(size, 4))
        self.relocations: list[int] = []
        for name, (_, initializer) in constants.items():
            self._write(self.offsets[name], initializer)

    def _write(self, offset: int, constant: Operand) -> None:
        if isinstance(constant.value, tuple):
            for index, member in enumerate(constant.value):
                self._write(offset + constant.type.member(index)[1], member)
        elif constant.value:
            bits, relative = self._evaluate(constant)
            size = constant.type.stored_bytes
            self.data[offset : offset + size] = (bits % 256**size).to_bytes(size, "little")
            if relative:
                self.relocations.append(offset)

    def _evaluate(self, constant: Operand) -> tuple[int, bool]:
        """Return a scalar's bits, and whether they count from the start of the segment."""
        match constant.value:
            case int(bits):
                return bits, False
            case str(name) if name in self.offsets:
                return self.offsets[name], True
            case Instruction(opcode="ptrtoint" | "inttoptr" | "bitcast", operands=[source]):
                return self._evaluate(source)
            case Instruction(opcode="getelementptr", operands=[base, *indices], element=inner):
                address, relative = self._evaluate(base)
                inner = Type("array", members=(inner,))
                for index in indices:
                    inner, step = inner.member(self._evaluate(index)[0])
                    address += step
                return address, relative
        raise UnsupportedError("this initializer of a __constant variable")
