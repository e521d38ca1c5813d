"""The values of the plugin contracts, as plain data and back."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from vc4rt.errors import BuildError, CommandCancelledError, DeadlineError, DeviceLostError, Error
from vc4rt.images import (
    AddressingMode,
    ChannelOrder,
    ChannelType,
    FilterMode,
    ImageFormat,
    ImageLayout,
    ImageType,
    SamplerMode,
)
from vc4rt.plugins.contracts import (
    Argument,
    BuildRequest,
    Counters,
    ImageSpan,
    Memory,
    ProgramInput,
    Span,
)
from vc4rt.qpu.activity import Activity
from vc4rt.qpu.executable import Code
from vc4rt.remote.frames import ProtocolError
from vc4rt.signature import AccessQualifier, AddressSpace, Parameter, Signature

CHUNK_ROWS = 4096  # the most that one transfer request moves
BEAT_SECONDS = 0.5  # between the server's signs of life

_MOST_ACTIVITY_BYTES = 32 << 20  # of one launch
_ERRORS = (BuildError, DeviceLostError, CommandCancelledError, DeadlineError, Error)

# Given a checksum, the instructions that have it and what our compiler says of them.
FindCode = Callable[[int], tuple[bytes, Code | None]]


def pack_error(error: Error) -> tuple[str, int, str, str]:
    kind = next(kind for kind in _ERRORS if isinstance(error, kind))
    return kind.__name__, int(error.code), error.message, getattr(error, "log", "")


def unpack_error(packed: Any) -> Error:
    name, code, message, log = packed
    kind = next((kind for kind in _ERRORS if kind.__name__ == name), Error)
    return BuildError(code, message, log) if kind is BuildError else kind(code, message)


def pack_signature(signature: Signature) -> dict[str, Any]:
    return asdict(signature)


def unpack_signature(packed: dict[str, Any]) -> Signature:
    parameters = []
    for fields in packed["parameters"]:
        named = {
            "space": AddressSpace(fields["space"]),
            "image": fields["image"] and ImageType(fields["image"]),
            "access": AccessQualifier(fields["access"]),
        }
        parameters.append(Parameter(**fields | named))
    return replace(Signature(**packed), parameters=tuple(parameters))


def pack_build(request: BuildRequest) -> tuple[object, bytes]:
    """Return a description, and the payload that it describes."""
    inputs = [(each.form, each.name, len(each.data)) for each in request.inputs]
    headers = [(name, len(text)) for name, text in request.headers.items()]
    payload = b"".join([*(each.data for each in request.inputs), *request.headers.values()])
    return (request.step, request.options, inputs, headers), payload


def unpack_build(packed: Any, payload: memoryview) -> BuildRequest:
    def take(size: int) -> bytes:
        nonlocal payload
        require(0 <= size <= len(payload), "a build's payload is too short")
        taken, payload = payload[:size], payload[size:]
        return bytes(taken)

    step, options, inputs, headers = packed
    require(step in ("build", "compile", "link"), "a build's step is unknown")
    require(len(inputs) == 1 or (inputs and step == "link"), "a build has the wrong inputs")
    require(all(each[0] in ("source", "il", "binary") for each in inputs), "a form is unknown")
    programs = tuple(ProgramInput(form, take(size), str(name)) for form, name, size in inputs)
    return BuildRequest(step, programs, str(options), {str(name): take(n) for name, n in headers})


def pack_argument(argument: Argument, tag_of: Callable[[Memory], int]) -> object:
    if isinstance(argument, Span):
        return "span", tag_of(argument.memory), argument.offset, argument.size
    if isinstance(argument, ImageSpan):
        image = argument.layout
        sizes = image.width, image.height, image.depth, image.row_pitch, image.slice_pitch
        return "image", pack_argument(argument.span, tag_of), image.type, *image.format, sizes
    if isinstance(argument, SamplerMode):
        return "sampler", argument.normalized, argument.addressing, argument.filter
    return argument


def unpack_argument(packed: Any, memory_of: Callable[[int], Memory]) -> Argument:
    match packed:
        case ("span", int(tag), int(offset), int(size)):
            memory = memory_of(tag)
            require(0 <= offset < offset + size <= memory.size, "a span leaves its memory")
            return Span(memory, offset, size)
        case bytes() | int() | None:
            return packed
        case ("image", pixels, kind, order, channel_type, sizes):
            span = unpack_argument(pixels, memory_of)
            require(are_counts(sizes, 1), "an image's size is not positive")
            image_format = ImageFormat(ChannelOrder(order), ChannelType(channel_type))
            layout = ImageLayout(ImageType(kind), image_format, *sizes)
            if isinstance(span, Span) and layout.size <= span.size:
                return ImageSpan(span, layout)
        case ("sampler", bool(normalized), addressing, filter_mode):
            return SamplerMode(normalized, AddressingMode(addressing), FilterMode(filter_mode))
    raise ProtocolError("an argument is malformed")


def pack_counters(counters: Counters) -> object:
    """The client has the code already, so a checksum stands for it."""
    activities, room = [], _MOST_ACTIVITY_BYTES
    measured = counters.measured_seconds, counters.dispatches
    for make in counters.activities:
        each = make()
        counts = np.concatenate((each.executions, each.rows, each.volume), dtype="<i8").tobytes()
        if (room := room - len(counts)) < 0:
            return counters.instructions, (), *measured
        activities.append((zlib.crc32(each.code), each.footprint, each.qpu_instructions, counts))
    return counters.instructions, activities, *measured


def unpack_counters(packed: Any, find_code: FindCode) -> Counters:
    instructions, activities, seconds, dispatches = packed
    calls = tuple([partial(_activity, find_code, *a) for a in activities])
    return Counters(instructions, calls, measured_seconds=seconds, dispatches=dispatches)


def code_finder(candidates: Callable[[], Iterable[Code | bytes]]) -> FindCode:
    def find(checksum: int) -> tuple[bytes, Code | None]:
        pairs = ((c, None) if isinstance(c, bytes) else (c.instructions, c) for c in candidates())
        return next(pair for pair in pairs if zlib.crc32(pair[0]) == checksum)

    return find


def _activity(
    find_code: FindCode, checksum: int, footprint: int, totals: tuple[int, ...], counts: bytes
) -> Activity:
    code, compiled = find_code(checksum)
    executions, rows, volume = np.frombuffer(counts, "<i8").reshape(3, -1)
    return Activity(code, footprint, totals, executions, rows, volume, compiled)


def are_counts(numbers: Sequence[object], least: int) -> bool:
    return type(numbers) is tuple and all(type(n) is int and n >= least for n in numbers)


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ProtocolError(problem)
