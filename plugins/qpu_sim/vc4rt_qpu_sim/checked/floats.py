"""The QPU's floating point: results are truncated, denormals are zero and NaNs are infinite.

Operands widen to float64, where infinity is merely a huge number, and the result narrows by table.
Where the real chip's behaviour is unknown, ``other`` selects the second of two readings.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from vc4rt.qpu.isa import Write
from vc4rt_qpu_sim.checked.lanes import MAGNITUDE, SIGN, ZERO, Mask, Vector, signed, splat

Wide = NDArray[np.float64]

INFINITY, LARGEST = 0x7F80_0000, 0x7F7F_FFFF

_FRACTION, _HIDDEN_BIT, _FRACTION_BITS = splat(0x7F_FFFF), splat(0x80_0000), splat(23)
_WIDE_FRACTION_BITS, _DROPPED_BITS = np.full(16, 52), np.full(16, 29)


def _scales(infinity: float) -> Wide:
    """Return the value of a significand's last bit, for each sign and exponent."""
    positive = np.ldexp(1.0, np.arange(256) - 150)
    positive[0], positive[255] = 0.0, infinity
    return np.concatenate([positive, -positive])


def _narrowing(overflow: int) -> tuple[Vector, Vector]:
    """Return the bits to set and the fraction bits to keep, for each wide sign and exponent."""
    exponent = np.arange(2048, dtype=np.int64) - 1023
    bits = np.select(
        [exponent < -126, exponent < 128, exponent < 260],
        [0, exponent + 127 << 23, overflow],
        INFINITY,
    )
    keep = np.where((exponent >= -126) & (exponent < 128), 0x7F_FFFF, 0)
    negative = np.where(bits, bits | 0x8000_0000, 0)  # a zero result is always +0
    return np.concatenate([bits, negative]).astype(np.uint32), np.tile(keep, 2).astype(np.uint32)


# Of two infinities in a sum, the second operand's wins.
_SCALES, _WINNING_SCALES = _scales(2.0**400), _scales(2.0**450)
_NARROWINGS = _narrowing(LARGEST), _narrowing(INFINITY)


def _widen(a: Vector, scales: Wide = _SCALES) -> Wide:
    return (a & _FRACTION | _HIDDEN_BIT) * scales.take(signed(a >> _FRACTION_BITS))


def _narrow(wide_bits: NDArray[np.int64], other: bool) -> Vector:
    bits, keep = _NARROWINGS[other]
    exponent = wide_bits >> _WIDE_FRACTION_BITS  # a negative one indexes the tables' second half
    fraction: Vector = (wide_bits >> _DROPPED_BITS).astype(np.uint32)
    narrow: Vector = fraction & keep[exponent] | bits[exponent]
    return narrow


def fadd(a: Vector, b: Vector, other: bool = False) -> Vector:
    x, y = _widen(a), _widen(b, _WINNING_SCALES)
    total = x + y
    # An operand too small to show even in float64 still pulls the exact sum towards zero.
    pulled = ((total == x) | (total == y)) & (x * y < 0)
    return _narrow(total.view(np.int64) - pulled, other)


def fsub(a: Vector, b: Vector, other: bool = False) -> Vector:
    return fadd(a, b ^ SIGN, other)


def fmul(a: Vector, b: Vector, other: bool = False) -> Vector:
    return _narrow((_widen(a) * _widen(b)).view(np.int64), other)


def greater(a: Vector, b: Vector) -> Mask:
    """Compare in the order -NaN < -Inf < ... < -0 = +0 < ... < +Inf < +NaN."""
    return _rank(a) > _rank(b)


def _rank(a: Vector) -> NDArray[np.int32]:
    return signed(np.where(a >= SIGN, SIGN - a, a))


def ftoi(a: Vector, other: bool = False) -> Vector:
    x = _widen(a)
    edge = 2.0**31 if other else -(2.0**31)
    in_range = np.where(np.abs(x) < 2.0**31, x, 0).astype(np.int32).view(np.uint32)
    return np.where((x == edge) | (a & MAGNITUDE == LARGEST), SIGN, in_range)


def itof(a: Vector) -> Vector:
    return _narrow(signed(a).astype(np.float64).view(np.int64), other=False)


def special_function(address: int, a: Vector, salt: int, bits: int) -> Vector:
    """Return the SFU's answer, good to ``bits``. Its error depends on operand and salt alone."""
    scrambled = (a ^ np.uint32(salt)) * np.uint32(0x9E37_79B1)
    scrambled = (scrambled ^ scrambled >> 15) * np.uint32(0x85EB_CA6B)
    error = signed(scrambled) * (0.999 / 2 ** (31 + bits))
    x = np.where(a & MAGNITUDE >= INFINITY, np.copysign(np.inf, signed(a)), _widen(a))
    with np.errstate(all="ignore"):
        if address == Write.SFU_RECIP:
            y = (1 + error) / np.where(x == 0, ZERO, x)
        elif address == Write.SFU_RSQRT:
            y = (1 + error) / np.sqrt(np.abs(x))
        elif address == Write.SFU_EXP2:
            y = (1 + error) * np.exp2(x)
        else:
            y = np.log2(np.abs(x)) + error
    return _narrow(y.view(np.int64), other=True)
