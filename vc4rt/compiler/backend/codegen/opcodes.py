"""The table of machine opcodes: what each takes, where it runs, and what else it does.

The ALU operations are those of section 3, "Quad Processor", of Broadcom's VideoCore IV 3D
Architecture Reference Guide. A *pseudo* operation stands until registers have been allocated, and
`expand.py` then replaces it.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Flag, auto
from typing import Literal

from vc4rt.compiler.backend.ir import UNPACKS
from vc4rt.qpu.isa import AddOp, MulOp


class Clobber(Flag):
    """What a pseudo operation's expansion uses up, so that it cannot be held across it."""

    NOTHING = 0
    R5 = auto()
    FLAGS = auto()
    MUTEX = auto()


@dataclass(frozen=True, eq=False, slots=True)
class Opcode:
    name: str
    sources: int | None = 0  # None for any number
    field: Literal["immediate", "target", "uniform", "tmu"] | None = None  # of `Op`, that it needs
    add: AddOp | None = None  # how the add ALU runs it
    mul: MulOp | None = None  # how the mul ALU runs it
    unpack: int = 0  # as the instruction's field. Its operand must then be read from file A
    whole_instruction: bool = False  # it is encoded as a load-immediate
    ends_block: bool = False
    jumps: bool = False  # to its target, within the same routine
    falls_through: bool = True
    pseudo: bool = False
    clobbers: Clobber = Clobber.NOTHING


MOV = Opcode("mov", 1, add=AddOp.OR, mul=MulOp.V8MIN)
_UNARY = (AddOp.FTOI, AddOp.ITOF, AddOp.NOT, AddOp.CLZ)
_FIRST_BYTE = 4  # the unpack code of part 8a
# By name, which is how the emitter takes them. The add ALU's also win for v8adds and v8subs.
ALU = {
    opcode.name: opcode
    for opcode in (
        MOV,
        *(Opcode(code.name.lower(), 2, mul=code) for code in MulOp if code),
        *(Opcode(code.name.lower(), 2 - (code in _UNARY), add=code) for code in AddOp if code),
        *(
            Opcode(name, 1, add=AddOp.FMAX, unpack=_FIRST_BYTE + n)
            for n, name in enumerate(UNPACKS)
        ),
    )
}
SHIFTS = frozenset(ALU[name] for name in ("shl", "shr", "asr", "ror"))

LDI = Opcode("ldi", field="immediate", whole_instruction=True)
LDI_LANES = Opcode("ldi_lanes", field="immediate", whole_instruction=True)  # two bits for each
SEMAPHORE = Opcode("semaphore", field="immediate", whole_instruction=True)
POP = Opcode("pop", field="tmu")  # the oldest result of a TMU, into r4
UNDEF = Opcode("undef")  # starts a value's life, and makes no code

LABEL = Opcode("label", field="target")
BRANCH = Opcode("branch", field="target", ends_block=True, jumps=True)
CALL = Opcode("call", None, "target", ends_block=True)  # overwrites the registers in Op.clobbers
RETURN = Opcode("return", None, ends_block=True, falls_through=False)
END = Opcode("end", ends_block=True, falls_through=False)

_BY_DMA = Clobber.R5 | Clobber.MUTEX
UNIFORM = Opcode("uniform", field="uniform", pseudo=True)  # the stream's next word
REREAD = Opcode("reread", field="uniform", pseudo=True, clobbers=Clobber.R5)
# Takes the mutex, and writes its operands to the VPM as the set-up word in its immediate says.
STAGE = Opcode("stage", None, "immediate", pseudo=True, clobbers=Clobber.MUTEX)
SPILL = Opcode("spill", 1, pseudo=True, clobbers=_BY_DMA)
RELOAD = Opcode("reload", 1, pseudo=True, clobbers=_BY_DMA)
BARRIER = Opcode("barrier", pseudo=True, clobbers=_BY_DMA | Clobber.FLAGS)
ENTER_BATCHES = Opcode("enter_batches", pseudo=True, clobbers=Clobber.R5 | Clobber.FLAGS)
LEAVE_BATCHES = Opcode(
    "leave_batches",
    field="target",  # the start of a batch
    ends_block=True,
    jumps=True,
    pseudo=True,
    clobbers=Clobber.R5 | Clobber.FLAGS,
)
