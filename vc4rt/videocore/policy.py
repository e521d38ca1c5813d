"""Which launches get specialised code, and what that code may know of them.

Both depend on the launch and the kernel alone, never on time or on earlier launches, so the same
launch always runs the same code. docs/guides/specialising.md gives the reasons for the figures.
"""

from __future__ import annotations

import math
from dataclasses import replace

from vc4rt.plugins.contracts import KernelLaunch, Span
from vc4rt.qpu.images import lowered_parameters
from vc4rt.qpu.isa import LANES
from vc4rt.qpu.shape import Bits, Hints, LaunchShape, Role, alignment_of
from vc4rt.signature import Signature
from vc4rt.videocore.images import lowered
from vc4rt.videocore.kernels import region_of, written_overlap

FEWEST_ITEMS = LANES  # no smaller launch is large
_MANY_ITEMS = 8192
_MANY_BYTES = 64 << 10
_ITEMS_FOR_MANY_BYTES = 1024  # with no loop, fewer cannot touch them all
_MANY_ITERATIONS = 1 << 18  # by all work-items together
_LARGE_GROUP = 65  # from here on, barriers cost more than all else in the general code

_SMALL_VALUE = 32
_ROUND_FACTOR = 16  # a round number is a power of two times less than this
_ROUND_SIZE = 8  # divides the sizes that programs choose for themselves
_PADDING = 256  # hosts round a global size up by less than this


def is_large(launch: KernelLaunch, signature: Signature, hints: Hints) -> bool:
    items = math.prod(launch.global_size)
    group = math.prod(launch.local_size or signature.required_work_group_size or ())
    if items >= _MANY_ITEMS or (hints.barriers and group >= _LARGE_GROUP):
        return True
    if items < (FEWEST_ITEMS if hints.loops else _ITEMS_FOR_MANY_BYTES):
        return False
    if sum(_buffer_sizes(launch)) >= _MANY_BYTES:
        return True
    bounds = [
        _magnitude(argument)
        for argument, role in zip(lowered(launch.arguments), hints.roles, strict=True)
        if isinstance(argument, bytes) and role in (Role.BOUND, Role.STRIDE)
    ]
    return hints.loops and items * max(bounds, default=0) >= _MANY_ITERATIONS


def exact_shape(launch: KernelLaunch, signature: Signature) -> LaunchShape:
    """Return all that there is to know. Every short value is taken for an integer."""
    regions, alignments, values = [], [], []
    arguments, parameters = lowered(launch.arguments), lowered_parameters(signature.parameters)
    for argument, parameter in zip(arguments, parameters, strict=True):
        number = value = None
        if isinstance(argument, Span):
            regions.append(region_of(argument, parameter.writes))
            number = regions[-1].address
        elif isinstance(argument, bytes) and len(argument) <= 8:
            number = value = Bits(int.from_bytes(argument, "little"))
        alignments.append(alignment_of(0 if argument is None else 1 if number is None else number))
        values.append(value)
    return LaunchShape(
        launch.global_size,
        launch.local_size or _required(signature, len(launch.global_size)),
        launch.global_offset,
        written_overlap(regions),
        tuple(each if isinstance(each, int) else 0 for each in arguments),
        tuple(alignments),
        tuple(values),
    )


def shape_to_compile(exact: LaunchShape, launch: KernelLaunch, hints: Hints) -> LaunchShape:
    """Forget what would not help, or is likely to differ in the next launch."""
    alignments, values = list(exact.alignments), list(exact.values)
    arguments = lowered(launch.arguments)
    integers = [
        (index, _magnitude(argument), role)
        for index, (argument, role) in enumerate(zip(arguments, hints.roles, strict=True))
        if isinstance(argument, bytes) and role is not Role.MODE  # a mode is always kept
    ]
    strides = [value for _, value, role in integers if role is Role.STRIDE and value]
    for index, value, role in integers:
        if not _is_kept(value, role, launch, strides):
            values[index] = None
            if role is Role.NONE:
                alignments[index] = 1
    offset = None if any(launch.global_offset) else launch.global_offset
    shape = replace(exact, global_offset=offset, alignments=tuple(alignments), values=tuple(values))
    kept = [value for index, value, _ in integers if values[index] is not None]
    irregular = any(n > _ROUND_SIZE and n % _ROUND_SIZE for n in (*launch.global_size, *kept))
    if irregular and shape.local_size and not (hints.barriers or hints.loops):
        return _for_any_size(shape, [(index, value) for index, value, _ in integers])
    return shape


def _for_any_size(shape: LaunchShape, integers: list[tuple[int, int]]) -> LaunchShape:
    """Irregular sizes come from data, as a service's images do, and light kernels gain least."""
    alignments, values = list(shape.alignments), list(shape.values)
    for index, value in integers:
        if value > _ROUND_SIZE or values[index] is None:
            alignments[index], values[index] = 4 if alignments[index] >= 4 else 1, None
    return replace(shape, global_size=None, alignments=tuple(alignments), values=tuple(values))


def _is_kept(value: int, role: Role, launch: KernelLaunch, strides: list[int]) -> bool:
    """Of a counter's values, few pass these tests, and ever fewer as it grows."""
    buffers = _buffer_sizes(launch)
    if role is Role.STRIDE:
        return value <= max(buffers, default=0) or value <= _SMALL_VALUE
    if role is Role.OFFSET:
        return value in (0, *launch.global_size) or value in buffers or 4 * value in buffers
    return role is Role.BOUND and (
        value <= _SMALL_VALUE
        or value // (value & -value) < _ROUND_FACTOR
        or any(size % value == 0 for size in buffers + strides)
        or any(max(size - _PADDING, size // 2) < value <= size for size in launch.global_size)
    )


def _required(signature: Signature, dimensions: int) -> tuple[int, ...] | None:
    return signature.required_work_group_size and signature.required_work_group_size[:dimensions]


def _buffer_sizes(launch: KernelLaunch) -> list[int]:
    return [argument.size for argument in lowered(launch.arguments) if isinstance(argument, Span)]


def _magnitude(argument: bytes) -> int:
    return abs(int.from_bytes(argument, "little", signed=True))
