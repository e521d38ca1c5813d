"""What describes an image or a sampler, whichever device has it. The numbers are OpenCL's."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple


class ImageType(IntEnum):
    """Numbered as ``CL_MEM_OBJECT_*``."""

    IMAGE2D = 0x10F1
    IMAGE3D = 0x10F2
    IMAGE2D_ARRAY = 0x10F3
    IMAGE1D = 0x10F4
    IMAGE1D_ARRAY = 0x10F5
    IMAGE1D_BUFFER = 0x10F6

    @property
    def type_name(self) -> str:
        """Its name in OpenCL C."""
        return f"{self.name.lower()}_t"

    @property
    def dimensions(self) -> int:
        """Those of one layer, if it is an array."""
        return int(self.name[len("IMAGE")])

    @property
    def is_array(self) -> bool:
        return self in (ImageType.IMAGE1D_ARRAY, ImageType.IMAGE2D_ARRAY)

    @property
    def coordinates(self) -> int:
        """How many name a pixel, an array's layer included."""
        return self.dimensions + self.is_array

    @property
    def has_slices(self) -> bool:
        return self.is_array or self is ImageType.IMAGE3D


class ChannelOrder(IntEnum):
    R = 0x10B0
    A = 0x10B1
    RG = 0x10B2
    RA = 0x10B3
    RGB = 0x10B4
    RGBA = 0x10B5
    BGRA = 0x10B6
    ARGB = 0x10B7
    INTENSITY = 0x10B8
    LUMINANCE = 0x10B9
    Rx = 0x10BA
    RGx = 0x10BB
    RGBx = 0x10BC


class ChannelType(IntEnum):
    SNORM_INT8 = 0x10D0
    SNORM_INT16 = 0x10D1
    UNORM_INT8 = 0x10D2
    UNORM_INT16 = 0x10D3
    UNORM_SHORT_565 = 0x10D4
    UNORM_SHORT_555 = 0x10D5
    UNORM_INT_101010 = 0x10D6
    SIGNED_INT8 = 0x10D7
    SIGNED_INT16 = 0x10D8
    SIGNED_INT32 = 0x10D9
    UNSIGNED_INT8 = 0x10DA
    UNSIGNED_INT16 = 0x10DB
    UNSIGNED_INT32 = 0x10DC
    HALF_FLOAT = 0x10DD
    FLOAT = 0x10DE

    @property
    def is_integer_valued(self) -> bool:
        """Whether a kernel sees integers in it, and not floats."""
        return ChannelType.SIGNED_INT8 <= self <= ChannelType.UNSIGNED_INT32


class AddressingMode(IntEnum):
    NONE = 0x1130
    CLAMP_TO_EDGE = 0x1131
    CLAMP = 0x1132
    REPEAT = 0x1133
    MIRRORED_REPEAT = 0x1134


class FilterMode(IntEnum):
    NEAREST = 0x1140
    LINEAR = 0x1141


# For each supported order, which of red, green, blue and alpha each stored channel is.
COMPONENTS = {
    ChannelOrder.R: (0,),
    ChannelOrder.A: (3,),
    ChannelOrder.RG: (0, 1),
    ChannelOrder.RGBA: (0, 1, 2, 3),
    ChannelOrder.BGRA: (2, 1, 0, 3),
}

# For each supported type, how a channel is stored: numpy's letter for its kind, and its bytes.
STORAGE = {
    ChannelType.UNORM_INT8: ("u", 1),
    ChannelType.UNORM_INT16: ("u", 2),
    ChannelType.SNORM_INT8: ("i", 1),
    ChannelType.SNORM_INT16: ("i", 2),
    ChannelType.UNSIGNED_INT8: ("u", 1),
    ChannelType.UNSIGNED_INT16: ("u", 2),
    ChannelType.UNSIGNED_INT32: ("u", 4),
    ChannelType.SIGNED_INT8: ("i", 1),
    ChannelType.SIGNED_INT16: ("i", 2),
    ChannelType.SIGNED_INT32: ("i", 4),
    ChannelType.HALF_FLOAT: ("f", 2),
    ChannelType.FLOAT: ("f", 4),
}


class ImageFormat(NamedTuple):
    """The channels of a pixel, and the type of each. Only those in `FORMATS` have sizes."""

    order: ChannelOrder
    type: ChannelType

    def __str__(self) -> str:
        return f"{self.order.name} {self.type.name}"

    @property
    def channels(self) -> int:
        return len(COMPONENTS[self.order])

    @property
    def channel_size(self) -> int:
        return STORAGE[self.type][1]

    @property
    def pixel_size(self) -> int:
        return self.channels * self.channel_size


# The formats that vc4rt supports. OpenCL pairs BGRA only with channels of one byte.
FORMATS = tuple(
    ImageFormat(order, channel_type)
    for order in COMPONENTS
    for channel_type, (_, size) in STORAGE.items()
    if order is not ChannelOrder.BGRA or size == 1
)


@dataclass(frozen=True)
class ImageLayout:
    """Where pixels lie: (x, y, z) is at byte x * pixel_size + y * row_pitch + z * slice_pitch.

    A dimension that the type lacks is 1. The layers of an array are its ``depth``, so a 1D array
    has a ``height`` of 1. The runtime leaves no gaps between rows or between slices.
    """

    type: ImageType
    format: ImageFormat
    width: int
    height: int
    depth: int
    row_pitch: int
    slice_pitch: int

    @property
    def size(self) -> int:
        """The bytes from the start of the first pixel to the end of the last."""
        last_row = (self.depth - 1) * self.slice_pitch + (self.height - 1) * self.row_pitch
        return last_row + self.width * self.format.pixel_size


@dataclass(frozen=True)
class SamplerMode:
    normalized: bool  # coordinates run from 0 to 1
    addressing: AddressingMode
    filter: FilterMode
