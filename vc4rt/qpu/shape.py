"""What the compiler may take for granted when it specialises a kernel for a launch."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import NewType

MAX_ALIGNMENT = 64

Bits = NewType("Bits", int)  # of an integer of up to 64 bits, read as unsigned


class Role(StrEnum):
    """How a kernel uses an integer argument. Binaries store these values."""

    NONE = "none"  # as data, or the argument is no integer
    OFFSET = "offset"  # it is added to an address
    BOUND = "bound"  # it ends a loop, limits an index or divides data
    STRIDE = "stride"  # it multiplies or divides an index
    MODE = "mode"  # it is a sampler, or part of an image's format


@dataclass(frozen=True)
class Hints:
    """What the general compilation learnt, for deciding on specialised code without the text."""

    roles: tuple[Role, ...]  # of each lowered parameter
    loops: bool
    barriers: bool


@dataclass(frozen=True)
class LaunchShape:
    """Code that was made for a shape is right for every launch that the shape `covers`.

    The sizes and the offset have one entry for each dimension. The last three fields have one for
    each of the kernel's lowered parameters, whatever its kind.
    """

    global_size: tuple[int, ...] | None  # None if left open
    local_size: tuple[int, ...] | None  # None if the launch leaves the choice to us
    global_offset: tuple[int, ...] | None  # None if left open
    aliased: bool  # a buffer that the kernel writes may overlap another
    local_bytes: tuple[int, ...]  # of a __local pointer, and else 0
    # A power of two up to MAX_ALIGNMENT that divides a buffer's address or an integer's value.
    alignments: tuple[int, ...]
    values: tuple[Bits | None, ...]  # of an integer, or None if left open

    def covers(self, other: LaunchShape) -> bool:
        """Whether ``other`` agrees with all that this knows."""
        return (
            self.global_size in (None, other.global_size)
            and self.local_size == other.local_size
            and self.global_offset in (None, other.global_offset)
            and self.aliased >= other.aliased
            and self.local_bytes == other.local_bytes
            and all(a <= b for a, b in zip(self.alignments, other.alignments, strict=True))
            and all(a in (None, b) for a, b in zip(self.values, other.values, strict=True))
        )


def alignment_of(number: int) -> int:
    number |= MAX_ALIGNMENT
    return number & -number
