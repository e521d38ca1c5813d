"""Gives addresses to a module's variables: constants in one segment, locals for each kernel."""

from __future__ import annotations

from collections.abc import Iterable

from vc4rt.compiler.llvm.module import (
    Instruction,
    Module,
    Operand,
    UnsupportedError,
    Variable,
)
from vc4rt.compiler.llvm.types import Type
from vc4rt.qpu.launch import LOCAL_ALIGNMENT, align_up
from vc4rt.signature import AddressSpace

MAX_CONSTANT_BYTES = 16 << 20


def place(items: Iterable[tuple[str, int, int]]) -> tuple[dict[str, int], int]:
    """Lay out (name, size, alignment) items. Return their offsets, and the bytes in all."""
    offsets, end = {}, 0
    for name, size, alignment in items:
        offsets[name] = align_up(end, alignment)
        end = offsets[name] + size
    return offsets, end


def place_locals(module: Module, used: set[str]) -> tuple[dict[str, int], int]:
    # Local memory is read a row at a time, so a variable should not straddle rows needlessly.
    return place(
        (name, v.type.size, max(v.alignment, min(LOCAL_ALIGNMENT, _power_of_two(v.type.size))))
        for name, v in module.variables.items()
        if v.space == AddressSpace.LOCAL and name in used
    )


def _is_constant(variable: Variable) -> bool:
    """LLVM puts tables of its own, such as one for a CRC loop, in the global space."""
    is_table = variable.space == AddressSpace.GLOBAL and variable.read_only
    return is_table or variable.space == AddressSpace.CONSTANT


def _power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


class ConstantData:
    def __init__(self, module: Module) -> None:
        constants = {
            name: (variable, variable.initializer)
            for name, variable in module.variables.items()
            if _is_constant(variable) and variable.initializer
        }
        self.offsets, size = place((n, v.type.size, v.alignment) for n, (v, _) in constants.items())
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
