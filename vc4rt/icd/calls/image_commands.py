"""The enqueue calls that take images."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import partial
from typing import cast

from vc4rt import Buffer, Event, Image, MemFlags, Queue
from vc4rt.api.resource import state_of
from vc4rt.core.image import ImageState, check_support
from vc4rt.errors import Error, ErrorCode
from vc4rt.icd import host_pixels, pointers
from vc4rt.icd.calls.commands import track_transfer
from vc4rt.icd.calls.registry import Result, answers
from vc4rt.icd.host_pixels import Pitches
from vc4rt.icd.parameters import EventArguments
from vc4rt.icd.state import State

_COLOR_BYTES = 16


def _image(state: State, queue: Queue, handle: int) -> Image:
    """A device without images says so, whatever the handle."""
    check_support(state_of(queue).session)
    return state.handles.find(handle, Image)


def _transfer(
    enqueue: Callable[..., Event],
    state: State,
    queue: Queue,
    handle: int,
    blocking: int,
    origin_address: int,
    region_address: int,
    row_pitch: int,
    slice_pitch: int,
    address: int,
    events: EventArguments,
) -> Result:
    image = _image(state, queue, handle)
    origin = pointers.words(origin_address, 3, "origin")
    region = pointers.words(region_address, 3, "region")
    cast(ImageState, state_of(image)).box(origin, region)  # before the host's memory is viewed
    if slice_pitch and not image.type.has_slices:
        message = f"slice_pitch is {slice_pitch}, and must be 0 for an {image.type.type_name}"
        raise Error(ErrorCode.INVALID_VALUE, message)
    shape = (image.type, image.format, region[: image.type.coordinates])
    pitches = Pitches(row_pitch, slice_pitch).checked(*shape, ErrorCode.INVALID_VALUE)
    array = host_pixels.view(address, *shape, pitches)
    event = enqueue(queue, image, array, origin=origin, region=region, wait_for=events.wait_for)
    return track_transfer(state, event, blocking, events)


answers("clEnqueueReadImage")(partial(_transfer, Queue.enqueue_read_image))
answers("clEnqueueWriteImage")(partial(_transfer, Queue.enqueue_write_image))


@answers("clEnqueueFillImage")
def fill(
    state: State,
    queue: Queue,
    handle: int,
    color: int,
    origin: int,
    region: int,
    events: EventArguments,
) -> None:
    image = _image(state, queue, handle)
    code = {"i": "i", "u": "I"}[image.dtype.kind] if image.format.type.is_integer_valued else "f"
    event = queue.enqueue_fill_image(
        image,
        struct.unpack(f"4{code}", pointers.view(color, _COLOR_BYTES, "fill_color")),
        origin=pointers.words(origin, 3, "origin"),
        region=pointers.words(region, 3, "region"),
        wait_for=events.wait_for,
    )
    events.return_event(event)


@answers("clEnqueueCopyImage")
def copy(
    state: State,
    queue: Queue,
    source: int,
    target: int,
    source_origin: int,
    target_origin: int,
    region: int,
    events: EventArguments,
) -> None:
    event = queue.enqueue_copy_image(
        _image(state, queue, source),
        _image(state, queue, target),
        source_origin=pointers.words(source_origin, 3, "src_origin"),
        target_origin=pointers.words(target_origin, 3, "dst_origin"),
        region=pointers.words(region, 3, "region"),
        wait_for=events.wait_for,
    )
    events.return_event(event)


@answers("clEnqueueCopyImageToBuffer")
def copy_to_buffer(
    state: State,
    queue: Queue,
    source: int,
    target: int,
    origin: int,
    region: int,
    offset: int,
    events: EventArguments,
) -> None:
    event = queue.enqueue_copy_image_to_buffer(
        _image(state, queue, source),
        state.handles.find(target, Buffer),
        origin=pointers.words(origin, 3, "src_origin"),
        region=pointers.words(region, 3, "region"),
        offset=offset,
        wait_for=events.wait_for,
    )
    events.return_event(event)


@answers("clEnqueueCopyBufferToImage")
def copy_from_buffer(
    state: State,
    queue: Queue,
    source: int,
    target: int,
    offset: int,
    origin: int,
    region: int,
    events: EventArguments,
) -> None:
    image = _image(state, queue, target)
    event = queue.enqueue_copy_buffer_to_image(
        state.handles.find(source, Buffer),
        image,
        offset=offset,
        origin=pointers.words(origin, 3, "dst_origin"),
        region=pointers.words(region, 3, "region"),
        wait_for=events.wait_for,
    )
    events.return_event(event)


@answers("clEnqueueMapImage")
def map_image(
    state: State,
    queue: Queue,
    handle: int,
    blocking: int,
    flags: int,
    origin: int,
    region: int,
    row_pitch: int,
    slice_pitch: int,
    events: EventArguments,
) -> Result:
    image = _image(state, queue, handle)
    pointers.require(row_pitch, "image_row_pitch")
    if image.type.has_slices:
        pointers.require(slice_pitch, "image_slice_pitch")
    event = queue.enqueue_map_image(
        image,
        flags,
        origin=pointers.words(origin, 3, "origin"),
        region=pointers.words(region, 3, "region"),
        wait_for=events.wait_for,
    )
    pitches = state.pitches.get(image) if image.flags & MemFlags.USE_HOST_PTR else None
    row, step = pitches or host_pixels.pitches_of(event.array, image.type)
    pointers.store(row_pitch, "N", [row])
    pointers.store(slice_pitch, "N", [step])
    return events.conclude(event, blocking, event.array.ctypes.data)
