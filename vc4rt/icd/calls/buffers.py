"""Making buffers."""

from __future__ import annotations

from functools import partial

from vc4rt import Buffer, Context, MemFlags
from vc4rt.api.memory import MemoryObject
from vc4rt.errors import Error, ErrorCode
from vc4rt.icd import callbacks, pointers
from vc4rt.icd.calls.registry import answers
from vc4rt.icd.state import State

_REGION = 0x1220  # CL_BUFFER_CREATE_TYPE_REGION
_TAKES_POINTER = int(MemFlags.USE_HOST_PTR | MemFlags.COPY_HOST_PTR)


def check_host_pointer(flags: int, address: int) -> None:
    if address and not flags & _TAKES_POINTER:
        message = "host_ptr is given, and flags has neither USE_HOST_PTR nor COPY_HOST_PTR"
        raise Error(ErrorCode.INVALID_HOST_PTR, message)


@answers("clCreateBuffer")
async def create(state: State, context: Context, flags: int, size: int, address: int) -> int:
    check_host_pointer(flags, address)
    data = pointers.view(address, size) if address else size
    return state.handles.own(await context.create_buffer(data, flags))


@answers("clCreateSubBuffer")
def create_sub_buffer(
    state: State, buffer: MemoryObject, flags: int, kind: int, region: int
) -> int:
    if not isinstance(buffer, Buffer):
        raise Error(ErrorCode.INVALID_MEM_OBJECT, f"{buffer} is no buffer")
    if kind != _REGION:
        raise Error(ErrorCode.INVALID_VALUE, f"buffer_create_type is {kind:#x}, and not REGION")
    offset, size = pointers.words(region, 2, "buffer_create_info")
    return state.handles.own(buffer.create_sub_buffer(offset, size, flags))


@answers("clSetMemObjectDestructorCallback")
def add_destructor(state: State, buffer: MemoryObject, notify: int, data: int) -> None:
    callback = callbacks.function(callbacks.ABOUT_OBJECT, notify)
    bound = partial(callback, state.handles.of(buffer), data)
    buffer.add_destructor_callback(lambda _: state.callbacks.destroyed(bound))
