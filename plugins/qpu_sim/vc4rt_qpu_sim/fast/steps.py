"""The form in which both tiers run code: steps of one operation each, over numbered slots.

native/decoder.c makes the steps, and native/steps.h says what each does.
"""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np

MOST_STEPS = 40  # a bound on those of one instruction, and so on its temporaries


class Slot(IntEnum):
    """The vectors of a QPU. Register file A starts at 0, and B at 32."""

    R0 = 64
    R4 = 68
    R5 = 69
    FLAGGED = 70  # the result that last set the flags: Z and N follow from it
    CARRY = 71  # all ones in the lanes where C is set
    TEMPORARIES = 72
    QPU_NUMBER = TEMPORARIES + MOST_STEPS
    # The rest are the same on every QPU.
    LANE_NUMBERS = QPU_NUMBER + 1
    IMMEDIATES = LANE_NUMBERS + 1  # by their codes: 32 integers, of which zero is first
    FLOAT_IMMEDIATES = IMMEDIATES + 32
    END = FLOAT_IMMEDIATES + 16


class Step(NamedTuple):
    """As in native/state.h, but with the operation by name."""

    op: str
    cond: int
    skips: int
    absolute: int
    to: int
    a: int
    b: int
    c: int
    n: int
    at: int  # the index of its instruction


STEP = np.dtype([(name, "u4" if name in ("n", "at") else "u1") for name in Step._fields])
