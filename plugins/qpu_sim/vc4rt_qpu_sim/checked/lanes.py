"""Vectors of 16 lanes. None is ever changed in place, so registers may share them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from vc4rt.qpu.isa import LANES

Vector = NDArray[np.uint32]
Mask = NDArray[np.bool_]
Binary = Callable[[Vector, Vector], Vector]

LANE_NUMBERS: Vector = np.arange(LANES, dtype=np.uint32)


class FaultError(Exception):
    """The instruction in hand cannot run. The engine adds which one it is, and on which QPU."""


class AddressError(Exception):
    """The arguments are the kind of access and the address."""


class AlignmentError(AddressError):
    """The address is allowed, but does not suit the size of the items."""


def splat(value: int) -> Vector:
    return np.full(LANES, value, np.uint32)


def signed(vector: Vector) -> NDArray[np.int32]:
    """Indices need this too: in a 32-bit process, numpy's `take` refuses unsigned ones."""
    return vector.view(np.int32)


# numpy combines two vectors faster than a vector and a scalar.
ZERO = splat(0)
SIGN = splat(0x8000_0000)
MAGNITUDE = splat(0x7FFF_FFFF)
