"""What one instruction reads and writes, and whether compute code may use it at all."""

from __future__ import annotations

from typing import Literal, NamedTuple

from vc4rt.qpu.isa import (
    DELAY_SLOTS,
    INSTRUCTION_BYTES,
    LANES,
    ROTATE_BY_R5,
    AddOp,
    Alu,
    Branch,
    BranchCond,
    Cond,
    Instruction,
    LoadImmediate,
    LoadMode,
    MulOp,
    Mux,
    Read,
    Signal,
    Write,
)

File = Literal["a", "b"]

FILE_REGISTERS = 32
ACCUMULATORS = frozenset({Write.R0, Write.R1, Write.R2, Write.R3})
SFU = frozenset({Write.SFU_RECIP, Write.SFU_RSQRT, Write.SFU_EXP2, Write.SFU_LOG2})
TMU = frozenset({Write.TMU0_S, Write.TMU1_S})
TMU_POPS = frozenset({Signal.LOAD_TMU0, Signal.LOAD_TMU1})
VPM_PORTS = frozenset({Write.VPM, Write.VPM_SETUP, Write.DMA_ADDRESS})  # the same for reads
UNARY = frozenset({AddOp.FTOI, AddOp.ITOF, AddOp.NOT, AddOp.CLZ})

_SIGNALS = frozenset({Signal.NONE, Signal.END, Signal.SMALL_IMMEDIATE, *TMU_POPS})
_READABLE = frozenset({*range(FILE_REGISTERS), *Read}) - {Read.VARYING}
_WRITABLE = frozenset({*range(Write.TMU0_S), *TMU}) - {*range(41, 48)}
_ADD_OPS, _LOAD_MODES, _BRANCH_CONDS = frozenset(AddOp), frozenset(LoadMode), frozenset(BranchCond)
_WHOLE_PACKS = frozenset({0, 3})


class Source(NamedTuple):
    file: File
    address: int


class Destination(NamedTuple):
    alu: str  # "add" or "mul"
    file: File
    address: int
    cond: int


def signal(instruction: Instruction) -> int:
    if isinstance(instruction, Alu):
        return instruction.sig
    return Signal.BRANCH if isinstance(instruction, Branch) else Signal.LOAD_IMMEDIATE


def is_semaphore(instruction: Instruction) -> bool:
    return isinstance(instruction, LoadImmediate) and instruction.mode == LoadMode.SEMAPHORE


def add_operands(alu: Alu) -> tuple[int, ...]:
    if alu.op_add == AddOp.NOP:
        return ()
    return (alu.add_a,) if alu.op_add in UNARY else (alu.add_a, alu.add_b)


def mul_operands(alu: Alu) -> tuple[int, ...]:
    return () if alu.op_mul == MulOp.NOP else (alu.mul_a, alu.mul_b)


def operands(instruction: Instruction) -> tuple[int, ...]:
    """Return the muxes whose values matter."""
    if isinstance(instruction, Alu):
        return add_operands(instruction) + mul_operands(instruction)
    return ()


def rotates(alu: Alu) -> bool:
    return (
        alu.sig == Signal.SMALL_IMMEDIATE
        and alu.raddr_b >= ROTATE_BY_R5
        and alu.op_mul != MulOp.NOP
    )


def sources(instruction: Instruction) -> list[Source]:
    """Return the registers whose values matter, and the I/O reads, which act even if unused."""
    if isinstance(instruction, Branch):
        return [Source("a", instruction.raddr_a)] if instruction.reg else []
    if isinstance(instruction, LoadImmediate):
        return []
    ports = [(Mux.A, Source("a", instruction.raddr_a))]
    if instruction.sig != Signal.SMALL_IMMEDIATE:
        ports.append((Mux.B, Source("b", instruction.raddr_b)))
    used = operands(instruction)
    return [
        source
        for mux, source in ports
        if mux in used or (source.address >= FILE_REGISTERS and source.address != Read.NOP)
    ]


def destination(instruction: Instruction, alu: str) -> Destination:
    """Return where the result of the "add" or the "mul" ALU goes."""
    is_add = alu == "add"
    file: File = "b" if is_add == bool(instruction.ws) else "a"
    address = instruction.waddr_add if is_add else instruction.waddr_mul
    if isinstance(instruction, Branch):
        return Destination(alu, file, address, Cond.ALWAYS)
    return Destination(alu, file, address, instruction.cond_add if is_add else instruction.cond_mul)


def destinations(instruction: Instruction) -> list[Destination]:
    """Return the writes that can take place. Those of a branch do only if it is taken."""
    # An idle add ALU writes nothing, whatever its condition. An idle mul ALU writes garbage.
    idle = isinstance(instruction, Alu) and instruction.op_add == AddOp.NOP
    writes = []
    if not idle and instruction.waddr_add != Write.NOP:
        writes.append(destination(instruction, "add"))
    if instruction.waddr_mul != Write.NOP:
        writes.append(destination(instruction, "mul"))
    return [write for write in writes if write.cond != Cond.NEVER]


def lane_values(load: LoadImmediate) -> list[int]:
    """Return what each lane gets from a load of two-bit values."""
    weight = -2 if load.mode == LoadMode.SIGNED_LANES else 2
    bits = load.immediate
    return [(bits >> lane & 1) + weight * (bits >> LANES + lane & 1) for lane in range(LANES)]


def relative_target(instruction: Instruction, index: int) -> int | None:
    """Return the index that a relative branch at ``index`` goes to, leaving out any register."""
    if not isinstance(instruction, Branch) or not instruction.rel:
        return None
    distance, misaligned = divmod(instruction.immediate, INSTRUCTION_BYTES)
    return None if misaligned else index + 1 + DELAY_SLOTS + distance


def packed(instruction: Instruction, write: Destination) -> int:
    """Return the pack code that applies to this write, or 0."""
    if isinstance(instruction, Branch):
        return 0
    applies = write.alu == "mul" if instruction.pm else write.file == "a"
    return instruction.pack if applies else 0


def illegal(instruction: Instruction) -> str | None:
    """Name what is reserved, meant for graphics, or of unknown effect on the real chip."""
    reads = sources(instruction)
    for read in reads:
        if read.address not in _READABLE:
            return f"read address {read.address} is reserved or for graphics"
    for write in destinations(instruction):
        if write.address not in _WRITABLE:
            return f"write address {write.address} is for graphics"
        if (pack := packed(instruction, write)) and write.address >= FILE_REGISTERS:
            if not isinstance(instruction, Branch) and not instruction.pm:
                return "a register-file pack of a write that is not to ra0-ra31"
            if pack not in _WHOLE_PACKS and write.address not in ACCUMULATORS:
                return "a partial pack into an I/O register"
    if isinstance(instruction, Branch):
        known = instruction.cond in _BRANCH_CONDS
        return None if known else f"branch condition {instruction.cond} is reserved"
    if instruction.pm and instruction.pack not in (0, 3, 4, 5, 6, 7):
        return f"pack {instruction.pack} of the mul result is reserved"
    if isinstance(instruction, LoadImmediate):
        known = instruction.mode in _LOAD_MODES
        return None if known else f"load mode {instruction.mode} is reserved"
    if instruction.sig not in _SIGNALS:
        return f"signal {instruction.sig} is not for compute code"
    if instruction.op_add not in _ADD_OPS:
        return f"add operation {instruction.op_add} is reserved"
    if len(reads) == 2 and reads[0].address == reads[1].address == Read.UNIFORM:
        return "a uniform read through both A and B"
    return None
