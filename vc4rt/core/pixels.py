"""Image formats as users name them and as numpy holds them, and colours as pixels."""

from __future__ import annotations

from typing import Any

import numpy as np

from vc4rt.core import checks
from vc4rt.errors import Error, ErrorCode
from vc4rt.images import COMPONENTS, STORAGE, ChannelOrder, ChannelType, ImageFormat

Format = ImageFormat | ChannelOrder | ChannelType | str

_INVALID = ErrorCode.INVALID_IMAGE_FORMAT_DESCRIPTOR
_UNSUPPORTED = ErrorCode.IMAGE_FORMAT_NOT_SUPPORTED
_DTYPES = {type: np.dtype(f"{kind}{size}") for type, (kind, size) in STORAGE.items()}
# The first type that is stored so: integers of 8 and 16 bits are normalised.
_TYPE_OF_DTYPE = {dtype: type for type, dtype in reversed(_DTYPES.items())}
_ORDER_OF_CHANNELS = {1: ChannelOrder.R, 2: ChannelOrder.RG, 4: ChannelOrder.RGBA}


def dtype_of(format: ImageFormat) -> np.dtype[Any]:
    return _DTYPES[format.type]


def named_parts(format: Format | None) -> tuple[ChannelOrder | None, ChannelType | None]:
    """Read a format, either part of one, or a text that names one part or both."""
    if isinstance(format, ChannelOrder | ChannelType):
        format = format.name
    order: ChannelOrder | None = None
    type: ChannelType | None = None
    if isinstance(format, str):
        for word in format.split():
            if order is None and word.upper() in map(str.upper, ChannelOrder.__members__):
                order = checks.member(ChannelOrder, word, "the channel order")
            elif type is None and word.upper() in ChannelType.__members__:
                type = ChannelType[word.upper()]
            else:
                raise Error(
                    _INVALID,
                    f"the format is {format!r}, and may name one order "
                    f"({checks.names(COMPONENTS)}) and one type ({checks.names(STORAGE)})",
                )
    elif isinstance(format, tuple | list) and len(format) == 2:
        order, type = checked_format(*format)
    elif format is not None:
        raise checks.wrong_type("format", "a vc4rt.ImageFormat or a text", format, _INVALID)
    return order, type


def complete_format(
    order: ChannelOrder | None, type: ChannelType | None, dtype: np.dtype[Any] | None, channels: int
) -> ImageFormat:
    """Take what was not named from an array's dtype and number of channels."""
    dtype = np.dtype(np.uint8) if dtype is None else dtype
    if (order := order or _ORDER_OF_CHANNELS.get(channels)) is None:
        cure = "add a fourth, as with np.pad(pixels, ((0, 0), (0, 0), (0, 1)))"
        cure = cure if channels == 3 else "if the last axis is the width, name the image's type"
        message = f"a pixel has 1, 2 or 4 channels, and the shape gives it {channels}; {cure}"
        raise Error(_UNSUPPORTED, message)
    if (type := type or _TYPE_OF_DTYPE.get(dtype)) is None:
        known = ", ".join(map(str, dict.fromkeys(_DTYPES.values())))
        message = f"no image holds {dtype}; use the array's .astype with one of {known}"
        raise Error(_UNSUPPORTED, message)
    return checked_format(order, type)


def checked_format(order: object, type: object) -> ImageFormat:
    """Return a format that OpenCL defines, whether or not a device has it."""
    format = ImageFormat(
        checks.member(ChannelOrder, order, "the channel order", _INVALID),
        checks.member(ChannelType, type, "the channel type", _INVALID),
    )
    if not _is_defined(*format):
        message = f"OpenCL does not pair the order {format.order.name} with {format.type.name}"
        raise Error(_INVALID, message)
    return format


def _is_defined(order: ChannelOrder, type: ChannelType) -> bool:
    is_packed = type not in STORAGE
    if is_packed or order in (ChannelOrder.RGB, ChannelOrder.RGBx):
        return is_packed and order in (ChannelOrder.RGB, ChannelOrder.RGBx)
    if order in (ChannelOrder.BGRA, ChannelOrder.ARGB):
        return STORAGE[type][1] == 1
    return not type.is_integer_valued or order not in (
        ChannelOrder.INTENSITY,
        ChannelOrder.LUMINANCE,
    )


def encode(colour: Any, format: ImageFormat) -> bytes:
    """Make a pixel of red, green, blue and alpha, by the rules of section 8.3 of OpenCL 1.2."""
    dtype, is_integer = dtype_of(format), format.type.is_integer_valued
    values = np.array(colour, object)
    numbers = int | np.integer if is_integer else int | float | np.integer | np.floating
    if values.shape not in ((), (4,)) or not all(isinstance(v, numbers) for v in values.flat):
        wanted = "integers" if is_integer else "numbers"
        raise Error(
            ErrorCode.INVALID_VALUE,
            f"the colour is {colour!r}, and {format} takes four {wanted} "
            "(red, green, blue and alpha), or one for all",
        )
    channels = np.broadcast_to(values, 4)[list(COMPONENTS[format.order])]
    if not is_integer:
        with np.errstate(all="ignore"):
            channels = np.array([_as_float(value) for value in channels], np.float32)
            if dtype.kind == "f":
                return channels.astype(dtype).tobytes()
            normalised = np.clip(np.nan_to_num(channels), -1, 1)
            channels = np.rint(normalised * np.float32(np.iinfo(dtype).max))
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([min(max(int(value), least), most) for value in channels], dtype).tobytes()


def _as_float(number: Any) -> Any:
    """Python's integers can pass the range of any float."""
    return min(max(number, -(1 << 128)), 1 << 128) if isinstance(number, int) else number
