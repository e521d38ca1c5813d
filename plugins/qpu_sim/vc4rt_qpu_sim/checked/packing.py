"""Unpacking of operands, packing of results, and rotation."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vc4rt.qpu.isa import LANES
from vc4rt_qpu_sim.checked.floats import INFINITY
from vc4rt_qpu_sim.checked.lanes import LANE_NUMBERS, MAGNITUDE, SIGN, Vector, signed

_EVERY_BYTE = np.uint32(0x0101_0101)
_SATURATE = 8  # added to a pack code

_FULL_ROTATIONS = [(np.arange(LANES) - n) % LANES for n in range(LANES)]
_QUAD_ROTATIONS = [LANE_NUMBERS & 12 | source & 3 for source in _FULL_ROTATIONS]


def rotate(value: NDArray[Any], count: int, full: bool) -> NDArray[Any]:
    return value[(_FULL_ROTATIONS if full else _QUAD_ROTATIONS)[count % LANES]]


def unpack(code: int, as_float: bool, value: Vector) -> Vector:
    if code <= 2:
        half = value.view(np.float16 if as_float else np.int16)[code - 1 :: 2]
        return half.astype(np.float32 if as_float else np.int32).view(np.uint32)
    if code == 3:
        return (value >> 24) * _EVERY_BYTE
    byte = value.view(np.uint8)[code - 4 :: 4]
    return (byte / np.float32(255)).view(np.uint32) if as_float else byte.astype(np.uint32)


def pack_register(code: int, is_float: bool, value: Vector, old: Vector) -> Vector:
    """Return what an A register holds after a packed write."""
    saturate, place = divmod(code, _SATURATE)
    if place in (1, 2) and is_float:
        value = _to_float16(value)
    elif saturate and place:
        low, high = (-0x8000, 0x7FFF) if place in (1, 2) else (0, 0xFF)
        value = signed(value).clip(low, high).view(np.uint32)
    return _insert(place, value, old)


def pack_colour(code: int, value: Vector, old: Vector) -> Vector:
    """Return what a destination holds after a packed write of the mul result."""
    share = signed(value).clip(0, 0x3F80_0000).view(np.float32)  # floats order as integers do
    return _insert(code, (share.astype(np.float64) * 255 + 0.5).astype(np.uint32), old)


def _insert(place: int, value: Vector, old: Vector) -> Vector:
    if place == 0:
        return value
    if place == 3:
        return (value & 0xFF) * _EVERY_BYTE
    mask, shift = (0xFFFF, 16 * (place - 1)) if place <= 2 else (0xFF, 8 * (place - 4))
    return (old & ~np.uint32(mask << shift) | (value & mask) << shift).astype(np.uint32)


def _to_float16(value: Vector) -> Vector:
    """Round away from zero. What would be denormal is +0, and what is too large is infinite."""
    magnitude = np.minimum(value & MAGNITUDE, INFINITY).astype(np.int64)
    rebiased = magnitude - (127 - 15 << 23)
    half = np.minimum(rebiased + 0x1FFF >> 13, 0x7C00) | (value & SIGN) >> 16
    return np.where(rebiased < 1 << 23, 0, half).astype(np.uint32)
