"""The enqueue calls."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import cast

from vc4rt import Buffer, Event, Image, Kernel, Queue
from vc4rt.api.memory import MemoryObject
from vc4rt.core import checks
from vc4rt.errors import Error, ErrorCode
from vc4rt.icd import pointers
from vc4rt.icd.calls.registry import Result, answers
from vc4rt.icd.parameters import EventArguments, List
from vc4rt.icd.state import State

_LARGEST_PATTERN = 128


@answers("clEnqueueNDRangeKernel")
def launch(
    state: State,
    queue: Queue,
    kernel: Kernel,
    dimensions: int,
    offset: int,
    global_size: int,
    local_size: int,
    events: EventArguments,
) -> None:
    if not 1 <= dimensions <= 3:
        raise Error(ErrorCode.INVALID_WORK_DIMENSION, f"work_dim is {dimensions}, and not 1 to 3")
    pointers.require(global_size, "global_work_size", ErrorCode.INVALID_GLOBAL_WORK_SIZE)
    event = queue.enqueue_kernel(
        kernel,
        None,
        pointers.words(global_size, dimensions, "global_work_size"),
        pointers.words(local_size, dimensions, "local_work_size") if local_size else None,
        global_offset=pointers.words(offset, dimensions, "global_work_offset") if offset else None,
        wait_for=events.wait_for,
    )
    events.return_event(event)


@answers("clEnqueueTask")
def launch_task(state: State, queue: Queue, kernel: Kernel, events: EventArguments) -> None:
    events.return_event(queue.enqueue_task(kernel, wait_for=events.wait_for))


def _transfer(
    enqueue: Callable[..., Event],
    state: State,
    queue: Queue,
    buffer: Buffer,
    blocking: int,
    offset: int,
    size: int,
    address: int,
    events: EventArguments,
) -> Result:
    memory = pointers.view(address, size)
    event = enqueue(queue, buffer, memory, offset=offset, wait_for=events.wait_for)
    return track_transfer(state, event, blocking, events)


def _transfer_rect(
    enqueue: Callable[..., Event],
    state: State,
    queue: Queue,
    buffer: Buffer,
    blocking: int,
    buffer_origin: int,
    host_origin: int,
    region: int,
    buffer_row_pitch: int,
    buffer_slice_pitch: int,
    host_row_pitch: int,
    host_slice_pitch: int,
    address: int,
    events: EventArguments,
) -> Result:
    sizes, origin = pointers.words(region, 3, "region"), pointers.words(host_origin, 3, "origin")
    pitches = (host_row_pitch, host_slice_pitch)
    event = enqueue(
        queue,
        buffer,
        pointers.view(address, checks.box("host", origin, sizes, pitches).end),
        region=sizes,
        buffer_origin=pointers.words(buffer_origin, 3, "buffer_origin"),
        host_origin=origin,
        buffer_pitches=(buffer_row_pitch, buffer_slice_pitch),
        host_pitches=pitches,
        wait_for=events.wait_for,
    )
    return track_transfer(state, event, blocking, events)


def track_transfer(state: State, event: Event, blocking: int, events: EventArguments) -> Result:
    if state.transfers and not blocking:
        state.transfers.add(event, state.caller)
    return events.conclude(event, blocking)


answers("clEnqueueReadBuffer")(partial(_transfer, Queue.enqueue_read))
answers("clEnqueueWriteBuffer")(partial(_transfer, Queue.enqueue_write))
answers("clEnqueueReadBufferRect")(partial(_transfer_rect, Queue.enqueue_read_rect))
answers("clEnqueueWriteBufferRect")(partial(_transfer_rect, Queue.enqueue_write_rect))


@answers("clEnqueueCopyBuffer")
def copy(
    state: State,
    queue: Queue,
    source: Buffer,
    target: Buffer,
    here: int,
    there: int,
    size: int,
    events: EventArguments,
) -> None:
    event = queue.enqueue_copy(
        source, target, source_offset=here, target_offset=there, size=size, wait_for=events.wait_for
    )
    events.return_event(event)


@answers("clEnqueueCopyBufferRect")
def copy_rect(
    state: State,
    queue: Queue,
    source: Buffer,
    target: Buffer,
    source_origin: int,
    target_origin: int,
    region: int,
    source_row_pitch: int,
    source_slice_pitch: int,
    target_row_pitch: int,
    target_slice_pitch: int,
    events: EventArguments,
) -> None:
    event = queue.enqueue_copy_rect(
        source,
        target,
        region=pointers.words(region, 3, "region"),
        source_origin=pointers.words(source_origin, 3, "src_origin"),
        target_origin=pointers.words(target_origin, 3, "dst_origin"),
        source_pitches=(source_row_pitch, source_slice_pitch),
        target_pitches=(target_row_pitch, target_slice_pitch),
        wait_for=events.wait_for,
    )
    events.return_event(event)


@answers("clEnqueueFillBuffer")
def fill(
    state: State,
    queue: Queue,
    buffer: Buffer,
    address: int,
    pattern_size: int,
    offset: int,
    size: int,
    events: EventArguments,
) -> None:
    if pattern_size > _LARGEST_PATTERN:
        message = f"pattern_size is {pattern_size}, over {_LARGEST_PATTERN}"
        raise Error(ErrorCode.INVALID_VALUE, message)
    pattern = pointers.view(address, pattern_size, "pattern")
    event = queue.enqueue_fill(buffer, pattern, offset=offset, size=size, wait_for=events.wait_for)
    events.return_event(event)


@answers("clEnqueueMapBuffer")
def map_buffer(
    state: State,
    queue: Queue,
    buffer: Buffer,
    blocking: int,
    flags: int,
    offset: int,
    size: int,
    events: EventArguments,
) -> Result:
    event = queue.enqueue_map(buffer, flags, offset=offset, size=size, wait_for=events.wait_for)
    return events.conclude(event, blocking, event.array.ctypes.data)


@answers("clEnqueueUnmapMemObject")
def unmap(
    state: State, queue: Queue, buffer: Buffer | Image, address: int, events: EventArguments
) -> None:
    events.return_event(queue.enqueue_unmap(buffer, address, wait_for=events.wait_for))


@answers("clEnqueueMigrateMemObjects")
def migrate(state: State, queue: Queue, listed: List, flags: int, events: EventArguments) -> None:
    buffers = cast(list[Buffer | Image], listed.objects(MemoryObject, "mem_objects", required=True))
    events.return_event(queue.enqueue_migrate(buffers, flags, wait_for=events.wait_for))


@answers("clEnqueueMarkerWithWaitList")
def marker(state: State, queue: Queue, events: EventArguments) -> None:
    events.return_event(queue.enqueue_marker(events.wait_for))


@answers("clEnqueueBarrierWithWaitList")
def barrier(state: State, queue: Queue, events: EventArguments) -> None:
    events.return_event(queue.enqueue_barrier(events.wait_for))


@answers("clEnqueueMarker")
def old_marker(state: State, queue: Queue, event_address: int) -> None:
    marker(
        state, queue, EventArguments(state.handles, 0, 0, pointers.require(event_address, "event"))
    )


@answers("clEnqueueBarrier")
def old_barrier(state: State, queue: Queue) -> None:
    queue.enqueue_barrier().release()


@answers("clEnqueueWaitForEvents")
def old_wait(state: State, queue: Queue, listed: List) -> None:
    queue.enqueue_barrier(listed.objects(Event, "event_list", required=True)).release()
