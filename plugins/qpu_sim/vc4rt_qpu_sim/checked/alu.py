"""The operations of the two ALUs, each with its carry, and the flags that they set."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vc4rt.qpu.isa import LANES, AddOp, BranchCond, Cond, MulOp
from vc4rt_qpu_sim.checked import floats
from vc4rt_qpu_sim.checked.lanes import MAGNITUDE, SIGN, ZERO, Binary, Mask, Vector, signed, splat

_COUNT, _LOW_24, _ONE = splat(31), splat(0xFF_FFFF), splat(1)
_CLEAR: Mask = np.zeros(LANES, np.bool_)


class Operation(NamedTuple):
    result: Binary
    carry: Callable[[Vector, Vector], Mask] = lambda a, b: _CLEAR
    takes_floats: bool = False
    gives_floats: bool = False


def _float_operation(result: Binary, carry: Callable[[Vector, Vector], Mask]) -> Operation:
    return Operation(result, carry, takes_floats=True, gives_floats=True)


def _positive(result: Binary) -> Callable[[Vector, Vector], Mask]:
    return lambda a, b: signed(result(a, b)) > 0


def _greater(a: Vector, b: Vector) -> Mask:
    return signed(a) > signed(b)


def _greater_magnitude(a: Vector, b: Vector) -> Mask:
    return a & MAGNITUDE > b & MAGNITUDE


def _last_out_right(a: Vector, b: Vector) -> Mask:
    return a & (_ONE << (b & _COUNT) >> _ONE) > ZERO


def _last_out_left(a: Vector, b: Vector) -> Mask:
    return a & (SIGN >> (b & _COUNT) << _ONE) > ZERO


def _rotate_right(a: Vector, b: Vector) -> Vector:
    rotated: Vector = a >> (b & _COUNT) | a << (ZERO - b & _COUNT)
    return rotated


def _bytewise(function: Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]) -> Operation:
    def result(a: Vector, b: Vector) -> Vector:
        wide = function(a.view(np.uint8).astype(np.int32), b.view(np.uint8))
        return wide.astype(np.uint8).view(np.uint32)

    return Operation(result)


_V8ADDS = _bytewise(lambda a, b: np.minimum(a + b, 255))
_V8SUBS = _bytewise(lambda a, b: np.maximum(a - b, 0))


@cache
def add_operations(other: bool) -> dict[int, Operation]:
    """``other`` takes the second reading wherever the sources disagree or are silent."""
    fadd, fsub = partial(floats.fadd, other=other), partial(floats.fsub, other=other)
    return {
        AddOp.FADD: _float_operation(fadd, _positive(fadd)),
        AddOp.FSUB: _float_operation(fsub, _positive(fsub)),
        AddOp.FMIN: _float_operation(
            lambda a, b: np.where(floats.greater(a, b), b, a), floats.greater
        ),
        AddOp.FMAX: _float_operation(
            lambda a, b: np.where(floats.greater(a, b), a, b), floats.greater
        ),
        AddOp.FMINABS: _float_operation(
            lambda a, b: np.minimum(a & MAGNITUDE, b & MAGNITUDE), _greater_magnitude
        ),
        AddOp.FMAXABS: _float_operation(
            lambda a, b: np.maximum(a & MAGNITUDE, b & MAGNITUDE), _greater_magnitude
        ),
        AddOp.FTOI: Operation(lambda a, _: floats.ftoi(a, other), takes_floats=True),
        AddOp.ITOF: Operation(
            lambda a, _: floats.itof(a),
            lambda a, _: signed(a) > 0 if other else _CLEAR,
            gives_floats=True,
        ),
        AddOp.ADD: Operation(np.add, lambda a, b: a + b < a),
        AddOp.SUB: Operation(np.subtract, np.less),
        AddOp.SHR: Operation(lambda a, b: a >> (b & _COUNT), _last_out_right),
        AddOp.ASR: Operation(
            lambda a, b: (signed(a) >> signed(b & _COUNT)).view(np.uint32), _last_out_right
        ),
        AddOp.ROR: Operation(_rotate_right),
        AddOp.SHL: Operation(lambda a, b: a << (b & _COUNT), _last_out_left),
        AddOp.MIN: Operation(
            lambda a, b: np.minimum(signed(a), signed(b)).view(np.uint32), _greater
        ),
        AddOp.MAX: Operation(
            lambda a, b: np.maximum(signed(a), signed(b)).view(np.uint32), _greater
        ),
        AddOp.AND: Operation(np.bitwise_and),
        AddOp.OR: Operation(lambda a, b: a if a is b else a | b),
        AddOp.XOR: Operation(np.bitwise_xor),
        AddOp.NOT: Operation(lambda a, _: ~a),
        AddOp.CLZ: Operation(lambda a, _: (32 - np.frexp(a)[1]).astype(np.uint32)),
        AddOp.V8ADDS: _V8ADDS,
        AddOp.V8SUBS: _V8SUBS,
    }


@cache
def mul_operations(other: bool) -> dict[int, Operation]:
    carry_above = 0xFFFF_FFFF if other else 0xFF_FFFF
    v8min = _bytewise(np.minimum).result
    return {
        MulOp.FMUL: _float_operation(partial(floats.fmul, other=other), lambda a, b: _CLEAR),
        MulOp.MUL24: Operation(
            lambda a, b: (a & _LOW_24) * (b & _LOW_24),
            lambda a, b: (a & _LOW_24).astype(np.int64) * (b & _LOW_24) > carry_above,
        ),
        MulOp.V8MULD: _bytewise(lambda a, b: (a * b + 127) // 255),
        MulOp.V8MIN: Operation(lambda a, b: a if a is b else v8min(a, b)),
        MulOp.V8MAX: _bytewise(np.maximum),
        MulOp.V8ADDS: _V8ADDS,
        MulOp.V8SUBS: _V8SUBS,
    }


def saturating(op_add: int) -> Binary:
    """Return add or sub as a pack sees it: clamped to int32."""
    combine = np.add if op_add == AddOp.ADD else np.subtract

    def result(a: Vector, b: Vector) -> Vector:
        exact = combine(signed(a), signed(b), dtype=np.int64)
        clamped: Vector = exact.clip(-(1 << 31), (1 << 31) - 1).astype(np.uint32)
        return clamped

    return result


class Flags:
    """Z and N follow from the result that set them."""

    __slots__ = ("carry", "result")

    def __init__(self, result: Vector, carry: Mask) -> None:
        self.result = result
        self.carry = carry

    def mask(self, cond: int) -> Mask:
        return _CONDITIONS[cond](self)

    def updated(self, cond: int, new: Flags) -> Flags:
        """Flags change only in the lanes where the ALU's condition holds."""
        if cond == Cond.ALWAYS:
            return new
        mask = self.mask(cond)
        return Flags(np.where(mask, new.result, self.result), np.where(mask, new.carry, self.carry))

    def branches(self, cond: int) -> bool:
        if cond == BranchCond.ALWAYS:
            return True
        flag, any_lane, clear = cond >> 2, cond & 2, cond & 1
        lanes = np.count_nonzero(self.mask(Cond.ZS + 2 * flag + clear))
        return bool(lanes > 0 if any_lane else lanes == LANES)


_CONDITIONS: dict[int, Callable[[Flags], Mask]] = {
    Cond.NEVER: lambda flags: _CLEAR,
    Cond.ALWAYS: lambda flags: ~_CLEAR,
    Cond.ZS: lambda flags: flags.result == ZERO,
    Cond.ZC: lambda flags: flags.result != ZERO,
    Cond.NS: lambda flags: flags.result >= SIGN,
    Cond.NC: lambda flags: flags.result < SIGN,
    Cond.CS: lambda flags: flags.carry,
    Cond.CC: lambda flags: ~flags.carry,
}
