"""Induction variables, and the trip counts that they give once a launch's sizes are known."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from vc4rt.compiler.backend.ir import SIGN, Value, signed
from vc4rt.compiler.backend.lowering import integers
from vc4rt.compiler.backend.lowering.integers import Limbs
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.llvm.flow import Flow, Loop
from vc4rt.compiler.llvm.module import Instruction, Operand

_SWAPPED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


class Induction(NamedTuple):
    """A phi whose low 32 bits grow by the same uniform step in each iteration."""

    phi: Instruction
    next: str
    start: Limbs
    step: Limbs

    def is_narrow(self, b: TileBuilder, trips: int) -> bool:
        """Whether it stays below 2**31, and not below 0, so that any higher limb is zero."""
        step, (low, high) = self.step[0].constant, b.range(self.start[0])
        if step is None or any(limb is not b.false for limb in self.start[1:]):
            return False
        if [limb.constant for limb in self.step[1:]] not in ([], [-(step >> 31) % (2 * SIGN)]):
            return False
        reach = signed(step) * trips
        return low + min(reach, 0) >= 0 and high + max(reach, 0) < SIGN


class Trips(NamedTuple):
    most: int
    exact: bool  # every element that enters makes just so many


class LoopAnalysis:
    """``value`` and ``start`` give what an operand and a phi hold as the loop is entered."""

    def __init__(
        self,
        b: TileBuilder,
        flow: Flow,
        made: dict[str, Instruction],
        loop: Loop,
        value: Callable[[Operand], Limbs],
        start: Callable[[Instruction], Limbs],
    ) -> None:
        self._b, self._flow, self._made, self._loop, self._value = b, flow, made, loop, value
        header = loop.headers[0]
        self._latches = [name for name in flow.predecessors[header] if name in loop.blocks]
        simple = len(loop.headers) == len(self._latches) == 1
        found = (self._induction(phi, start(phi)) for phi in flow.blocks[header].phis if simple)
        self.inductions = list(filter(None, found))
        counts = list(self._counts()) if simple else []
        self.trips = min(counts, default=None)

    def _is_invariant(self, operand: Operand) -> bool:
        name = operand.value
        return not isinstance(name, str) or self._flow.defined_in.get(name) not in self._loop.blocks

    def _induction(self, phi: Instruction, start: Limbs) -> Induction | None:
        b, name = self._b, phi.operands[phi.blocks.index(self._latches[0])].value
        made = self._made.get(name) if isinstance(name, str) else None
        if not made or phi.type.bits not in (32, 64) or len(made.operands) != 2 or b.undef in start:
            return None
        own, other = made.operands
        if made.opcode == "add" and other.value == phi.name:
            own, other = other, own
        if made.opcode not in ("add", "sub", "getelementptr") or own.value != phi.name:
            return None
        if not self._is_invariant(other):
            return None
        step = self._value(other)
        if made.opcode == "sub":
            step = integers.subtract(b, [b.false] * len(step), step)
        elif made.opcode == "getelementptr":
            step = [b("mul", integers.sign_filled(b, step, other.type.bits)[0], made.element.size)]
        uniform = step[0] is not b.undef and not b.width(step[0])
        return Induction(phi, made.name, start, step) if uniform else None

    def _counts(self) -> Iterator[Trips]:
        """Yield a bound from each test that every iteration makes."""
        blocks, exits = self._loop.blocks, self._loop.exits()
        for name in dict.fromkeys((self._loop.headers[0], self._latches[0])):
            branch = blocks[name].body[-1]
            stays = [target in blocks for target in branch.blocks]
            if branch.opcode != "br" or all(stays) or self._flow.loop_of[name] is not self._loop:
                continue
            tests = list(self._conjuncts(branch.operands[0], stays[0]))
            alone = len(tests) == len(exits) == 1 and name == self._latches[0]
            for test, holds in tests:
                if test and test.opcode == "icmp" and (count := self._count(test, holds)):
                    yield Trips(count.most, count.exact and alone)

    def _conjuncts(self, truth: Operand, holds: bool) -> Iterator[tuple[Instruction | None, bool]]:
        """Yield tests, each with the result that it must have for ``truth`` to have this one."""
        made = self._made.get(truth.value) if isinstance(truth.value, str) else None
        parts = []
        if made and made.opcode == ("and" if holds else "or"):
            parts = made.operands
        elif made and made.opcode == "select" and made.operands[1 + holds].value == int(not holds):
            parts = [made.operands[0], made.operands[2 - holds]]
        if not parts:
            yield made, holds
        for part in parts:
            yield from self._conjuncts(part, holds)

    def _count(self, test: Instruction, holds: bool) -> Trips | None:
        relation = test.detail[-2:] if holds else _NEGATED[test.detail[-2:]]
        moving, fixed = test.operands
        if self._is_invariant(moving):
            moving, fixed, relation = fixed, moving, _SWAPPED[relation]
        induction = next((i for i in self.inductions if moving.value in (i.phi.name, i.next)), None)
        if not induction or not self._is_invariant(fixed) or not induction.step[0].constant:
            return None
        b, step = self._b, signed(induction.step[0].number)
        limit, *high = self._value(fixed)
        first = b("add", induction.start[0], step if moving.value == induction.next else 0)
        if limit is b.undef or any(limb is not b.false for limb in high):
            return None
        count = self._passes(relation, first, limit, step)
        if count and (high or test.detail.startswith("u")):
            return count if induction.is_narrow(b, count.most) and b.range(limit)[0] >= 0 else None
        return count

    def _passes(self, relation: str, first: Value, limit: Value, step: int) -> Trips | None:
        """Count the iterations, if the test compares ``first + n * step`` with the limit."""
        b, stride = self._b, abs(step)
        ahead = (limit, first) if step > 0 else (first, limit)
        if relation == "ne":  # which cares nothing for wrapping
            low, high = b.range(b("sub", *ahead))
            if low < 0 or (stride > 1 and (low != high or low % stride)):
                return None
            return Trips(high // stride + 1, low == high)
        if relation[0] != ("l" if step > 0 else "g"):
            return None
        nearest, furthest = b.difference(*ahead)
        low, high = (
            max(-(-(int(distance) + (relation[1] == "e")) // stride), 0)
            for distance in (np.min(nearest), np.max(furthest))
        )
        ends = [end + high * step for end in b.range(first)]
        return Trips(high + 1, low == high) if min(ends) >= -SIGN and max(ends) < SIGN else None
