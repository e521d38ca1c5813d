"""Knows the cells of each of a function's values, and of its variables that live in cells."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from vc4rt.compiler.llvm.module import Instruction
from vc4rt.compiler.llvm.types import Type
from vc4rt_qpu_sim.sanitizer.emitter import Cells, Emitter, scalars
from vc4rt_qpu_sim.sanitizer.usage import Usage


@dataclass(eq=False)
class Variable:
    type: Type
    cells: Cells
    unset: Cells  # constants, which say that they come from this variable


class Values:
    """Two shortcuts halve the instructions that unoptimised IR takes.

    A load shares its variable's cells for as long as they keep their value. And a variable is
    marked as unset only if its block does not store to it first.
    """

    def __init__(self, emitter: Emitter, usage: Usage) -> None:
        self._emitter = emitter
        self.cells: dict[str, Cells] = {}
        self.variables: dict[str, Variable] = {}
        self._uses_left = Counter({name: len(users) for name, users in usage.users.items()})
        self._variable_cells: set[int] = set()
        self._sharing: dict[str, Type] = {}
        self._to_unset: dict[Variable, None] = {}

    def add_variable(self, name: str, type_: Type, address: int) -> None:
        e = self._emitter
        unset = [
            e.constant(0, bits, address + offset, (1 << (min(bits, 64) + 7) // 8) - 1)
            for offset, bits in scalars(type_)
        ]
        variable = self.variables[name] = Variable(type_, e.new_value(type_), unset)
        self._variable_cells.update(variable.cells)
        self.unset(variable)

    def unset(self, variable: Variable) -> None:
        self._to_unset[variable] = None

    def load(self, variable: Variable) -> Cells:
        if variable in self._to_unset:
            self.store(variable, variable.unset)
        return variable.cells

    def store(self, variable: Variable, cells: Cells) -> None:
        e = self._emitter
        self._to_unset.pop(variable, None)
        self._unshare(set(variable.cells))
        if len(cells) > 1 and set(cells) & set(variable.cells):  # such as v = v.yx
            cells = e.copy_value(e.new_value(variable.type), cells, variable.type)
        e.copy_value(variable.cells, cells, variable.type)

    def use(self, made: Instruction) -> None:
        """Call this once the instruction has looked its operands up."""
        self._uses_left.subtract(made.names())

    def define(self, name: str, type_: Type, cells: Cells) -> None:
        if len(cells) != len(scalars(type_)):
            raise ValueError(f"{name} does not have its type")
        self.cells[name] = cells
        if not self._variable_cells.isdisjoint(cells):
            self._sharing[name] = type_

    def end_block(self, in_use: Iterable[int]) -> None:
        """``in_use`` are the cells that the block's last instruction has yet to read."""
        self._unshare(self._variable_cells)
        for variable in list(self._to_unset):
            if set(variable.cells).isdisjoint(in_use):
                self.load(variable)
        self._to_unset.clear()

    def _unshare(self, cells: set[int]) -> None:
        e = self._emitter
        for name, type_ in list(self._sharing.items()):
            if self._uses_left[name] <= 0:
                del self._sharing[name]
            elif not cells.isdisjoint(self.cells[name]):
                self.cells[name] = e.copy_value(e.new_value(type_), self.cells[name], type_)
                del self._sharing[name]
