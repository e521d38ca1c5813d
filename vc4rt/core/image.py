"""An image's pixels, the regions of them that commands name, and samplers."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from vc4rt.constants import MemFlags
from vc4rt.core import checks, pixels
from vc4rt.core.checks import Array, HostData
from vc4rt.core.context import ContextState
from vc4rt.core.lifetime import State
from vc4rt.core.memory import MemoryState
from vc4rt.core.session import Session
from vc4rt.errors import Error, ErrorCode, backend_call
from vc4rt.images import FORMATS, ImageFormat, ImageLayout, ImageType, SamplerMode
from vc4rt.plugins.contracts import ImageSpan, Span
from vc4rt.plugins.observations import Box

# For each type, the name of each coordinate's size and the device query that limits it.
_WIDTH, _HEIGHT = ("width", "IMAGE2D_MAX_WIDTH"), ("height", "IMAGE2D_MAX_HEIGHT")
_LAYERS = ("number of layers", "IMAGE_MAX_ARRAY_SIZE")
_SIZES = {
    ImageType.IMAGE1D: (_WIDTH,),
    ImageType.IMAGE1D_BUFFER: (("width", "IMAGE_MAX_BUFFER_SIZE"),),
    ImageType.IMAGE1D_ARRAY: (_WIDTH, _LAYERS),
    ImageType.IMAGE2D: (_WIDTH, _HEIGHT),
    ImageType.IMAGE2D_ARRAY: (_WIDTH, _HEIGHT, _LAYERS),
    ImageType.IMAGE3D: tuple((n, f"IMAGE3D_MAX_{n.upper()}") for n in ("width", "height", "depth")),
}


class ImageState(MemoryState):
    """Origins and regions are (x, y, z) in pixels, and an array's layer is its last coordinate."""

    noun = "image"

    def __init__(
        self,
        context: ContextState,
        span: Span,
        flags: MemFlags,
        layout: ImageLayout,
        shape: tuple[int, ...],
        host: Array | None,
        parent: MemoryState | None = None,
    ) -> None:
        super().__init__(context, span, flags, pixels.dtype_of(layout.format), shape, host, parent)
        self.layout = layout
        self.argument = ImageSpan(span, layout)
        self._axes = layout.type.coordinates
        self._extent = (*reversed(shape[: self._axes]), 1, 1)[:3]
        self._pixel = layout.format.pixel_size
        row = self._extent[0] * self._pixel
        self._steps = (self._pixel, row, row * self._extent[1])

    def box(self, origin: Sequence[int], region: Sequence[int] | None, name: str = "origin") -> Box:
        """Check a region, which by default runs from its origin to the far corner."""
        start = checks.padded(origin, name, 3, 0)
        if region is None:
            sizes = [max(size - at, 1) for at, size in zip(start, self._extent, strict=True)]
        else:
            sizes = checks.padded(region, "region", 3, 1)
        if any(map(operator.gt, map(operator.add, start, sizes), self._extent)):
            raise Error(
                ErrorCode.INVALID_VALUE,
                f"a region of {_by(sizes)} pixels at {name} {tuple(start)} "
                f"passes the edge of {self}, which has {_by(self._extent)}",
            )
        first = self.offset + sum(map(operator.mul, start, self._steps))
        return Box(first, sizes[0] * self._pixel, sizes[1], sizes[2], *self._steps[1:])

    def region(self, box: Box) -> tuple[int, int, int]:
        return box.width // self._pixel, box.rows, box.slices

    def host_side(
        self,
        data: HostData,
        name: str,
        origin: Sequence[int],
        region: Sequence[int] | None,
        *,
        writable: bool = False,
    ) -> tuple[Array, Box]:
        """Check the host's side of a transfer. Given only an origin, the array has the region."""
        array = checks.host_array(data, name, writable=writable)
        start = checks.padded(origin, "origin", 3, 0)
        if region is None and len(origin) and array.ndim == len(self.shape):
            region = array.shape[: self._axes][::-1]
        box = self.box(start, region)
        dtype, shape = self._presentation(box)
        is_bytes = array.dtype == np.uint8 and array.shape == (box.size,)
        if not is_bytes and (array.dtype, _squeezed(array.shape)) != (dtype, _squeezed(shape)):
            raise Error(
                ErrorCode.INVALID_VALUE,
                f"{name} holds {array.dtype} in the shape {array.shape}, and these pixels of "
                f"{self} are {dtype} in the shape {shape}, or {box.size:,} plain bytes",
            )
        return array, box

    def _presentation(self, box: Box) -> tuple[np.dtype[Any], tuple[int, ...]]:
        return self.dtype, (*reversed(self.region(box)[: self._axes]), *self.shape[self._axes :])

    def _select(self, whole: Array, box: Box) -> Array:
        if (whole.dtype, whole.shape) != (self.dtype, self.shape):
            whole = whole[: self.size].view(self.dtype).reshape(self.shape)
        first, axes = (box.start - self.offset) // self._pixel, self._axes
        corner = np.unravel_index(first, self.shape[:axes])
        sizes = self._presentation(box)[1][:axes]
        return whole[tuple(slice(at, at + size) for at, size in zip(corner, sizes, strict=True))]


class SamplerState(State):
    noun = "sampler"
    c_type = "cl_sampler"
    invalid = ErrorCode.INVALID_SAMPLER

    def __init__(self, context: ContextState, mode: SamplerMode) -> None:
        super().__init__(context.registry, context)
        self.mode = mode


def check_support(session: Session, what: str = "images") -> None:
    if not session.limits["IMAGE_SUPPORT"]:
        message = f"the device has no {what} under the profile {session.profile.name}"
        raise Error(ErrorCode.INVALID_OPERATION, message)


def supported_formats(session: Session, type: ImageType) -> tuple[ImageFormat, ...]:
    if not session.limits["IMAGE_SUPPORT"]:
        return ()
    with backend_call("listing the image formats"):
        offered = session.hook.vc4rt_image_formats(device=session.opened, type=type)
    return FORMATS if offered is None else tuple(f for f in FORMATS if f in offered)


def checked_layout(
    session: Session, type: ImageType, format: ImageFormat, extent: Sequence[int]
) -> ImageLayout:
    """Check an image against the device's limits. ``extent`` has a size for each coordinate."""
    if format not in supported_formats(session, type):
        raise Error(
            ErrorCode.IMAGE_FORMAT_NOT_SUPPORTED,
            f"the device has no {type.type_name} of the format {format}; "
            "Context.supported_image_formats lists those that it has",
        )
    for size, (name, query) in zip(extent, _SIZES[type], strict=True):
        if not 1 <= size <= session.limits[query]:
            raise Error(
                ErrorCode.INVALID_IMAGE_SIZE,
                f"the image's {name} is {size:,}, and must be 1 to {session.limits[query]:,}, "
                f"the device's {query}",
            )
    size = math.prod(extent) * format.pixel_size
    if size > (limit := session.limits["MAX_MEM_ALLOC_SIZE"]):
        message = f"{_by(extent)} pixels of {format} take {size:,} bytes, and the most is {limit:,}"
        raise Error(ErrorCode.INVALID_IMAGE_SIZE, message)
    width, height, depth = (*extent, 1, 1)[:3]
    if type is ImageType.IMAGE1D_ARRAY:
        height, depth = 1, height
    row = width * format.pixel_size
    return ImageLayout(type, format, width, height, depth, row, row * height)


def _by(sizes: Sequence[int]) -> str:
    return " x ".join(map(str, sizes))


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)
