"""Finds every access to memory, and what each pointer may point into."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from vc4rt.compiler.llvm.flow import Flow
from vc4rt.compiler.llvm.module import Instruction, Kernel, Operand
from vc4rt.compiler.primitives import ATOMICS, FENCES
from vc4rt.signature import AddressSpace

Roots = frozenset[str]  # arguments, variables and allocas
_DERIVING = ("getelementptr", "phi", "select", "bitcast", "freeze")


class Access(NamedTuple):
    instruction: Instruction
    pointer: Operand
    reads: bool
    writes: bool


def accesses_of(instruction: Instruction) -> Iterator[Access]:
    operands = instruction.operands
    callee = instruction.detail if instruction.opcode == "call" else ""
    if instruction.opcode == "load":
        yield Access(instruction, operands[0], True, False)
    elif instruction.opcode == "store":
        yield Access(instruction, operands[1], False, True)
    elif instruction.opcode in ("atomicrmw", "cmpxchg") or callee in ATOMICS:
        yield Access(instruction, operands[0], True, True)
    elif callee.startswith(("llvm.memcpy", "llvm.memmove", "llvm.memset")):
        if not callee.startswith("llvm.memset"):
            yield Access(instruction, operands[1], True, False)
        yield Access(instruction, operands[0], False, True)


def is_volatile(instruction: Instruction) -> bool:
    """Whether an access must go to memory each time. LLVM's atomic loads and stores count too."""
    return not instruction.flags.isdisjoint(("volatile", "atomic"))


def synchronises(instruction: Instruction) -> bool:
    """Whether work-items may signal each other here, other than by a barrier."""
    if instruction.opcode == "fence" or instruction.detail in FENCES:
        return True
    return any(
        (access.reads and access.writes) or is_volatile(instruction)
        for access in accesses_of(instruction)
        if access.pointer.type.space != AddressSpace.PRIVATE
    )


class Accesses:
    def __init__(self, kernel: Kernel, flow: Flow) -> None:
        self._flow = flow
        self._roots: dict[str, Roots] = {}
        self._anywhere: dict[int, Roots] = {}  # by space: what a pointer of unknown origin may be
        sources = [(argument.name, argument.type) for argument in kernel.arguments]
        sources += [(i.name, i.type) for i in kernel.instructions() if i.opcode == "alloca"]
        for name, type_ in sources:
            if type_.kind == "pointer":
                self._roots[name] = frozenset({name})
                known = self._anywhere.get(type_.space, frozenset({"?"}))
                self._anywhere[type_.space] = known | {name}
        self._trace_pointers()
        self.by_block = {
            name: [access for instruction in block.body for access in accesses_of(instruction)]
            for name, block in flow.blocks.items()
        }
        self.all = [access for accesses in self.by_block.values() for access in accesses]
        self.read = {root for a in self.all if a.reads for root in self.roots(a.pointer)}
        self.written = {root for a in self.all if a.writes for root in self.roots(a.pointer)}

    def roots(self, pointer: Operand) -> Roots:
        if isinstance(pointer.value, str):
            fallback = {pointer.value} if pointer.value.startswith("@") else ()
            return self._roots.get(pointer.value, frozenset(fallback))
        if isinstance(pointer.value, Instruction):
            return self._derive(pointer.value)
        return frozenset()

    def _trace_pointers(self) -> None:
        pointers = [
            instruction
            for block in self._flow.blocks.values()
            for instruction in (*block.phis, *block.body)
            if instruction.type.kind == "pointer" and instruction.opcode != "alloca"
        ]
        changed = True
        while changed:
            changed = False
            for instruction in pointers:
                roots = self._derive(instruction)
                changed |= roots != self._roots.get(instruction.name)
                self._roots[instruction.name] = roots

    def _derive(self, instruction: Instruction) -> Roots:
        from_null = instruction.opcode == "getelementptr" and not instruction.operands[0].value
        if instruction.opcode not in _DERIVING or from_null:
            return self._anywhere.get(instruction.type.space, frozenset({"?"}))
        pointers = (o for o in instruction.operands if o.type.kind == "pointer")
        return frozenset().union(*map(self.roots, pointers))
