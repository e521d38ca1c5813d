"""Checks of arguments that many calls share. Each error names the argument."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Iterable, Sequence
from enum import IntEnum, IntFlag
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from vc4rt.constants import MapFlags
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.observations import Box

Array = NDArray[Any]
HostData = Array | np.generic | bytes | bytearray | memoryview
MapMode = MapFlags | int | Literal["r", "w", "rw"]
T = TypeVar("T")
Flags = TypeVar("Flags", bound=IntFlag)
Member = TypeVar("Member", bound=IntEnum)

_INVALID_VALUE = ErrorCode.INVALID_VALUE
_MAP_MODES = {"r": MapFlags.READ, "w": MapFlags.WRITE, "rw": MapFlags.READ | MapFlags.WRITE}
NUMPY_DEFAULTS = frozenset({np.dtype(np.float64), np.dtype(np.int64)})


def wrong_type(name: str, wanted: str, value: object, code: int = _INVALID_VALUE) -> Error:
    kind = type(value)
    given = kind.__name__
    if inspect.iscoroutine(value):
        given += "; is an await missing?"
    elif kind.__module__ in ("vc4rt.aio", "vc4rt.sync"):
        given = f"{kind.__module__}.{given}, which works only with {kind.__module__}"
    return Error(code, f"{name} must be {wanted}, not {given}")


def integer(value: Any, name: str, least: int = 0, code: int = _INVALID_VALUE) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise wrong_type(name, "an integer", value, code) from None
    if number < least:
        raise Error(code, f"{name} is {number}, and must be at least {least}")
    return number


def seconds(value: Any, name: str) -> float:
    if not isinstance(value, int | float | np.integer | np.floating) or not value >= 0:
        raise Error(_INVALID_VALUE, f"{name} must be 0 or more seconds, not {value!r}")
    return float(value)


def entries(values: Iterable[T], name: str, code: int = _INVALID_VALUE) -> list[T]:
    if not isinstance(values, Iterable):
        raise wrong_type(name, "a list", values, code)
    return list(values)


def function(value: object, name: str) -> None:
    if not callable(value):
        raise wrong_type(name, "callable", value)


def flags(kind: type[Flags], value: int, name: str = "flags") -> Flags:
    if unknown := integer(value, name) & ~sum(kind):
        raise Error(_INVALID_VALUE, f"{name} has the unknown bits {unknown:#x}")
    return kind(value)


def member(kind: type[Member], value: object, name: str, code: int = _INVALID_VALUE) -> Member:
    """A member of an enumeration, given as such, by its number or by its name in any case."""
    for known in kind:
        if isinstance(value, str) and value.upper() == known.name.upper():
            return known
        if isinstance(value, int | np.integer) and value == known:
            return known
    shown = hex(value) if type(value) is int else repr(value)
    raise Error(code, f"{name} is {shown}, and must be one of {names(kind)}")


def names(members: Iterable[IntEnum]) -> str:
    return ", ".join(known.name.lower() for known in members)


def map_flags(mode: MapMode) -> MapFlags:
    if isinstance(mode, str):
        if mode not in _MAP_MODES:
            raise Error(_INVALID_VALUE, f"flags is {mode!r}, and must be 'r', 'w' or 'rw'")
        return _MAP_MODES[mode]
    if (chosen := flags(MapFlags, mode)) > MapFlags.WRITE_INVALIDATE_REGION:
        raise Error(_INVALID_VALUE, "WRITE_INVALIDATE_REGION excludes the other map flags")
    return chosen or _MAP_MODES["rw"]


def host_array(data: Any, name: str, *, writable: bool = False) -> Array:
    """View host memory as an array, copying nothing."""
    if isinstance(data, np.ndarray | np.generic):
        array = np.asarray(data)
    else:
        try:
            array = np.asarray(memoryview(data))
        except (TypeError, ValueError):
            raise wrong_type(name, "a numpy array or bytes-like", data) from None
    element_type(array.dtype, name)
    if writable and (not array.flags.writeable or isinstance(data, np.generic)):
        raise Error(_INVALID_VALUE, f"{name} is read-only")
    return array


def element_type(dtype: Any, name: str) -> np.dtype[Any]:
    try:
        checked: np.dtype[Any] = np.dtype(dtype)
    except TypeError as cause:
        raise Error(_INVALID_VALUE, f"{name} is no dtype: {cause}") from None
    if checked.hasobject or not checked.isnative or not checked.itemsize:
        raise Error(_INVALID_VALUE, f"{name} has the dtype {checked}, which no kernel can read")
    return checked


def meant_as(array: Array, name: str, dtype: np.dtype[Any]) -> None:
    """Refuse numpy's default types for a buffer of other numbers: nearly always an oversight."""
    if array.dtype != dtype and array.dtype in NUMPY_DEFAULTS:
        is_vector = dtype.names and dtype.names[0] == "s0"
        element = dtype["s0"] if is_vector else dtype.base
        if element.kind in "fiu" and element not in (array.dtype, np.uint8):  # bytes take anything
            raise Error(_INVALID_VALUE, f"{name} holds {unconverted(array.dtype, element)}")


def unconverted(given: np.dtype[Any], wanted: np.dtype[Any]) -> str:
    return (
        f"{given}, which is not converted to {wanted}; "
        f"use the array's .astype(np.{wanted}), or its .view(np.{wanted}) to mean those bytes"
    )


def pattern(value: Any, dtype: np.dtype[Any]) -> bytes:
    """The bytes of a fill. A Python number must fit the dtype."""
    if isinstance(value, np.generic) or not isinstance(value, int | float):
        array = host_array(value, "pattern")
        meant_as(array, "pattern", dtype)
        return array.tobytes()
    try:
        with np.errstate(all="raise", under="ignore"):
            converted = np.array(value).astype(dtype)
        fits = dtype.kind not in "biu" or converted.item() == value
    except (ArithmeticError, ValueError):
        fits = False
    if not fits:
        raise Error(_INVALID_VALUE, f"pattern is {value}, which the buffer's {dtype} cannot hold")
    return converted.tobytes()


def uniforms(streams: Any) -> tuple[tuple[int, ...], ...]:
    """Lists of 32-bit words, signed or not."""
    try:
        words = [[integer(word, "a uniform", -(1 << 31)) for word in stream] for stream in streams]
    except TypeError:
        words = []
    if not words or any(word >> 32 > 0 for stream in words for word in stream):
        raise Error(_INVALID_VALUE, "uniforms must hold one list of 32-bit words for each QPU")
    return tuple(tuple(word & 0xFFFFFFFF for word in stream) for stream in words)


def box(
    side: str,
    origin: Sequence[int],
    region: Sequence[int],
    pitches: Sequence[int],
    within: Array | None = None,
) -> Box:
    """One side of a rectangular transfer. Missing dimensions and pitches take their defaults."""
    x, y, z = padded(origin, f"{side}_origin", 3, 0)
    width, rows, slices = padded(region, "region", 3, 1)
    row_pitch, slice_pitch = padded(pitches, f"{side}_pitches", 2, 0)
    row_pitch = row_pitch or width
    slice_pitch = slice_pitch or rows * row_pitch
    if row_pitch < width:
        message = f"the {side} row pitch is {row_pitch}, under the region's width of {width}"
        raise Error(_INVALID_VALUE, message)
    if slice_pitch < rows * row_pitch or slice_pitch % row_pitch:
        raise Error(
            _INVALID_VALUE,
            f"the {side} slice pitch is {slice_pitch}, and must be a multiple of the row pitch, "
            f"{row_pitch}, that holds {rows} rows",
        )
    found = Box(z * slice_pitch + y * row_pitch + x, width, rows, slices, row_pitch, slice_pitch)
    if within is not None and found.end > within.nbytes:
        message = f"the {side} region ends at byte {found.end}, and the array has {within.nbytes}"
        raise Error(_INVALID_VALUE, message)
    return found


def padded(values: Sequence[int], name: str, count: int, least: int) -> list[int]:
    if np.asarray(values, object).ndim != 1 or len(values) > count:
        raise Error(_INVALID_VALUE, f"{name} must be a sequence of up to {count} integers")
    return [integer(value, name, least) for value in values] + [least] * (count - len(values))
