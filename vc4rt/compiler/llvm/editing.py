"""What passes share: making instructions, renaming values and redirecting edges."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from vc4rt.compiler.llvm.module import Argument, Block, Function, Instruction, Module, Operand
from vc4rt.compiler.llvm.types import BOOL, INT, VOID, Type, vector
from vc4rt.compiler.primitives import source_name

T = TypeVar("T")
Rewrite = Callable[[Instruction], Iterable[Instruction] | None]


def constant(type_: Type, number: int) -> Operand:
    """Return an integer, or a vector that has it in each element."""
    scalar = Operand(type_.scalar, number % (1 << type_.scalar.bits))
    return Operand(type_, (scalar,) * type_.count) if type_.kind == "vector" else scalar


def members(operand: Operand) -> tuple[Operand, ...]:
    """Return the elements of a constant vector, however it is spelt."""
    if isinstance(operand.value, tuple):
        return operand.value
    return (Operand(operand.type.scalar, operand.value),) * operand.type.count


def jump(target: str) -> Instruction:
    return Instruction("br", blocks=[target])


def declare(module: Module, symbol: str, result: Type, parameters: Iterable[Type] = ()) -> Function:
    arguments = [Argument("", type_) for type_ in parameters]
    return module.functions.setdefault(symbol, Function(symbol, arguments, result=result))


class Editor:
    """Edits one function. New instructions gather in ``made``, for the caller to place."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.made: list[Instruction] = []
        self._origin = Instruction("")  # whose source location new instructions take
        taken = {*function.blocks, *(made.name for made in function.instructions())}
        names = (f"%vc4.{number}" for number in itertools.count())
        self._names = (name for name in names if name not in taken)

    def name(self) -> str:
        return next(self._names)

    def take(self) -> list[Instruction]:
        made, self.made = self.made, []
        return made

    def rewrite(self, rule: Rewrite) -> None:
        """Replace each instruction by what ``rule`` makes and then returns. None keeps it."""
        for block in self.function.blocks.values():
            body = []
            for self._origin in block.body:
                replacement = rule(self._origin)
                body += self.take()
                body += [self._origin] if replacement is None else replacement
            block.body = body

    # Instructions

    def add(self, made: Instruction) -> Operand:
        if made.type.kind != "void":
            made.name = made.name or self.name()
        if node := self._origin.attachments.get("dbg"):
            made.attachments["dbg"] = node
        self.made.append(made)
        return made.result

    def op(self, opcode: str, type_: Type, *operands: Operand, name: str = "") -> Operand:
        return self.add(Instruction(opcode, type_, list(operands), name))

    def equal(self, a: Operand, b: Operand) -> Operand:
        return self.add(Instruction("icmp", a.type.of(BOOL), [a, b], detail="eq"))

    def extract(self, vector: Operand, index: int) -> Operand:
        return self.op("extractelement", vector.type.scalar, vector, constant(INT, index))

    def splat(self, element: Operand, count: int) -> Operand:
        zeros = Operand(vector(element.type, count), 0)
        first = self.op("insertelement", zeros.type, zeros, element, constant(INT, 0))
        return self.op("shufflevector", zeros.type, first, zeros, Operand(vector(INT, count), 0))

    def call(self, callee: Function, *arguments: Operand) -> Operand:
        made = Instruction("call", callee.result, list(arguments), symbol=callee.name)
        made.detail = source_name(callee.name)
        return self.add(made)

    def load(self, type_: Type, pointer: Operand, name: str = "") -> Operand:
        return self.add(Instruction("load", type_, [pointer], name, element=type_))

    def store(self, value: Operand, pointer: Operand) -> None:
        self.op("store", VOID, value, pointer)

    # Blocks

    def add_block(self, *body: Instruction) -> Block:
        block = Block(self.name(), body=list(body))
        self.function.blocks[block.name] = block
        return block

    def split(self, block: Block, index: int) -> Block:
        """Move the instructions from ``index`` on to a new block, which follows this one."""
        tail = Block(self.name(), body=block.body[index:])
        block.body[index:] = [jump(tail.name)]
        blocks = list(self.function.blocks.values())
        blocks.insert(blocks.index(block) + 1, tail)  # numbered values must stay in order
        self.function.blocks = {each.name: each for each in blocks}
        for successor in tail.successors:
            for phi in self.function.blocks[successor].phis:
                phi.blocks = [tail.name if each == block.name else each for each in phi.blocks]
        return tail

    def split_predecessors(self, target: Block, sources: Collection[str]) -> Block:
        """Send some of a block's predecessors to it by way of a new block, and return that."""
        between = self.add_block(jump(target.name))
        for source in sources:
            redirect(self.function.blocks[source], target.name, between.name)
        for phi in target.phis:
            pairs = list(zip(phi.operands, phi.blocks, strict=True))
            moved = replace(phi, name=self.name(), operands=[], blocks=[])
            phi.operands, phi.blocks = [moved.result], [between.name]
            for value, source in pairs:
                owner = moved if source in sources else phi
                owner.operands.append(value)
                owner.blocks.append(source)
            between.phis.append(moved)
        return between


def redirect(block: Block, old: str, new: str) -> None:
    """Change a block's branches to one target. Phis are left to the caller."""
    branch = block.body[-1]
    branch.blocks = [new if target == old else target for target in branch.blocks]


def replace_uses(function: Function, values: Mapping[str, Operand]) -> None:
    """Replace named values, also by others that are themselves replaced."""

    def final(operand: Operand) -> Operand:
        while isinstance(operand.value, str) and operand.value in values:
            operand = values[operand.value]
        return operand

    for made in function.instructions() if values else ():
        made.operands = list(map(final, made.operands))


def replace_types(function: Function, new: Callable[[Type], Type]) -> None:
    """Replace each type that a function names, also as the element of an array."""

    def replaced(type_: Type) -> Type:
        if type_.kind == "array":
            return replace(type_, members=(replaced(type_.members[0]),))
        return new(type_)

    function.result = replaced(function.result)
    function.arguments = [replace(each, type=replaced(each.type)) for each in function.arguments]
    for made in function.instructions():
        made.type, made.element = replaced(made.type), replaced(made.element)
        made.operands = [Operand(replaced(o.type), o.value, o.text) for o in made.operands]


def definitions(function: Function) -> dict[object, Instruction]:
    """Return the instruction that makes each named value. Any operand's value serves as a key."""
    return {made.name: made for made in function.instructions() if made.name}


def closure(start: Iterable[T], step: Callable[[T], Iterable[T]]) -> set[T]:
    """Return ``start`` and all that repeated steps lead to."""
    found = set(start)
    pending = list(found)
    while pending:
        fresh = set(step(pending.pop())) - found
        found |= fresh
        pending += fresh
    return found
