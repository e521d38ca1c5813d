"""Writes the hot blocks of QPU code as one C function.

Each step becomes a call of the interpreter's own inline function for it, so what a step means is
written once. This module supplies the control flow, and keeps the busiest slots in variables.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from itertools import groupby, islice

from vc4rt.qpu.isa import DELAY_SLOTS, INSTRUCTION_BYTES
from vc4rt_qpu_sim.fast.blocks import Blocks
from vc4rt_qpu_sim.fast.decoded import Decoded
from vc4rt_qpu_sim.fast.steps import Slot, Step
from vc4rt_qpu_sim.fast.stretches import call, stretch

_NONE = Slot.IMMEDIATES
_WAITS = ("acquire_mutex", "move_semaphore")
_LONGEST_STRETCH = 64  # steps; its operands all stay alive to its end


def source(decoded: Decoded, blocks: Blocks, chosen: list[int]) -> str:
    """Return a library whose ``vc4rt_install`` enters these blocks in a table of translations."""
    fragment = _Fragment(blocks.length, chosen)
    body: list[str] = []
    for start in chosen:
        body += fragment.block(start, blocks.end_of(start), decoded.steps_from(start))
        time.sleep(0)  # lets an event loop have the GIL
    kept = [slot for slot in sorted(fragment.variables) if slot < Slot.TEMPORARIES]
    lines = [
        '#include "meaning.h"',
        "static i64 fragment(Qpu *restrict q, i64 fuel) {",
        "u32 target = q->pc; bool taken;",
        *(f"vec s{slot};" for slot in sorted(fragment.variables)),
        *(f"s{slot} = q->slots[{slot}];" for slot in kept),
        "dispatch: switch (target) {",
        *(f"case {start}: goto at{start};" for start in chosen),
        "}",
        "leave:",
        *(f"q->slots[{slot}] = s{slot};" for slot in kept),
        "q->pc = target; return fuel;",
        *body,
        "}",
        "EXPORT void vc4rt_install(Translation *table) {",
        *(f"table[{start}] = fragment;" for start in chosen),
        "}",
    ]
    return "\n".join(lines)


class _Fragment:
    def __init__(self, length: int, chosen: list[int]) -> None:
        self.variables: set[int] = set()
        self._length = length
        self._chosen = frozenset(chosen)

    def block(self, start: int, end: int, steps: Iterator[Step]) -> Iterator[str]:
        """A branch's delay slots belong to its block, even if other code jumps into them."""
        branch: Step | None = None
        straight: list[Step] = []
        yield f"at{start}:"
        for step in steps:
            is_past = step.op == "land" or (step.at >= end and not branch)
            if not is_past and step.op not in ("leave", "branch", *_WAITS):
                straight.append(step)
                continue
            yield from self._straight(straight)
            straight.clear()
            if is_past:
                end = step.at if branch else min(step.at, end)
                yield f"fuel -= {end - start};"
                if branch:
                    yield self._land(branch)
                yield self._go(end)
                return
            leave = f"fuel -= {step.at - start}; target = {step.at}; goto leave;"
            if step.op == "leave":
                yield leave
                return
            if step.op == "branch":
                branch = step
                yield self._branch(branch, [next(steps) for _ in range(branch.skips)])
            else:
                if branch:
                    slots_left = branch.at + DELAY_SLOTS - step.at
                    leave = f"q->jumps[{slots_left}] = taken ? target + 1 : NO_JUMP; {leave}"
                yield f"if (UNLIKELY(!{self._call(step)})) {{ {leave} }}"

    def _branch(self, branch: Step, link: list[Step]) -> str:
        target: int | str | None = self._known_target(branch)
        if target is None:
            origin = "q->code_address" if branch.absolute else 0
            offset = f"{branch.n}u + {self._slot(branch.b)}[LANES - 1] - {origin}"
            target = f"branch_target(q, {branch.at}, {offset}, {self._length})"
        writes = " ".join(self._straight(link))
        taken = f"branch_is_taken({branch.cond}, {self._slot(branch.a)})"
        return f"if ((taken = {taken})) {{ target = {target}; {writes} }}"

    def _land(self, branch: Step) -> str:
        target = self._known_target(branch)
        jump = "goto dispatch;" if target is None else self._go(target)
        if target is None or target <= branch.at + DELAY_SLOTS:
            jump = f"if (UNLIKELY(fuel <= 0)) goto leave; {jump}"
        return f"if (taken) {{ count_jump(q, {branch.at + 1 + DELAY_SLOTS}, target); {jump} }}"

    def _known_target(self, branch: Step) -> int | None:
        target, misaligned = divmod(branch.n, INSTRUCTION_BYTES)
        varies = branch.absolute or branch.b != _NONE
        return None if varies or misaligned or target >= self._length else target

    def _go(self, index: int) -> str:
        return f"goto at{index};" if index in self._chosen else f"target = {index}; goto leave;"

    def _straight(self, steps: list[Step]) -> Iterator[str]:
        for has_effect, group in groupby(steps, lambda step: step.to == _NONE):
            if has_effect:
                yield from (f"{self._call(step)};" for step in group)
            else:
                while some := list(islice(group, _LONGEST_STRETCH)):
                    yield stretch(some, self._slot)

    def _call(self, step: Step) -> str:
        return call(step, [self._slot(slot) for slot in (step.a, step.b, step.c)])

    def _slot(self, slot: int) -> str:
        if slot >= Slot.LANE_NUMBERS:
            return "((vec)0)" if slot == _NONE else f"fixed_slot({slot})"
        if Slot.R0 <= slot < Slot.QPU_NUMBER:
            self.variables.add(slot)
            return f"s{slot}"
        return f"q->slots[{slot}]"
