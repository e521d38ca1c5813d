"""Images, and the checks of a request for one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import trio

from vc4rt import queries
from vc4rt.api.buffer import Buffer
from vc4rt.api.memory import MemoryObject, check_needs_no_array, checked_flags, inherited_flags
from vc4rt.api.resource import checked
from vc4rt.constants import MemFlags
from vc4rt.core import checks, pixels
from vc4rt.core.buffer import BufferState
from vc4rt.core.checks import HostData
from vc4rt.core.context import ContextState
from vc4rt.core.image import ImageState, check_support, checked_layout
from vc4rt.core.session import Session
from vc4rt.errors import Error, ErrorCode
from vc4rt.images import ImageLayout, ImageType
from vc4rt.plugins.contracts import Span

if TYPE_CHECKING:
    from vc4rt.api.context import Context

_INVALID = ErrorCode.INVALID_IMAGE_DESCRIPTOR
_TYPE_OF_AXES = {1: ImageType.IMAGE1D, 4: ImageType.IMAGE3D}  # or else 2D


class Image(MemoryObject):
    """Pixels of one format. Reads and maps present them as an array of ``dtype`` and ``shape``."""

    _state: ImageState
    _offset = _mip_levels = _samples = 0

    def __init__(self, context: Context, state: ImageState, parent: Buffer | None) -> None:
        layout = self._layout = state.layout
        self.type, self.format = layout.type, layout.format
        self.width, self.height, self.depth = layout.width, layout.height, layout.depth
        self.parent = parent
        super().__init__(context, state)

    def get_image_info(self, query: str | int) -> Any:
        """Answer a query of ``vc4rt.queries.IMAGE``. A size that its type lacks is 0."""
        self._state.check_exists()
        return queries.IMAGE.answer(query, self)

    @property
    def _type(self) -> ImageType:
        return self.type

    @property
    def _height(self) -> int:
        return self.height if self.type.dimensions > 1 else 0

    @property
    def _depth(self) -> int:
        return self.depth if self.type is ImageType.IMAGE3D else 0

    @property
    def _array_size(self) -> int:
        return self.depth if self.type.is_array else 0

    @property
    def _slice_pitch(self) -> int:
        return self._layout.slice_pitch if self.type.has_slices else 0


async def allocate_image(
    context: ContextState,
    data: HostData | Sequence[int] | int,
    flags: int,
    format: pixels.Format | None,
    type: ImageType | str | None,
    dtype: Any,
    buffer: Buffer | None,
    timeout: float,
) -> ImageState:
    """Check the arguments of `Context.create_image`, and take the memory."""
    check_support(context.session)
    flags = checked_flags(flags)
    timeout = checks.seconds(timeout, "timeout")
    element = None if dtype is None else checks.element_type(dtype, "dtype")
    if isinstance(data, tuple | list | int | np.integer):
        array, sizes = None, data if isinstance(data, tuple | list) else [data]
        shape = tuple(checks.integer(n, "a size", 0, ErrorCode.INVALID_IMAGE_SIZE) for n in sizes)
    else:
        array = checks.host_array(data, "data")
        if element is not None and element != array.dtype:
            message = f"data holds {array.dtype}, which is not converted to the dtype {element}"
            raise Error(ErrorCode.INVALID_VALUE, message)
        shape, element = array.shape, array.dtype
    kind = _checked_type(type, shape, buffer)
    layout, shape = _checked_pixels(context.session, kind, format, element, shape, array is None)

    if buffer is not None:
        if array is not None:
            message = "an image of a buffer has the buffer's pixels, so pass a shape and no array"
            raise Error(ErrorCode.INVALID_VALUE, message)
        return await _view(context, buffer, flags, layout, shape)
    host = None
    if array is None:
        check_needs_no_array(flags)
    elif not flags & MemFlags.USE_HOST_PTR:
        flags |= MemFlags.COPY_HOST_PTR
    elif not (host := array.view()).flags.writeable:
        raise Error(ErrorCode.INVALID_HOST_PTR, "USE_HOST_PTR needs a writable array")
    memory = await context.allocator.allocate(layout.size, array, trio.current_time() + timeout)
    return ImageState(context, Span(memory, 0, layout.size), flags, layout, shape, host)


def _checked_type(
    type: ImageType | str | None, shape: tuple[int, ...], buffer: Buffer | None
) -> ImageType:
    if type is not None:
        type = checks.member(ImageType, type, "type", _INVALID)
    elif buffer is not None:
        type = ImageType.IMAGE1D_BUFFER
    else:
        type = _TYPE_OF_AXES.get(len(shape), ImageType.IMAGE2D)
    if (type is ImageType.IMAGE1D_BUFFER) != (buffer is not None):
        given = "no buffer" if buffer is None else "a buffer"
        message = f"an {type.type_name} is given {given}, and just an image1d_buffer_t views one"
        raise Error(_INVALID, message)
    if len(shape) - type.coordinates not in (0, 1):
        raise Error(
            _INVALID,
            f"the shape is {shape}, and that of an {type.type_name} has {type.coordinates} axes, "
            "or one more for the channels",
        )
    return type


def _checked_pixels(
    session: Session,
    type: ImageType,
    named: pixels.Format | None,
    dtype: np.dtype[Any] | None,
    shape: tuple[int, ...],
    is_blank: bool,
) -> tuple[ImageLayout, tuple[int, ...]]:
    """Return the layout, and the shape with the axis for channels that a blank image may omit."""
    sizes, has_channels = shape[: type.coordinates], len(shape) > type.coordinates
    channels = shape[-1] if has_channels else 1
    format = pixels.complete_format(*pixels.named_parts(named), dtype, channels)
    layout = checked_layout(session, type, format, sizes[::-1])
    if is_blank and not has_channels and format.channels > 1:
        shape, channels = (*shape, format.channels), format.channels
    stored = pixels.dtype_of(format)
    if channels != format.channels or (dtype is not None and dtype != stored):
        raise Error(
            ErrorCode.INVALID_IMAGE_FORMAT_DESCRIPTOR,
            f"a pixel of {format} is {format.channels} x {stored}, and the shape {shape} "
            f"makes it {channels} x {stored if dtype is None else dtype}",
        )
    return layout, shape


async def _view(
    context: ContextState,
    buffer: Buffer,
    flags: MemFlags,
    layout: ImageLayout,
    shape: tuple[int, ...],
) -> ImageState:
    await trio.lowlevel.checkpoint()
    context.check_usable()
    parent = checked(buffer, BufferState, "buffer", context.session, _INVALID)
    flags = inherited_flags(parent.flags, flags, "an image of a buffer")
    if layout.size > parent.size:
        message = f"the image takes {layout.size:,} bytes, and {parent} has {parent.size:,}"
        raise Error(ErrorCode.INVALID_IMAGE_SIZE, message)
    span = Span(parent.memory, parent.offset, layout.size)
    return ImageState(context, span, flags, layout, shape, parent.host, parent)
