"""Writes the hot blocks of QPU code as one C function.

Each instruction becomes a call with a constant word to the interpreter's own inline functions, so
what an instruction means is written once. This module supplies only the control flow.
"""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np

from vc4rt.qpu import effects, isa
from vc4rt.qpu.activity import Counts
from vc4rt.qpu.isa import DELAY_SLOTS, AddOp, Alu, Branch, Cond, MulOp, Mux, Signal, Write
from vc4rt_qpu_sim.fast.outcomes import word_at

UNIT_INSTRUCTIONS = 600  # the C compiler's time grows faster than a function's length
_BLOCK_INSTRUCTIONS = 300
_FLOAT_IMMEDIATES = range(32, isa.ROTATE_BY_R5)

Register = tuple[str, int]  # a file or "r", and a number


class Blocks:
    """The code cut where control can enter or leave. No instruction is decoded for that."""

    def __init__(self, code: bytes) -> None:
        self.code = code
        self.length = length = len(code) // isa.INSTRUCTION_BYTES
        words = np.frombuffer(code, "<u8", length)
        signals = words >> 60
        branches = np.flatnonzero(signals == Signal.BRANCH)
        offsets = words[branches].astype(np.int32) // isa.INSTRUCTION_BYTES
        after = branches + 1 + DELAY_SLOTS
        relative = words[branches] >> 50 & 3 == 2
        semaphores = np.flatnonzero(words >> 57 == Signal.LOAD_IMMEDIATE << 3 | 4)
        cuts = np.arange(0, length, _BLOCK_INSTRUCTIONS)
        starts = np.unique(np.concatenate([cuts, after, (after + offsets)[relative], semaphores]))
        self.starts = starts[(starts >= 0) & (starts < length)]
        self.sizes = np.diff(self.starts, append=length)

    def hottest(self, executions: Counts, least: int) -> list[int]:
        """Return the starts of a unit's worth of blocks, each run at least so many times."""
        heat = np.maximum.reduceat(executions, self.starts)
        order = np.argsort(-heat, kind="stable")
        fits = np.cumsum(self.sizes[order]) <= UNIT_INSTRUCTIONS
        return sorted(self.starts[order[fits & (heat[order] >= least)]].tolist())


def source(blocks: Blocks, chosen: list[int]) -> str:
    """Return a library whose ``vc4rt_install`` enters these blocks in a table of translations."""
    unit = _Unit(blocks, chosen)
    body: list[str] = []
    for start in chosen:
        body += unit.block(start)
        time.sleep(0)  # lets an event loop have the GIL
    lines = [
        '#include "instruction.h"',
        "static i64 unit(Qpu *restrict q, i64 fuel) {",
        "u32 target = q->pc; bool taken;",
        "dispatch: switch (target) {",
        *(f"case {start}: goto at{start};" for start in chosen),
        "}",
        "leave: q->pc = target; return fuel;",
        *body,
        "}",
        "EXPORT void vc4rt_install(Translation *table) {",
        *(f"table[{start}] = unit;" for start in chosen),
        "}",
    ]
    return "\n".join(lines)


class _Unit:
    def __init__(self, blocks: Blocks, chosen: list[int]) -> None:
        self._blocks = blocks
        self._chosen = frozenset(chosen)
        self._numbers: set[Register] = set()  # those known to hold no NaN

    def block(self, start: int) -> Iterator[str]:
        """Yield the C of a block. It leaves to the interpreter the end and any tangle of jumps."""
        end = start + int(self._blocks.sizes[np.searchsorted(self._blocks.starts, start)])
        self._numbers.clear()
        yield f"at{start}:"
        for index in range(start, end):
            instruction = self._decode(index)
            leave = f"fuel -= {index - start}; target = {index}; goto leave;"
            if _is_plain(instruction):
                yield self._run(index, leave)
                continue
            slots = range(index + 1, index + 1 + DELAY_SLOTS)
            plain = slots.stop <= self._blocks.length and all(
                _is_plain(self._decode(slot)) for slot in slots
            )
            if isinstance(instruction, Branch) and plain:
                yield from self._branch(start, index, instruction)
            else:
                yield leave
            return
        yield f"fuel -= {end - start}; {self._go(end)}"

    def _branch(self, start: int, index: int, branch: Branch) -> Iterator[str]:
        length, word = self._blocks.length, self._word(index)
        after = index + 1 + DELAY_SLOTS
        steps, misaligned = divmod(branch.immediate, isa.INSTRUCTION_BYTES)
        known = branch.rel and not branch.reg and not misaligned and 0 <= after + steps < length
        target = after + steps if known else f"branch_target(q, {index}, {word}, {length})"
        yield f"target = {target}; taken = run_branch(q, {index}, {word});"
        self._note_writes(branch)
        for slot in range(index + 1, after):
            pending = f"q->jumps[{after - 1 - slot}] = taken ? target + 1 : NO_JUMP;"
            yield self._run(slot, f"{pending} fuel -= {slot - start}; target = {slot}; goto leave;")
        jump = self._go(after + steps) if known else "goto dispatch;"
        refuel = "" if known and after + steps > index else "if (fuel <= 0) goto leave;"
        yield f"fuel -= {after - start};"
        yield f"if (taken) {{ count_jump(q, {after}, target); {refuel} {jump} }}"
        yield self._go(after)

    def _go(self, index: int) -> str:
        return f"goto at{index};" if index in self._chosen else f"target = {index}; goto leave;"

    def _run(self, index: int, if_waiting: str) -> str:
        instruction = self._decode(index)
        if isinstance(instruction, Alu):
            call = f"run_alu(q, {index}, {self._word(index)}, {self._number_muxes(instruction)})"
        else:
            call = f"run_load(q, {index}, {self._word(index)})"
        self._note_writes(instruction)
        return f"if (!{call}) {{ {if_waiting} }}" if _may_wait(instruction) else f"{call};"

    def _number_muxes(self, alu: Alu) -> int:
        """Return a bit for each mux whose value needs no check for NaN."""
        muxes = {mux for mux in range(Mux.R4) if ("r", mux) in self._numbers}
        if ("a", alu.raddr_a) in self._numbers and not alu.unpack:
            muxes.add(Mux.A)
        if alu.sig != Signal.SMALL_IMMEDIATE:
            if ("b", alu.raddr_b) in self._numbers:
                muxes.add(Mux.B)
        elif alu.raddr_b in _FLOAT_IMMEDIATES:
            # The check also hides a constant from the C compiler, so two constants both keep it.
            pairs = (alu.add_a, alu.add_b), (alu.mul_a, alu.mul_b)
            if (Mux.B, Mux.B) not in pairs:
                muxes.add(Mux.B)
        return sum(1 << mux for mux in muxes)

    def _note_writes(self, instruction: isa.Instruction) -> None:
        for write in effects.destinations(instruction):
            in_file = write.address < effects.FILE_REGISTERS
            register = (write.file, write.address) if in_file else ("r", write.address - Write.R0)
            if not _gives_number(instruction, write):
                self._numbers.discard(register)
            elif write.cond == Cond.ALWAYS:
                self._numbers.add(register)

    def _decode(self, index: int) -> isa.Instruction:
        return isa.decode(word_at(self._blocks.code, index))

    def _word(self, index: int) -> str:
        return f"{word_at(self._blocks.code, index):#x}u"


def _is_plain(instruction: isa.Instruction) -> bool:
    return effects.signal(instruction) not in (Signal.BRANCH, Signal.END)


def _may_wait(instruction: isa.Instruction) -> bool:
    return (
        effects.is_semaphore(instruction)
        or effects.signal(instruction) in effects.TMU_POPS
        or any(read.address == isa.Read.MUTEX for read in effects.sources(instruction))
    )


def _gives_number(instruction: isa.Instruction, write: effects.Destination) -> bool:
    if not isinstance(instruction, Alu) or instruction.pack:
        return False
    if write.alu == "mul":
        return instruction.op_mul == MulOp.FMUL
    return instruction.op_add in (AddOp.FADD, AddOp.FSUB, AddOp.ITOF)
