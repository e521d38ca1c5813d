"""The QPU's three instruction forms, field by field, and their 64-bit encoding."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

QPUS = 12
LANES = 16
VPM_ROWS = 64
TMU_DEPTH = 4  # more outstanding loads on one TMU return wrong data
DELAY_SLOTS = 3
INSTRUCTION_BYTES = 8


class Signal(IntEnum):
    BREAKPOINT = 0
    NONE = 1
    THREAD_SWITCH = 2
    END = 3
    SCOREBOARD_WAIT = 4
    SCOREBOARD_UNLOCK = 5
    LAST_THREAD_SWITCH = 6
    LOAD_COVERAGE = 7
    LOAD_COLOUR = 8
    LOAD_COLOUR_END = 9
    LOAD_TMU0 = 10
    LOAD_TMU1 = 11
    LOAD_ALPHA = 12
    SMALL_IMMEDIATE = 13
    LOAD_IMMEDIATE = 14
    BRANCH = 15


class AddOp(IntEnum):
    NOP = 0
    FADD = 1
    FSUB = 2
    FMIN = 3
    FMAX = 4
    FMINABS = 5
    FMAXABS = 6
    FTOI = 7
    ITOF = 8
    ADD = 12
    SUB = 13
    SHR = 14
    ASR = 15
    ROR = 16
    SHL = 17
    MIN = 18
    MAX = 19
    AND = 20
    OR = 21
    XOR = 22
    NOT = 23
    CLZ = 24
    V8ADDS = 30
    V8SUBS = 31


class MulOp(IntEnum):
    NOP = 0
    FMUL = 1
    MUL24 = 2
    V8MULD = 3
    V8MIN = 4
    V8MAX = 5
    V8ADDS = 6
    V8SUBS = 7


class Cond(IntEnum):
    """When a lane is written. Flipping bit 0 gives the opposite condition."""

    NEVER = 0
    ALWAYS = 1
    ZS = 2
    ZC = 3
    NS = 4
    NC = 5
    CS = 6
    CC = 7


class BranchCond(IntEnum):
    ALL_ZS = 0
    ALL_ZC = 1
    ANY_ZS = 2
    ANY_ZC = 3
    ALL_NS = 4
    ALL_NC = 5
    ANY_NS = 6
    ANY_NC = 7
    ALL_CS = 8
    ALL_CC = 9
    ANY_CS = 10
    ANY_CC = 11
    ALWAYS = 15


class Mux(IntEnum):
    R0 = 0
    R1 = 1
    R2 = 2
    R3 = 3
    R4 = 4
    R5 = 5
    A = 6
    B = 7


class LoadMode(IntEnum):
    WORD = 0
    SIGNED_LANES = 1
    UNSIGNED_LANES = 3
    SEMAPHORE = 4


class Read(IntEnum):
    """Read addresses above the register files. A comment gives the meaning in A, then in B."""

    UNIFORM = 32
    VARYING = 35
    NUMBER = 38  # lane number; QPU number
    NOP = 39
    VPM = 48
    DMA_BUSY = 49  # load; store
    DMA_WAIT = 50  # load; store
    MUTEX = 51


class Write(IntEnum):
    """Write addresses above the register files. A comment gives the meaning in A, then in B."""

    R0 = 32
    R1 = 33
    R2 = 34
    R3 = 35
    TMU_NOSWAP = 36
    R5 = 37  # to each quad; to all lanes
    HOST_INTERRUPT = 38
    NOP = 39
    UNIFORMS_ADDRESS = 40
    VPM = 48
    VPM_SETUP = 49  # VPM read or DMA load; VPM write or DMA store
    DMA_ADDRESS = 50  # load; store
    MUTEX = 51
    SFU_RECIP = 52
    SFU_RSQRT = 53
    SFU_EXP2 = 54
    SFU_LOG2 = 55
    TMU0_S = 56
    TMU0_T = 57
    TMU0_R = 58
    TMU0_B = 59
    TMU1_S = 60
    TMU1_T = 61
    TMU1_R = 62
    TMU1_B = 63


SEMAPHORE_DECREMENT = 16  # in the immediate of a semaphore instruction
ROTATE_BY_R5 = 48  # as a small immediate; the next 15 codes rotate by 1 to 15

# The bits that each small-immediate code puts on mux B.
SMALL_IMMEDIATES: tuple[int, ...] = (
    *range(16),
    *(n & 0xFFFFFFFF for n in range(-16, 0)),
    *((127 + exponent) << 23 for exponent in (*range(8), *range(-8, 0))),
    *(n & 0xFFFFFFFF for n in range(-16, 0)),
)


# Fields are plain integers, so that reserved codes survive decoding and can be reported.
@dataclass(frozen=True, slots=True)
class Alu:
    sig: int = Signal.NONE
    unpack: int = 0
    pm: int = 0
    pack: int = 0
    cond_add: int = Cond.NEVER
    cond_mul: int = Cond.NEVER
    sf: int = 0
    ws: int = 0
    waddr_add: int = Write.NOP
    waddr_mul: int = Write.NOP
    op_mul: int = MulOp.NOP
    op_add: int = AddOp.NOP
    raddr_a: int = Read.NOP
    raddr_b: int = Read.NOP  # or the small-immediate code
    add_a: int = 0
    add_b: int = 0
    mul_a: int = 0
    mul_b: int = 0


@dataclass(frozen=True, slots=True)
class LoadImmediate:
    """A load of an immediate, or a semaphore operation."""

    mode: int = LoadMode.WORD
    pm: int = 0
    pack: int = 0
    cond_add: int = Cond.NEVER
    cond_mul: int = Cond.NEVER
    sf: int = 0
    ws: int = 0
    waddr_add: int = Write.NOP
    waddr_mul: int = Write.NOP
    immediate: int = 0  # unsigned


@dataclass(frozen=True, slots=True)
class Branch:
    unused: int = 0
    cond: int = BranchCond.ALWAYS
    rel: int = 1
    reg: int = 0
    raddr_a: int = 0
    ws: int = 0
    waddr_add: int = Write.NOP
    waddr_mul: int = Write.NOP
    immediate: int = 0  # signed, in bytes


Instruction = Alu | LoadImmediate | Branch

# Each form's signal, and the widths of its fields from bit 63 (or 59) down.
_SIGNALS = {Alu: 0, LoadImmediate: Signal.LOAD_IMMEDIATE, Branch: Signal.BRANCH}
_WIDTHS: dict[type, tuple[int, ...]] = {
    Alu: (4, 3, 1, 4, 3, 3, 1, 1, 6, 6, 3, 5, 6, 6, 3, 3, 3, 3),
    LoadImmediate: (3, 1, 4, 3, 3, 1, 1, 6, 6, 32),
    Branch: (4, 4, 1, 1, 5, 1, 6, 6, 32),
}


def _field(form: type, name: str, width: int) -> tuple[str, int, int, int]:
    lowest = -(1 << 31) if form is Branch and name == "immediate" else 0
    limit = Signal.LOAD_IMMEDIATE if name == "sig" else lowest + (1 << width)
    return name, width, lowest, limit


_FIELDS = {
    form: [_field(form, *each) for each in zip(form.__match_args__, _WIDTHS[form], strict=True)]
    for form in (Alu, LoadImmediate, Branch)
}


def encode(instruction: Instruction) -> int:
    """Return the instruction's word. A field that does not fit its bits is a `ValueError`."""
    form = type(instruction)
    word = int(_SIGNALS[form])
    for name, width, lowest, limit in _FIELDS[form]:
        value = getattr(instruction, name)
        if not lowest <= value < limit:
            raise ValueError(f"{name} = {value} does not fit its {width} bits")
        word = word << width | value & (1 << width) - 1
    return word


def decode(word: int) -> Instruction:
    """Return the instruction in a 64-bit word. Every word decodes, and encodes back to itself."""
    signal = word >> 60
    if signal == Signal.BRANCH:
        *fields, immediate = _split(word, Branch)
        return Branch(*fields, *[immediate - (immediate >> 31 << 32)])
    if signal == Signal.LOAD_IMMEDIATE:
        return LoadImmediate(*_split(word, LoadImmediate))
    return Alu(*_split(word, Alu))


def _split(word: int, form: type) -> list[int]:
    fields = []
    for width in reversed(_WIDTHS[form]):
        fields.append(word & (1 << width) - 1)
        word >>= width
    return fields[::-1]


def encode_all(instructions: Iterable[Instruction]) -> bytes:
    return b"".join(struct.pack("<Q", encode(instruction)) for instruction in instructions)


def decode_all(code: bytes) -> list[Instruction]:
    words = [word for (word,) in struct.iter_unpack("<Q", code)]
    decoded = {word: decode(word) for word in set(words)}
    return [decoded[word] for word in words]
