"""Making images and samplers, and asking about them."""

from __future__ import annotations

import struct
from typing import NamedTuple

from vc4rt import Buffer, Context, Image, queries
from vc4rt.api.memory import checked_flags
from vc4rt.api.resource import state_of
from vc4rt.core import checks, pixels
from vc4rt.core.image import check_support, checked_layout
from vc4rt.errors import Error, ErrorCode
from vc4rt.icd import host_pixels, pointers
from vc4rt.icd.calls.buffers import check_host_pointer
from vc4rt.icd.calls.registry import answers
from vc4rt.icd.host_pixels import Pitches
from vc4rt.icd.parameters import OutputList, Query
from vc4rt.icd.state import State
from vc4rt.images import ImageFormat, ImageType

_FORMAT = struct.Struct("2I")  # cl_image_format
_DESCRIPTOR = struct.Struct("I6N2IP")  # cl_image_desc
_BAD_DESCRIPTOR = ErrorCode.INVALID_IMAGE_DESCRIPTOR
_PITCH_QUERIES = [queries.IMAGE[name].number for name in ("ROW_PITCH", "SLICE_PITCH")]


class _Request(NamedTuple):
    type: ImageType
    extent: tuple[int, ...]
    pitches: Pitches
    buffer: Buffer | None = None
    bad_pitch: ErrorCode = ErrorCode.INVALID_IMAGE_SIZE  # as the calls of OpenCL 1.1 have it


@answers("clCreateImage")
async def create(
    state: State, context: Context, flags: int, format: int, descriptor: int, address: int
) -> int:
    known = _read_format(context, flags, format)
    return await _create(state, context, flags, known, _read_descriptor(state, descriptor), address)


@answers("clCreateImage2D")
async def create_2d(
    state: State,
    context: Context,
    flags: int,
    format: int,
    width: int,
    height: int,
    row_pitch: int,
    address: int,
) -> int:
    known = _read_format(context, flags, format)
    request = _Request(ImageType.IMAGE2D, (width, height), Pitches(row_pitch, 0))
    return await _create(state, context, flags, known, request, address)


@answers("clCreateImage3D")
async def create_3d(
    state: State,
    context: Context,
    flags: int,
    format: int,
    width: int,
    height: int,
    depth: int,
    row_pitch: int,
    slice_pitch: int,
    address: int,
) -> int:
    known = _read_format(context, flags, format)
    checks.integer(depth, "image_depth", 2, ErrorCode.INVALID_IMAGE_SIZE)
    request = _Request(ImageType.IMAGE3D, (width, height, depth), Pitches(row_pitch, slice_pitch))
    return await _create(state, context, flags, known, request, address)


@answers("clGetSupportedImageFormats")
def get_formats(state: State, context: Context, flags: int, type: int, output: OutputList) -> None:
    context.get_info("NUM_DEVICES")  # it must exist
    if output.address:
        output.check()
    formats: tuple[ImageFormat, ...] = ()
    if context.device.image_support:
        checked_flags(flags)
        formats = context.supported_image_formats(checks.member(ImageType, type, "image_type"))
    numbers = [number for format in formats[: output.length] for number in format]
    pointers.store(output.address, "I", numbers)
    pointers.store(output.count_address, "I", [len(formats)])


@answers("clGetImageInfo")
def get_image_info(state: State, image: Buffer | Image, query: Query) -> None:
    value = image.get_image_info(query.name)
    if query.name in _PITCH_QUERIES and image in state.pitches:
        value = state.pitches[image][_PITCH_QUERIES.index(query.name)]
    query.answer(queries.IMAGE, value)


@answers("clCreateSampler")
def create_sampler(
    state: State, context: Context, normalized: int, addressing: int, filter: int
) -> int:
    return state.handles.own(context.create_sampler(normalized, addressing, filter))


def _read_format(context: Context, flags: int, address: int) -> ImageFormat:
    """Make the checks that all three ways to create an image begin with."""
    check_support(state_of(context).session)
    checked_flags(flags)
    pointers.require(address, "image_format", ErrorCode.INVALID_IMAGE_FORMAT_DESCRIPTOR)
    return pixels.checked_format(*_FORMAT.unpack(pointers.view(address, _FORMAT.size)))


def _read_descriptor(state: State, address: int) -> _Request:
    pointers.require(address, "image_desc", _BAD_DESCRIPTOR)
    fields = _DESCRIPTOR.unpack(pointers.view(address, _DESCRIPTOR.size))
    number, *sizes, layers, row_pitch, slice_pitch, mip_levels, samples, handle = fields
    type = checks.member(ImageType, number, "image_type", _BAD_DESCRIPTOR)
    if mip_levels or samples:
        message = f"num_mip_levels is {mip_levels} and num_samples {samples}, and both must be 0"
        raise Error(_BAD_DESCRIPTOR, message)
    extent = (*sizes[: type.dimensions], *[layers] * type.is_array)
    buffer = state.handles.find(handle, Buffer, _BAD_DESCRIPTOR) if handle else None
    return _Request(type, extent, Pitches(row_pitch, slice_pitch), buffer, _BAD_DESCRIPTOR)


async def _create(
    state: State, context: Context, flags: int, format: ImageFormat, request: _Request, address: int
) -> int:
    type, extent, given, buffer, bad_pitch = request
    check_host_pointer(flags, address)
    checked_layout(state_of(context).session, type, format, extent)
    if any(given) and not address and buffer is None:
        raise Error(bad_pitch, f"the pitches are {tuple(given)}, and must be 0 with no host_ptr")
    pitches = given.checked(type, format, extent, bad_pitch)
    if pitches.row % format.pixel_size or pitches.slice % pitches.row:
        raise Error(
            bad_pitch,
            f"the pitches are {tuple(pitches)}; that of a row must be a multiple of a pixel's "
            f"{format.pixel_size} bytes, and that of a slice a multiple of a row's",
        )
    data = host_pixels.view(address, type, format, extent, pitches) if address else extent[::-1]
    image = await context.create_image(data, flags, format=format, type=type, buffer=buffer)
    if address:
        state.pitches[image] = pitches
    return state.handles.own(image)
