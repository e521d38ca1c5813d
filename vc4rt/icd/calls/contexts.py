"""Contexts. Each lives in a task of its own, until OpenCL deletes it or the process ends."""

from __future__ import annotations

import ctypes

import trio

from vc4rt import Context, Device, Platform, open_context, queries
from vc4rt.errors import CheckError, Error, ErrorCode
from vc4rt.icd import callbacks, host, pointers
from vc4rt.icd.calls.platforms import find_devices
from vc4rt.icd.calls.registry import answers
from vc4rt.icd.parameters import List, Query
from vc4rt.icd.state import OpenContext, State

_PLATFORM, _INTEROP_USER_SYNC = 0x1084, 0x1085
_PROPERTIES = queries.CONTEXT["PROPERTIES"].number


@answers("clCreateContext")
async def create(state: State, properties: int, devices: List, notify: int, data: int) -> int:
    given = _read_properties(state, properties)
    device, *_ = devices.objects(Device, "devices", required=True)
    return await _open(state, device, given, notify, data)


@answers("clCreateContextFromType")
async def create_from_type(state: State, properties: int, kind: int, notify: int, data: int) -> int:
    given = _read_properties(state, properties)
    return await _open(state, find_devices(state.platform, kind)[0], given, notify, data)


@answers("clGetContextInfo")
def get_info(state: State, context: Context, query: Query) -> None:
    value = context.get_info(query.name)
    if query.name == _PROPERTIES:
        value = state.contexts[context].properties
    query.answer(queries.CONTEXT, value)


@answers("clCreateCommandQueue")
def create_queue(state: State, context: Context, device: Device, properties: int) -> int:
    return state.handles.own(context.create_queue(properties))


async def stop_work(state: State) -> None:
    """Exit has begun. Idle contexts stay open, for the host's own exit handlers."""
    state.callbacks.silenced = True
    busy = [
        opened
        for context, opened in state.contexts.items()
        if any(context.statistics().queue_depths.values())
    ]
    for opened in busy:
        opened.scope.cancel()
    for opened in busy:
        await opened.closed.wait()
    await trio.to_thread.run_sync(host.join_threads)
    state.callbacks.silenced = False


def _read_properties(state: State, address: int) -> tuple[int, ...]:
    """Return the list as it was given, with its closing zero."""
    if not address:
        return ()
    words = ctypes.cast(address, ctypes.POINTER(ctypes.c_ssize_t))
    found: list[int] = []
    while name := words[len(found)]:
        if name not in (_PLATFORM, _INTEROP_USER_SYNC) or name in found[::2]:
            raise Error(ErrorCode.INVALID_PROPERTY, f"property {name:#x} is unknown or repeated")
        value = words[len(found) + 1]
        if name == _PLATFORM:
            state.handles.find(ctypes.c_size_t(value).value, Platform)
        elif value not in (0, 1):
            raise Error(ErrorCode.INVALID_PROPERTY, f"INTEROP_USER_SYNC is {value}, and no cl_bool")
        found += name, value
    return (*found, 0)


async def _open(
    state: State, device: Device, properties: tuple[int, ...], notify: int, data: int
) -> int:
    if data:
        pointers.require(notify, "with user_data given, pfn_notify")

    def on_error(error: Error) -> object:
        if not notify or isinstance(error, CheckError):
            host.complain(error)  # clFinish returns success all the same
        if not notify:
            return None
        callback = callbacks.function(callbacks.ABOUT_ERROR, notify)
        return state.callbacks.in_turn(callback, pointers.encode(str(error)), None, 0, data)

    async def live(task_status: trio.TaskStatus[Context]) -> None:
        opened, context = OpenContext(properties), None
        try:
            with opened.scope:
                async with open_context(device=device, on_error=on_error) as context:
                    state.contexts[context] = opened
                    task_status.started(context)
                    await context.wait_released()
        except Exception as failure:
            if context is None:
                raise
            host.complain(f"a context did not close well: {failure!r}")
        finally:
            if context is not None:
                del state.contexts[context]
            opened.closed.set()

    return state.handles.own(await state.nursery.start(live, name="context"))
