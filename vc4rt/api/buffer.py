"""Buffers and sub-buffers, and the checks of a request for one."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import trio

from vc4rt import queries
from vc4rt.actors import transfers
from vc4rt.api.callbacks import takes_callback
from vc4rt.api.resource import Resource
from vc4rt.api.unsupported import refusal
from vc4rt.constants import MemFlags
from vc4rt.core import checks
from vc4rt.core.buffer import BYTE, HOST_ACCESS, BufferState
from vc4rt.core.checks import HostData
from vc4rt.core.context import ContextState
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Span

if TYPE_CHECKING:
    from vc4rt.api.context import Context

_KERNEL_ACCESS = MemFlags.READ_WRITE | MemFlags.WRITE_ONLY | MemFlags.READ_ONLY
_HOST_POINTER = MemFlags.USE_HOST_PTR | MemFlags.ALLOC_HOST_PTR | MemFlags.COPY_HOST_PTR
_EXCLUSIVE = (
    _KERNEL_ACCESS,
    HOST_ACCESS,
    MemFlags.USE_HOST_PTR | MemFlags.ALLOC_HOST_PTR,
    MemFlags.USE_HOST_PTR | MemFlags.COPY_HOST_PTR,
)


class Buffer(Resource):
    """Device memory. ``dtype`` and ``shape`` only say how reads and maps present its bytes."""

    _state: BufferState
    _queries = queries.MEM
    _type = 0x10F0  # CL_MEM_OBJECT_BUFFER

    get_image_info = refusal("clGetImageInfo")

    def __init__(self, context: Context, state: BufferState, parent: Buffer | None = None) -> None:
        self.context = context
        self.size, self.offset = state.size, state.offset
        self.flags, self.dtype, self.shape = state.flags, state.dtype, state.shape
        self.parent = parent
        self._destructors: list[Callable[[Buffer], object]] = []
        super().__init__(state)

    @property
    def address(self) -> int:
        """Where hand-written QPU code finds the first byte."""
        self._state.check_exists()
        if (base := self._state.memory.address) is None:
            raise Error(ErrorCode.INVALID_OPERATION, "this backend's memory has no addresses")
        return base + self.offset

    @property
    def map_count(self) -> int:
        return self._state.maps.count(self.id)

    @property
    def _host_pointer(self) -> int:
        return 0 if self._state.host is None else self._state.host.ctypes.data

    def create_sub_buffer(self, offset: int, size: int, flags: MemFlags | int = 0) -> Buffer:
        """View ``size`` bytes from ``offset``, which must suit ``MEM_BASE_ADDR_ALIGN``."""
        self._state.check()
        if self.parent:
            raise Error(ErrorCode.INVALID_MEM_OBJECT, f"{self} is itself a sub-buffer")
        inherited = self._narrowed(_checked_flags(flags))
        size = checks.integer(size, "size")
        if not size:
            raise Error(ErrorCode.INVALID_BUFFER_SIZE, "size is 0, and must be at least 1")
        box = self._state.range(offset, size)
        alignment = self._state.session.limits["MEM_BASE_ADDR_ALIGN"] // 8 or 1
        if box.start % alignment:
            message = f"offset is {offset}, and must be a multiple of {alignment}"
            raise Error(ErrorCode.MISALIGNED_SUB_BUFFER_OFFSET, message)
        return Buffer(self.context, self._state.part(box, inherited), self)

    @takes_callback("callback", synchronous=True)
    def add_destructor_callback(self, callback: Callable[[Buffer], object]) -> None:
        """Call this plain function just before the storage is freed. The newest runs first."""
        self._state.check()
        checks.function(callback, "callback")
        self._destructors.append(callback)

    def _narrowed(self, flags: MemFlags) -> MemFlags:
        if flags & _HOST_POINTER:
            message = f"flags has {(flags & _HOST_POINTER).name}, which a sub-buffer inherits"
            raise Error(ErrorCode.INVALID_VALUE, message)
        for group, widest, narrowest in (
            (_KERNEL_ACCESS, MemFlags.READ_WRITE, 0),
            (HOST_ACCESS, 0, MemFlags.HOST_NO_ACCESS),
        ):
            had, wanted = self.flags & group, flags & group
            if had and had != widest and wanted not in (0, had, narrowest):
                message = f"flags has {wanted.name}, which would widen the parent's {had.name}"
                raise Error(ErrorCode.INVALID_VALUE, message)
            flags |= wanted or had
        return flags | self.flags & _HOST_POINTER

    def _on_delete(self) -> None:
        while self._destructors:
            self._state.session.system.notify(lambda: self._destructors.pop()(self))


async def allocate(
    context: ContextState, data: HostData | int, flags: int, dtype: Any, timeout: float
) -> BufferState:
    """Check the arguments of `Context.create_buffer`, and take the memory."""
    flags = _checked_flags(flags)
    timeout = checks.seconds(timeout, "timeout")
    array = host = None
    if isinstance(data, int | np.integer):
        size = int(data)
        if flags & (MemFlags.USE_HOST_PTR | MemFlags.COPY_HOST_PTR):
            message = f"flags has {(flags & _HOST_POINTER).name}, so pass an array and not a size"
            raise Error(ErrorCode.INVALID_HOST_PTR, message)
    elif isinstance(data, float | tuple | list):
        raise checks.wrong_type("data", "a numpy array or a whole number of bytes", data)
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
        element = BYTE if dtype is None else checks.element_type(dtype, "dtype")
        if array is not None:
            checks.meant_as(array, "data", element)
        shape = (size // element.itemsize, *element.shape)
        if size % element.itemsize:
            raise Error(ErrorCode.INVALID_VALUE, f"{size} bytes hold no whole number of {element}")
    memory = await context.allocator.allocate(size, array, trio.current_time() + timeout)
    return BufferState(context, Span(memory, 0, size), flags, element.base, shape, host)


def _check_size(context: ContextState, size: int) -> None:
    checks.integer(size, "the size of a buffer", 1, ErrorCode.INVALID_BUFFER_SIZE)
    if size > (limit := context.session.limits["MAX_MEM_ALLOC_SIZE"]):
        free = context.session.limits["GLOBAL_MEM_SIZE"] - context.allocator.used
        message = f"asked for {size:,} bytes; a buffer holds up to {limit:,}, and {free:,} are free"
        raise Error(ErrorCode.INVALID_BUFFER_SIZE, message)


def _checked_flags(value: int) -> MemFlags:
    flags = checks.flags(MemFlags, value)
    for group in _EXCLUSIVE:
        if (flags.value & group.value).bit_count() > 1:
            message = f"flags has {(flags & group).name}, which exclude each other"
            raise Error(ErrorCode.INVALID_VALUE, message)
    return flags
