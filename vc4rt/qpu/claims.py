"""What the compiler knows of each memory access, for a simulator to hold the access to.

A pointer that strays from one buffer into another is within the launch's memory, and the TMU
ignores an address's low bits. Only the source says that either is wrong. A real chip ignores this.

The packed form is little-endian: a 32-bit count, two 32-bit words for each claim, and then a byte
for each instruction. That is 0 for no claim, `OF_CALLER`, or else the number of one, from 1.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

from vc4rt.qpu.isa import DELAY_SLOTS, INSTRUCTION_BYTES

OWN_MEMORY_BIT = 31  # the lower bits stand for the global and constant pointers, in order
OWN_MEMORY = 1 << OWN_MEMORY_BIT  # the workspace, the constant data and the printf buffer
ANYWHERE = (1 << 32) - 1
OF_CALLER = 255  # in a shared routine: the claim of the branch that called it


class Claim(NamedTuple):
    reach: int = ANYWHERE  # a bit for each kind of memory that it may touch
    whole_bytes: int = 1  # of a TMU load: so many, from its address on, lie in one word

    def joined(self, other: Claim) -> Claim:
        """Return the claim of one access that stands for both."""
        return Claim(self.reach | other.reach, min(self.whole_bytes, other.whole_bytes))

    def allows(self, region: int, buffers: int) -> bool:
        """A dispatch's regions start with its ``buffers``, one for each pointer."""
        bit = region if region < min(buffers, OWN_MEMORY_BIT) else OWN_MEMORY_BIT
        return bool(self.reach >> bit & 1)


NO_CLAIM = Claim()
CALLERS_CLAIM = Claim(0, 0)


def pack(by_instruction: Sequence[Claim]) -> bytes:
    """Claims past the first 254 are dropped."""
    numbers = {NO_CLAIM: 0, CALLERS_CLAIM: OF_CALLER}
    distinct = [claim for claim in dict.fromkeys(by_instruction) if claim not in numbers]
    distinct = distinct[: OF_CALLER - 1]
    numbers |= {claim: number for number, claim in enumerate(distinct, 1)}
    words = [len(distinct), *(word for claim in distinct for word in claim)]
    table = bytes(numbers.get(claim, 0) for claim in by_instruction)
    return struct.pack(f"<{len(words)}I", *words) + table if distinct else b""


def is_well_formed(packed: bytes, instructions: int) -> bool:
    return not packed or len(packed) == _table_offset(packed) + instructions


def claim_at(packed: bytes, index: int, link_offset: int) -> Claim:
    """``link_offset`` is the link register, less the address of the code."""
    start = _table_offset(packed)

    def number_at(index: int) -> int:
        return packed[start + index] if 0 <= index < len(packed) - start else 0

    if (number := number_at(index)) == OF_CALLER:
        number = number_at(call_index(link_offset))
    if not 0 < 8 * number < start:
        return NO_CLAIM
    return Claim(*struct.unpack_from("<II", packed, 8 * number - 4))


def call_index(link_offset: int) -> int:
    """Return which instruction made a call, given where that returns to."""
    return link_offset // INSTRUCTION_BYTES - 1 - DELAY_SLOTS


def _table_offset(packed: bytes) -> int:
    return 4 + 8 * int.from_bytes(packed[:4], "little")
