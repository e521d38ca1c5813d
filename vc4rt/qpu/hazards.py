"""The static hazard checker: applies the restrictions along every path through the code.

It explores *points*: an instruction together with the jumps that are waiting out their delay slots.
Each point gathers the bans of all paths to it. Bans last three instructions at most, so each point
is visited a bounded number of times. What depends on data (rule 15, the depth of the TMU queues,
DMA set-up words) is left to the checked simulator engine.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from vc4rt.qpu import effects
from vc4rt.qpu.isa import (
    DELAY_SLOTS,
    Branch,
    BranchCond,
    Instruction,
    Signal,
    decode_all,
)
from vc4rt.qpu.restrictions import SLOT, Violation, broken, restrictions

# Places that are no instruction: any target of a register branch, the program's end, and elsewhere.
_ANYWHERE, _ENDED, _OUTSIDE = -1, -2, -3

_Jumps = tuple[tuple[int, int], ...]  # instructions still to run first, and the target
_Point = tuple[int, _Jumps]


@dataclass(frozen=True, order=True)
class Hazard:
    index: int  # of the instruction
    rule: int  # as in docs/internals/qpu.md; 0 for an illegal instruction or a way out of the code
    text: str

    def __str__(self) -> str:
        rule = f"rule {self.rule}" if self.rule else "illegal"
        return f"instruction {self.index}: {rule}: {self.text}"


def check(code: bytes) -> list[Hazard]:
    """Return the hazards of code that is entered at its first instruction, in address order."""
    program = decode_all(code)
    if not program:
        return [Hazard(0, 0, "there is no code")]
    hazards: set[Hazard] = set()
    banned: dict[_Point, int] = {(0, ()): 0}
    work: list[_Point] = [(0, ())]
    targets = _register_targets(program)
    while work:
        index, jumps = point = work.pop()
        bans = banned[point]
        successors: list[_Point]
        if index == _ANYWHERE:
            # A second jump in flight is not followed through here: that would take quadratic time.
            successors = [(to, ()) for to in (*targets, *(to for _, to in jumps))]
        else:
            violations, uses, more_bans = restrictions(program[index])
            if bans & uses:
                violations += tuple(broken(bans & uses))
            bans = bans >> SLOT | more_bans
            successors = list(_successors(program, index, jumps))
            for to, _ in successors:
                if to == _OUTSIDE:
                    violations += (Violation(0, "execution leaves the code"),)
            for violation in violations:
                hazards.add(Hazard(index, *violation))
        for successor in successors:
            known = banned.get(successor)
            if successor[0] not in (_ENDED, _OUTSIDE) and (known is None or bans & ~known):
                banned[successor] = bans | (known or 0)
                work.append(successor)
    return sorted(hazards)


def _successors(program: list[Instruction], index: int, jumps: _Jumps) -> Iterator[_Point]:
    instruction = program[index]
    following = index + 1 if index + 1 < len(program) else _OUTSIDE
    if jumps and jumps[0][0] == 1:
        following, jumps = jumps[0][1], jumps[1:]
    jumps = jumps and tuple((slots - 1, target) for slots, target in jumps)
    if isinstance(instruction, Branch):
        yield following, (*jumps, (DELAY_SLOTS, _target(instruction, index, len(program))))
        if instruction.cond == BranchCond.ALWAYS:
            return
    elif effects.signal(instruction) == Signal.END:
        jumps = (*(jump for jump in jumps if jump[0] < 2), (2, _ENDED))
    yield following, jumps


def _target(branch: Branch, index: int, length: int) -> int:
    if branch.reg or not branch.rel:
        return _ANYWHERE
    target = effects.relative_target(branch, index)
    return target if target is not None and 0 <= target < length else _OUTSIDE


def _register_targets(program: list[Instruction]) -> list[int]:
    """Return link addresses, and the instructions that nothing falls through to."""
    targets = []
    for index, instruction in enumerate(program):
        if isinstance(instruction, Branch):
            if instruction.cond == BranchCond.ALWAYS or effects.destinations(instruction):
                targets.append(index + 1 + DELAY_SLOTS)
        elif effects.signal(instruction) == Signal.END:
            targets.append(index + 3)
    return [target for target in targets if target < len(program)]
