"""Buffers and sub-buffers, and the checks of a request for one."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import trio

from vc4rt.actors import transfers
from vc4rt.api.memory import MemoryObject, check_needs_no_array, checked_flags, inherited_flags
from vc4rt.constants import MemFlags
from vc4rt.core import checks
from vc4rt.core.buffer import BYTE, BufferState
from vc4rt.core.checks import HostData
from vc4rt.core.context import ContextState
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Span

if TYPE_CHECKING:
    from vc4rt.api.context import Context

BufferData = HostData | int | tuple[int, ...]  # an array to copy, a size in bytes, or a shape

_MOST_AXES = 32  # that every supported numpy allows


class Buffer(MemoryObject):
    """Device memory. ``dtype`` and ``shape`` only say how reads and maps present its bytes."""

    _state: BufferState
    _type = 0x10F0  # CL_MEM_OBJECT_BUFFER

    def __init__(self, context: Context, state: BufferState, parent: Buffer | None = None) -> None:
        self.offset = self._offset = state.offset
        self.parent = parent
        super().__init__(context, state)

    @property
    def address(self) -> int:
        """Where hand-written QPU code finds the first byte."""
        self._state.check_exists()
        if (base := self._state.memory.address) is None:
            raise Error(ErrorCode.INVALID_OPERATION, "this backend's memory has no addresses")
        return base + self.offset

    def get_image_info(self, *args: object, **options: object) -> NoReturn:
        """Always fails, since a buffer is no image."""
        raise Error(ErrorCode.INVALID_MEM_OBJECT, f"{self} is no image")

    def create_sub_buffer(self, offset: int, size: int, flags: MemFlags | int = 0) -> Buffer:
        """View ``size`` bytes from ``offset``, which must suit ``MEM_BASE_ADDR_ALIGN``."""
        self._state.check()
        if self.parent:
            raise Error(ErrorCode.INVALID_MEM_OBJECT, f"{self} is itself a sub-buffer")
        inherited = inherited_flags(self.flags, checked_flags(flags), "a sub-buffer")
        size = checks.integer(size, "size")
        if not size:
            raise Error(ErrorCode.INVALID_BUFFER_SIZE, "size is 0, and must be at least 1")
        box = self._state.range(offset, size)
        alignment = self._state.session.limits["MEM_BASE_ADDR_ALIGN"] // 8 or 1
        if box.start % alignment:
            message = f"offset is {offset}, and must be a multiple of {alignment}"
            raise Error(ErrorCode.MISALIGNED_SUB_BUFFER_OFFSET, message)
        return Buffer(self.context, self._state.part(box, inherited), self)


async def allocate(
    context: ContextState, data: BufferData, flags: int, dtype: Any, timeout: float
) -> BufferState:
    """Check the arguments of `Context.create_buffer`, and take the memory."""
    flags = checked_flags(flags)
    timeout = checks.seconds(timeout, "timeout")
    element = BYTE if dtype is None else checks.element_type(dtype, "dtype")
    array = host = axes = None
    if isinstance(data, int | np.integer):
        size = int(data)
        check_needs_no_array(flags)
    elif isinstance(data, tuple):
        axes = _checked_shape(data, element)
        size = math.prod(axes) * element.itemsize
        check_needs_no_array(flags)
    elif isinstance(data, float | list):
        wanted = "a numpy array, a whole number of bytes or a tuple for a shape"
        raise checks.wrong_type("data", wanted, data)
    else:
        array = checks.host_array(data, "data")
        size = array.nbytes
        if not flags & MemFlags.USE_HOST_PTR:
            flags |= MemFlags.COPY_HOST_PTR
        elif array.flags.c_contiguous and array.flags.writeable:
            host = transfers.as_bytes(array)
        else:
            message = "USE_HOST_PTR needs a writable array that is contiguous in C order"
            raise Error(ErrorCode.INVALID_HOST_PTR, message)
    _check_size(context, size)
    if array is not None and dtype is None:
        element, shape = array.dtype, array.shape
    else:
        if array is not None:
            checks.meant_as(array, "data", element)
        shape = ((size // element.itemsize,) if axes is None else axes) + element.shape
        if size % element.itemsize:
            raise Error(ErrorCode.INVALID_VALUE, f"{size} bytes hold no whole number of {element}")
    memory = await context.allocator.allocate(size, array, trio.current_time() + timeout)
    return BufferState(context, Span(memory, 0, size), flags, element.base, shape, host)


def _checked_shape(shape: tuple[int, ...], element: np.dtype[Any]) -> tuple[int, ...]:
    if (axes := len(shape) + element.ndim) > _MOST_AXES:
        message = f"the shape has {axes} axes, and may have {_MOST_AXES}; pass data as an array"
        raise Error(ErrorCode.INVALID_VALUE, message)
    code = ErrorCode.INVALID_BUFFER_SIZE
    return tuple(checks.integer(length, "each length of a shape", 1, code) for length in shape)


def _check_size(context: ContextState, size: int) -> None:
    checks.integer(size, "the size of a buffer", 1, ErrorCode.INVALID_BUFFER_SIZE)
    if size > (limit := context.session.limits["MAX_MEM_ALLOC_SIZE"]):
        free = context.session.limits["GLOBAL_MEM_SIZE"] - context.allocator.used
        message = f"asked for {size:,} bytes; a buffer holds up to {limit:,}, and {free:,} are free"
        raise Error(ErrorCode.INVALID_BUFFER_SIZE, message)
