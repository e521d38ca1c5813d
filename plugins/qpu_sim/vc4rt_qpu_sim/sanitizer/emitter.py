"""Collects a kernel's cells and instructions."""

from __future__ import annotations

from functools import lru_cache

from vc4rt.compiler.llvm.module import UnsupportedError
from vc4rt.compiler.llvm.types import Type
from vc4rt_qpu_sim.sanitizer.bytecode import Op

Cells = list[int]  # one for each scalar of a value. A wide integer's second cell follows its first.
Cell = tuple[int, int, int]  # as `CELL`

_WORD = (1 << 64) - 1
_MOST_CELLS = 1 << 22


@lru_cache(maxsize=1024)
def scalars(type_: Type) -> tuple[tuple[int, int], ...]:
    """The byte offset and the bits of each scalar of a type."""
    if type_.kind in ("vector", "array", "struct"):
        members = map(type_.member, range(type_.count or len(type_.members)))
        return tuple(
            (start + at, bits) for member, start in members for at, bits in scalars(member)
        )
    if type_.bits > 128:
        raise UnsupportedError(f"the type {type_}")
    return ((0, type_.bits),) if type_.bits else ()


def halves(bits: int) -> tuple[int, ...]:
    """The bits in each cell of a scalar."""
    return (bits,) if bits <= 64 else (64, bits - 64)


class Emitter:
    def __init__(self) -> None:
        self.code: list[list[int]] = []  # as `INSTRUCTION`
        self.cells: list[Cell] = [(0, 0, 0)]  # as a work-item starts
        self._constants: dict[tuple[Cell, ...], int] = {}

    def new(self, bits: int = 64) -> int:
        return self._add(*[(0, 0, 0)] * len(halves(bits)))

    def new_value(self, type_: Type) -> Cells:
        return [self.new(bits) for _, bits in scalars(type_)]

    def constant(self, value: int, bits: int = 64, tag: int = 0, undefined: int = 0) -> int:
        value &= (1 << bits) - 1
        cells = tuple((value >> 64 * i & _WORD, tag, undefined) for i in range(len(halves(bits))))
        if cells not in self._constants:
            self._constants[cells] = self._add(*cells)
        return self._constants[cells]

    def emit(
        self,
        op: Op,
        to: int = 0,
        a: int = 0,
        b: int = 0,
        c: int = 0,
        *,
        bits: int = 0,
        mode: int = 0,
        site: int = 0,
    ) -> int:
        self.code.append([op, bits, mode, to, a, b, c, site])
        return to

    def copy(self, to: int, source: int, bits: int) -> int:
        for i in range(len(halves(bits))):
            self.emit(Op.COPY, to + i, source + i)
        return to

    def copy_value(self, to: Cells, source: Cells, type_: Type) -> Cells:
        triples = zip(to, source, scalars(type_), strict=True)
        return [self.copy(here, there, bits) for here, there, (_, bits) in triples]

    def integer(self, op: Op, bits: int, a: int, b: int | None = None, source_bits: int = 0) -> int:
        b = a if b is None else b
        if max(bits, source_bits) > 64:
            return self.emit(Op.WIDE, self.new(bits), a, b, op, bits=bits, mode=source_bits)
        return self.emit(op, self.new(), a, b, bits=bits, mode=source_bits)

    def resize(self, a: int, source_bits: int, bits: int, signed: bool = False) -> int:
        return self.integer(Op.SEXT if signed else Op.ZEXT, bits, a, source_bits=source_bits)

    def float(self, op: Op, a: int, b: int | None = None, mode: int = 0) -> int:
        return self.emit(op, self.new(), a, a if b is None else b, mode=mode)

    def select(self, condition: int, yes: int, no: int, bits: int) -> int:
        to = self.new(bits)
        for i, part in enumerate(halves(bits)):
            self.emit(Op.SELECT, to + i, yes + i, no + i, condition, bits=part)
        return to

    def _add(self, *cells: Cell) -> int:
        if len(self.cells) > _MOST_CELLS:
            raise UnsupportedError(f"a kernel with over {_MOST_CELLS:,} values")
        self.cells += cells
        return len(self.cells) - len(cells)
