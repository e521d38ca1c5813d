"""Makes a buffer: checks the request, and waits for device memory."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import trio

from vc4rt import checks
from vc4rt.actors import transfers
from vc4rt.buffer import BYTE, HOST_POINTER, Buffer, checked_flags
from vc4rt.checks import Array, HostData
from vc4rt.constants import MemFlags
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Memory, Span
from vc4rt.session import Session

if TYPE_CHECKING:
    from vc4rt.context import Context


async def create_buffer(
    context: Context, data: HostData | int, flags: int, dtype: Any, timeout: float
) -> Buffer:
    session = context._session
    flags = checked_flags(flags)
    timeout = checks.seconds(timeout, "timeout")
    array = host = None
    if isinstance(data, int | np.integer):
        size = int(data)
        if flags & (MemFlags.USE_HOST_PTR | MemFlags.COPY_HOST_PTR):
            message = f"flags has {(flags & HOST_POINTER).name}, so pass an array and not a size"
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
    _check_size(session, size)
    if array is not None and dtype is None:
        element, shape = array.dtype, array.shape
    else:
        element = BYTE if dtype is None else checks.element_type(dtype, "dtype")
        if array is not None:
            checks.meant_as(array, "data", element)
        shape = (size // element.itemsize, *element.shape)
        if size % element.itemsize:
            raise Error(ErrorCode.INVALID_VALUE, f"{size} bytes hold no whole number of {element}")
    memory = await _allocate(session, size, array, trio.current_time() + timeout)
    return Buffer(context, Span(memory, 0, size), flags, element.base, shape, host)


def _check_size(session: Session, size: int) -> None:
    checks.integer(size, "the size of a buffer", 1, ErrorCode.INVALID_BUFFER_SIZE)
    if size > (limit := session.limits["MAX_MEM_ALLOC_SIZE"]):
        free = session.limits["GLOBAL_MEM_SIZE"] - session.memory_used
        message = f"asked for {size:,} bytes; a buffer holds up to {limit:,}, and {free:,} are free"
        raise Error(ErrorCode.INVALID_BUFFER_SIZE, message)


async def _allocate(session: Session, size: int, data: Array | None, deadline: float) -> Memory:
    """Take and fill memory. If there is too little, try again whenever some is freed."""

    def take() -> Memory:
        memory: Memory = session.hook.vc4rt_allocate(device=session.opened, size=size)
        try:
            if data is not None:
                transfers.Transfer(transfers.write(memory, 0, data), size, memory).advance(math.inf)
        except BaseException:
            memory.free()
            raise
        return memory

    while True:
        await trio.lowlevel.checkpoint()
        session.check()
        session.check_device()
        session.reap()
        used = session.memory_used
        try:
            if size <= transfers.INLINE_BYTES and session.limits["HOST_UNIFIED_MEMORY"]:
                return take()
            memory = await session.system.offload(take, lambda late: late.free())
            session.check()  # if it closed meanwhile, closing the device frees the memory
            return memory
        except Error as error:
            if error.code != ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE:
                raise
            with trio.move_on_at(deadline) as waiting:
                if session.memory_used >= used:
                    await session.deletions.park()
            if waiting.cancelled_caught:
                raise
