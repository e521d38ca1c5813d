"""What the Python half and the C half of the sanitizer agree on.

A *cell* holds one scalar of a work-item, with its shadow. An integer of over 64 bits takes two.
A *site* numbers a place that a report can name, with the whole chain of calls that reached it.
"""

from __future__ import annotations

from enum import IntEnum, IntFlag, auto

import numpy as np

# The three kinds of memory that have no address on the device. Buffers lie above them.
PRIVATE_BASE = 0x0100_0000
LOCAL_BASE = 0x0600_0000
CONSTANT_BASE = 0x0800_0000
SITE_BITS = 23


class Op(IntEnum):
    """Unless a comment says otherwise, cell ``to`` takes a function of cells ``a`` and ``b``."""

    # Integers of `bits` bits
    ADD = auto()
    SUB = auto()
    MUL = auto()
    UDIV = auto()
    SDIV = auto()
    UREM = auto()
    SREM = auto()
    SHL = auto()
    LSHR = auto()
    ASHR = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    EQ = auto()
    NE = auto()
    ULT = auto()
    ULE = auto()
    SLT = auto()
    SLE = auto()
    CTLZ = auto()
    CTPOP = auto()
    ZEXT = auto()  # from `mode` bits; it also truncates
    SEXT = auto()
    WIDE = auto()  # the operation `c` above, on over 64 bits

    # Floats, as the QPU has them
    FADD = auto()
    FSUB = auto()
    FMUL = auto()
    FDIV = auto()
    FMIN = auto()
    FMAX = auto()
    FMINABS = auto()
    FMAXABS = auto()
    RECIP = auto()
    RSQRT = auto()
    EXP2 = auto()
    LOG2 = auto()
    FTOI = auto()
    FCMP = auto()  # whether their `Relation` is among those in `mode`
    TO_INTEGER = auto()
    TO_FLOAT = auto()  # of an integer, which is signed if `mode` is set

    COPY = auto()
    SELECT = auto()  # a if c, else b
    TAINT = auto()  # `to` becomes undefined if a is
    ADDRESS = auto()  # a + b * the number c
    QUERY = auto()  # the work-item function `mode`, for dimension a

    # Memory, through the pointer a. An alignment is given by its logarithm, in `mode`.
    LOAD = auto()  # from the number c of bytes further on
    STORE = auto()  # b, likewise
    ATOMIC = auto()  # the `Atomic` in `mode`, with b, and with c to compare
    MOVE = auto()  # c bytes from the pointer b, whose alignment is in `bits`
    FILL = auto()  # c bytes of b
    POISON = auto()  # the variable has no value yet
    BOUND = auto()  # the index b must be below the number c

    # Control. Targets are numbers of instructions.
    JUMP = auto()  # to b
    BRANCH = auto()  # to b if a, else to c. With `mode`, an undefined a only taints `to`.
    CALL = auto()  # of b, with the way back in `to`
    RETURN = auto()  # by the way back in a
    END = auto()

    # Synchronisation
    BARRIER = auto()  # with the flags a
    FENCE = auto()
    ASYNC_COPY = auto()  # of elements of c bytes, with the six arguments of a `Copy` from a on
    WAIT = auto()  # for the b events at a


class Relation(IntFlag):
    EQUAL = 1
    GREATER = 2
    LESS = 4
    UNORDERED = 8


class Query(IntEnum):
    GLOBAL_SIZE = 0
    LOCAL_SIZE = auto()
    NUM_GROUPS = auto()
    GLOBAL_OFFSET = auto()
    GROUP_ID = auto()
    LOCAL_ID = auto()
    GLOBAL_ID = auto()
    WORK_DIM = auto()


class Atomic(IntEnum):
    ADD = auto()
    SUB = auto()
    XCHG = auto()
    CMPXCHG = auto()
    MIN = auto()
    MAX = auto()
    UMIN = auto()
    UMAX = auto()
    AND = auto()
    OR = auto()
    XOR = auto()


class Space(IntEnum):
    """The first two are numbered as the bits of a barrier's flags."""

    LOCAL = 0
    GLOBAL = auto()  # every buffer, whatever the kernel calls its pointer
    PRIVATE = auto()
    CONSTANT = auto()


class Touch(IntEnum):
    """In the order of a `Footprint`."""

    READ = 0
    WRITE = auto()
    ATOMIC_READ = auto()
    ATOMIC_WRITE = auto()


class Padding(IntEnum):
    NONE = 0
    IN_UNION = auto()  # it may be a member's, so only a copy of the whole may take it unset
    ALWAYS = auto()


class Bug(IntEnum):
    RACE = auto()
    OUT_OF_BOUNDS = auto()
    INDEX = auto()  # of an array inside a larger object
    WILD_POINTER = auto()
    MISALIGNED = auto()
    FORBIDDEN = auto()  # by the buffer's flags, or by the constant address space
    UNSET_BRANCH = auto()
    UNSET_ADDRESS = auto()
    UNSET_STORE = auto()
    DIVERGENT_BARRIER = auto()
    DIVERGENT_COPY = auto()
    UNAWAITED_COPY = auto()
    INVALID_EVENT = auto()


class Progress(IntEnum):
    PAUSED = 0
    ENDED = auto()
    STOPPED = auto()  # by a bug, before every work-item had ended
    TOO_LARGE = auto()


NO_SITE = (1 << SITE_BITS) - 1  # where a work-item that has ended stands
COPY_ENGINE = 256  # the work-item that asynchronous copies count as
MOST_FINDINGS = 64

ENUMS = (Op, Relation, Query, Atomic, Space, Touch, Padding, Bug, Progress)
CONSTANTS = {
    "PRIVATE_BASE": PRIVATE_BASE,
    "LOCAL_BASE": LOCAL_BASE,
    "SITE_BITS": SITE_BITS,
    "NO_SITE": NO_SITE,
    "COPY_ENGINE": COPY_ENGINE,
    "MOST_FINDINGS": MOST_FINDINGS,
}


def _record(**fields: str) -> np.dtype[np.void]:
    """Each has a twin of the same name in native/state.h."""
    return np.dtype([(name, kind) for kind, names in fields.items() for name in names.split()])


INSTRUCTION = _record(u2="op", u1="bits mode", u4="to a b c site")
CELL = _record(u8="value", u4="tag undefined")
OBJECT = _record(u4="address size space readable writable region start")
REGION = _record(u8="data size")
FINDING = _record(
    i8="offset",
    u8="group other_group size",
    u4="bug site other_site item other_item object touch other_touch detail repeats",
)
SETUP = np.dtype(
    [
        *_record(
            u8="code cells objects regions constants private_padding local_padding budget",
            u4="entry cell_count object_count region_count private_bytes local_bytes dimensions",
        ).descr,
        ("sizes", "u4", (4, 3)),  # the first four of `Query`
    ],
    align=True,
)
