"""The restrictions that the QPU has no interlocks for, numbered as in docs/internals/qpu.md.

Some concern one instruction. The others say that an instruction *bans* certain *uses* for the next
few instructions in execution order. Uses and bans are bit sets, so that the static checker and the
simulator can both apply them in a few integer operations.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from vc4rt.qpu import effects
from vc4rt.qpu.effects import (
    ACCUMULATORS,
    FILE_REGISTERS,
    SFU,
    TMU,
    TMU_POPS,
    VPM_PORTS,
    Destination,
    Source,
)
from vc4rt.qpu.isa import (
    ROTATE_BY_R5,
    AddOp,
    Alu,
    Branch,
    Cond,
    Instruction,
    MulOp,
    Mux,
    Read,
    Signal,
    Write,
)


class Violation(NamedTuple):
    rule: int  # 0 for an illegal instruction
    text: str


_USES = {
    **{
        f"r{file}{n}": Violation(1, f"r{file}{n} is read straight after it is written")
        for file in "ab"
        for n in range(FILE_REGISTERS)
    },
    "sfu": Violation(2, "an r4 read, TMU pop or SFU write within 2 instructions of an SFU write"),
    **{
        f"rotate r{n}": Violation(3, f"r{n} is rotated straight after it is written")
        for n in range(6)
    },
    "rotate by r5": Violation(4, "a rotation by r5 straight after r5 is written"),
    "uniform": Violation(5, "a uniform read within 2 instructions of a new uniforms address"),
    "tmu": Violation(6, "a TMU write within 3 instructions of a write to tmu_noswap"),
    "not last": Violation(9, "the last 3 instructions touch a uniform, VPM, DMA, ra14 or rb14"),
    "branch": Violation(12, "fewer than 2 instructions between branches"),
}
_BITS = {use: 1 << n for n, use in enumerate(_USES)}

# The low SLOT bits of a ban concern the next instruction, the next SLOT bits the one after it.
SLOT = len(_USES)


class Restrictions(NamedTuple):
    """Apply as: ``broken(banned & uses)``, then ``banned = banned >> SLOT | bans``."""

    violations: tuple[Violation, ...]  # by the instruction alone
    uses: int
    bans: int


@lru_cache(maxsize=1 << 14)
def restrictions(instruction: Instruction) -> Restrictions:
    reads, writes = effects.sources(instruction), effects.destinations(instruction)
    uses = sum({_BITS[use] for use in _uses(instruction, reads, writes)})
    banned = _bans(instruction, writes)
    bans = sum({_BITS[use] << SLOT * n for use, slots in banned for n in range(slots)})
    return Restrictions(tuple(_violations(instruction, reads, writes, uses)), uses, bans)


def broken(banned_uses: int) -> list[Violation]:
    return [violation for use, violation in _USES.items() if banned_uses & _BITS[use]]


def _uses(
    instruction: Instruction, reads: list[Source], writes: list[Destination]
) -> Iterator[str]:
    for file, address in reads:
        if address < FILE_REGISTERS:
            yield f"r{file}{address}"
        if address == Read.UNIFORM:
            yield "uniform"
        if address in (14, Read.UNIFORM) or address in VPM_PORTS:
            yield "not last"
    for write in writes:
        if write.address in SFU:
            yield "sfu"
        if write.address in TMU:
            yield "tmu"
        if write.address == 14 or write.address in VPM_PORTS:
            yield "not last"
    if Mux.R4 in effects.operands(instruction) or effects.signal(instruction) in TMU_POPS:
        yield "sfu"
    if isinstance(instruction, Branch):
        yield "branch"
    if isinstance(instruction, Alu) and effects.rotates(instruction):
        yield from (f"rotate r{mux}" for mux in effects.mul_operands(instruction) if mux < Mux.A)
        if instruction.raddr_b == ROTATE_BY_R5:
            yield "rotate by r5"


def _bans(instruction: Instruction, writes: list[Destination]) -> Iterator[tuple[str, int]]:
    """Yield each banned use, and for how many instructions."""
    for _, file, address, _ in writes:
        if address < FILE_REGISTERS:
            yield f"r{file}{address}", 1
        elif address in ACCUMULATORS:
            yield f"rotate r{address - Write.R0}", 1
        elif address == Write.R5:
            yield from (("rotate r5", 1), ("rotate by r5", 1))
        elif address in SFU:
            yield "sfu", 2
        elif address == Write.UNIFORMS_ADDRESS:
            yield "uniform", 2
        elif address == Write.TMU_NOSWAP:
            yield "tmu", 3
    signal = effects.signal(instruction)
    if signal in TMU_POPS:
        yield "rotate r4", 1
    elif signal == Signal.END:
        yield "not last", 2
    elif signal == Signal.BRANCH:
        yield "branch", 2


def _violations(
    instruction: Instruction, reads: list[Source], writes: list[Destination], uses: int
) -> Iterator[Violation]:
    if what := effects.illegal(instruction):
        yield Violation(0, what)
    signal = effects.signal(instruction)
    read = [source.address for source in reads]
    written = [write.address for write in writes]

    requests = sum(address in SFU or address in TMU for address in written)
    mutex = (Read.MUTEX in read) + written.count(Write.MUTEX)
    if effects.is_semaphore(instruction) and requests:
        yield Violation(14, "a semaphore instruction writes a TMU or SFU register")
    elif requests + mutex + (signal in TMU_POPS) + effects.is_semaphore(instruction) > 1:
        yield Violation(7, "more than one TMU, SFU, mutex or semaphore access in one instruction")

    if signal == Signal.END:
        if any(address < FILE_REGISTERS for address in written):
            yield Violation(8, "the end instruction writes an A or B register")
        yield from broken(uses & _BITS["not last"])

    if len(written) == 2 and written[0] == written[1] >= FILE_REGISTERS:
        agree = writes[0].cond ^ writes[1].cond == 1 or _moves_one_value(instruction)
        if not (agree and written[0] in ACCUMULATORS):
            yield Violation(10, "both ALUs write the same accumulator or I/O register")

    for write in writes:
        maskable = write.address <= Write.R3 or write.address in (Write.R5, Write.HOST_INTERRUPT)
        if write.cond != Cond.ALWAYS and not maskable:
            yield Violation(11, "a conditional write to an I/O register")

    vpm_reads = [address for address in read if address in VPM_PORTS]
    vpm_writes = [address for address in written if address in VPM_PORTS]
    if len(vpm_reads + vpm_writes) > 1 and not vpm_reads == vpm_writes == [Write.VPM]:
        yield Violation(13, "more than one VPM or DMA access in one instruction")
    elif (vpm_reads or vpm_writes) and signal in TMU_POPS:
        yield Violation(13, "a VPM or DMA access together with a TMU pop")


def _moves_one_value(instruction: Instruction) -> bool:
    return (
        isinstance(instruction, Alu)
        and (instruction.op_add, instruction.op_mul) == (AddOp.OR, MulOp.V8MIN)
        and len(set(effects.operands(instruction))) == 1
        and not (instruction.pack or effects.rotates(instruction))
    )
