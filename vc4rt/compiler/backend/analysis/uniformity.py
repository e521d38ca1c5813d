"""Finds the values that are the same in all 16 lanes, and the loops that lanes leave together.

"All" includes the lanes that are masked off, so a uniform value needs no mask to be used. That is
why a phi that merges paths is never uniform: it becomes a select, which skips idle lanes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from vc4rt.compiler.llvm.flow import Flow, Loop
from vc4rt.compiler.llvm.module import Instruction, Operand
from vc4rt.compiler.primitives import ATOMICS
from vc4rt.signature import AddressSpace


class Uniformity:
    """``varies`` says whether an id differs among the lanes, given its function and dimension.

    ``varying`` names the arguments that differ, as a subroutine's do.
    """

    def __init__(
        self, flow: Flow, varies: Callable[[str, int], bool], varying: Iterable[str] = ()
    ) -> None:
        self._flow = flow
        self._id_varies = varies
        self._several_groups = any(varies("get_group_id", d) for d in range(3))
        self._varying = set(varying)
        self._latches = {loop: latch for loop in flow.loops if (latch := self._sole_exit(loop))}
        while self._spread():
            pass

    def latch(self, loop: Loop) -> str | None:
        """Return the block from which all lanes leave the loop at once, if there is one."""
        return self._latches.get(loop)

    def is_uniform(self, operand: Operand, block: str) -> bool:
        name = operand.value
        if operand.type.space == AddressSpace.LOCAL and self._several_groups:
            return False
        if not isinstance(name, str) or name not in self._flow.defined_in:
            return name not in self._varying
        return name not in self._varying and not self.diverges(self._flow.defined_in[name], block)

    def diverges(self, source: str, target: str) -> bool:
        """Whether lanes get from one block to the other at different iterations of some loop."""
        return any(loop not in self._latches for loop in self._flow.loops_left(source, target))

    def _sole_exit(self, loop: Loop) -> str | None:
        exits = loop.exits()
        if len(exits) != 1 or len(loop.headers) != 1:
            return None
        latch = exits[0][0]
        repeats = [p for p in self._flow.predecessors[loop.headers[0]] if p in loop.blocks]
        plain = loop.blocks[latch].body[-1].opcode == "br" and self._flow.loop_of[latch] is loop
        return latch if plain and repeats == [latch] else None

    def _spread(self) -> bool:
        before = len(self._varying), len(self._latches)
        for name, block in self._flow.blocks.items():
            for instruction in (*block.phis, *block.body):
                unknown = instruction.name and instruction.name not in self._varying
                if unknown and self._varies(instruction, name):
                    self._varying.add(instruction.name)
        self._latches = {
            loop: latch
            for loop, latch in self._latches.items()
            if self.is_uniform(loop.blocks[latch].body[-1].operands[0], latch)
        }
        return before != (len(self._varying), len(self._latches))

    def _varies(self, instruction: Instruction, block: str) -> bool:
        operands = instruction.operands
        if not all(self.is_uniform(operand, block) for operand in operands):
            return True
        match instruction.opcode:
            case "phi":
                undefined = any(o.value is None for o in operands)  # a register's leftovers
                return undefined or self._merges_paths(block)
            case "load":
                return operands[0].type.space == AddressSpace.PRIVATE
            case "atomicrmw" | "cmpxchg":
                return True
            case "call" if instruction.detail in ("get_global_id", "get_local_id", "get_group_id"):
                wanted = operands[0].value
                possible = (d for d in range(3) if wanted == d or not isinstance(wanted, int))
                return any(self._id_varies(instruction.detail, d) for d in possible)
            case "call":
                return instruction.detail in ATOMICS or instruction.detail == "printf"
        return False

    def _merges_paths(self, block: str) -> bool:
        loop, sources = self._flow.loop_of[block], self._flow.predecessors[block]
        ways_in = 2 if loop.headers == [block] else 1  # a header is entered, and then repeated
        return len(sources) > ways_in or any(self.diverges(source, block) for source in sources)
