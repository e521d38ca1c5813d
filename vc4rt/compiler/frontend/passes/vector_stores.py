"""Make a store to some components of a vector write only those.

For ``p->lo = v``, clang loads the whole vector, replaces the components and stores it all. That
would undo another work-item's store to the other components.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby

from vc4rt.compiler.llvm.editing import Editor, constant, definitions, members
from vc4rt.compiler.llvm.module import ACCESSES, Function, Instruction, Module, Operand
from vc4rt.compiler.llvm.types import INT, VOID, vector
from vc4rt.signature import AddressSpace

_SHARED = (AddressSpace.GLOBAL, AddressSpace.LOCAL)


def narrow(module: Module) -> bool:
    """Return whether there were any. Run it while the program's own variables are in memory."""
    functions = [f for f in module.definitions if any(map(_stores_a_vector, f.instructions()))]
    return any([_Narrower(function).run() for function in functions])  # noqa: C419


def _stores_a_vector(made: Instruction) -> bool:
    if made.opcode != "store" or made.operands[0].type.kind != "vector":
        return False
    return made.operands[1].type.space in _SHARED and made.operands[0].type.scalar.bits % 8 == 0


class _Narrower(Editor):
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._made_by = definitions(function)
        self._loaded: dict[object, Instruction] = {}  # since the last write or branch
        self._narrowed = False

    def run(self) -> bool:
        self.rewrite(self._visit)
        return self._narrowed

    def _visit(self, made: Instruction) -> list[Instruction] | None:
        narrowed = _stores_a_vector(made) and self._narrow(made)
        if made.opcode == "load":
            self._loaded[made.name] = made
        elif made.opcode in ACCESSES or made.opcode in ("call", "fence") or made.blocks:
            self._loaded.clear()
        if made.opcode in ("ret", "unreachable"):
            self._loaded.clear()
        self._narrowed |= narrowed
        return [] if narrowed else None

    def _narrow(self, store: Instruction) -> bool:
        value = store.operands[0]
        if self._is_old(value, store):  # a copy in place, and no assignment to components
            return False
        if self._narrow_indexed(store):
            return True
        sources = [self._source(value, index) for index in range(value.type.count)]
        kept = {
            index
            for index, source in enumerate(sources)
            if source and source[1] == index and self._is_old(source[0], store)
        }
        if not kept:
            return False
        written = [i for i, source in enumerate(sources) if source and i not in kept]
        for _, pairs in groupby(enumerate(written), lambda pair: pair[1] - pair[0]):
            run = [index for _, index in pairs]
            mask = Operand(vector(INT, len(run)), tuple(constant(INT, index) for index in run))
            part = self.op("shufflevector", mask.type.of(value.type.scalar), value, value, mask)
            self._store(store, part, constant(INT, run[0]))
        return True

    def _narrow_indexed(self, store: Instruction) -> bool:
        """Handle ``(*p)[i] = x``. Past the end, it goes to the element that it wraps round to."""
        made = self._made_by.get(store.operands[0].value)
        if made and made.opcode == "shufflevector":
            made = self._unpadded(made)
        if not made or made.opcode != "insertelement" or isinstance(made.operands[2].value, int):
            return False
        whole, element, index = made.operands
        sources = (self._source(whole, n) for n in range(whole.type.count))
        if not all(s and s[1] == n and self._is_old(s[0], store) for n, s in enumerate(sources)):
            return False
        count = constant(index.type, whole.type.size // element.type.size)
        self._store(store, element, self.op("urem", index.type, index, count))
        return True

    def _unpadded(self, shuffle: Instruction) -> Instruction | None:
        """A vector of three is stored as one of four."""
        pads = [each.value for each in members(shuffle.operands[2])][:3] == [0, 1, 2]
        is_triple = shuffle.operands[0].type.count == 3
        return self._made_by.get(shuffle.operands[0].value) if pads and is_triple else None

    def _store(self, store: Instruction, value: Operand, index: Operand) -> None:
        scalar, pointer = value.type.scalar, store.operands[1]
        place = self.add(
            Instruction("getelementptr", pointer.type, [pointer, index], element=scalar)
        )
        offset = scalar.size * (index.value if isinstance(index.value, int) else 1)
        alignment = (store.alignments[0] | offset) & -(store.alignments[0] | offset)
        self.add(replace(store, type=VOID, operands=[value, place], alignments=[alignment]))

    def _is_old(self, value: Operand, store: Instruction) -> bool:
        """Whether a value is what lies at the store's address."""
        load = self._loaded.get(value.value)
        return bool(load and self._address(load.operands[0]) == self._address(store.operands[1]))

    def _address(self, pointer: Operand) -> object:
        made = self._made_by.get(pointer.value)
        if made and made.opcode == "bitcast":  # as compilers with typed pointers have them
            return self._address(made.operands[0])
        return pointer.text or pointer.value

    def _source(self, value: Operand, index: int) -> tuple[Operand, int] | None:
        """Follow an element back to where it was made. Return None if it is undefined."""
        while made := self._made_by.get(value.value):
            if made.opcode == "shufflevector":
                picked = members(made.operands[2])[index].value
                if not isinstance(picked, int):
                    return None
                side, index = divmod(picked, made.operands[0].type.count)
                value = made.operands[side]
            elif made.opcode != "insertelement" or not isinstance(made.operands[2].value, int):
                break
            elif made.operands[2].value != index:
                value = made.operands[0]
            else:  # SPIR-V's shuffles arrive as one extraction and insertion for each element
                element = made.operands[1]
                match self._made_by.get(element.value):
                    case Instruction("extractelement", _, [whole, Operand(value=int(at))]) if (
                        at < whole.type.count
                    ):
                        value, index = whole, at
                    case _:
                        return None if element.value is None else (value, index)
        return None if value.value is None else (value, index)
