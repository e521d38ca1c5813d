"""Checks a launch's sizes against the limits of its kernel and of the device."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from vc4rt.api.arguments import Value
from vc4rt.constants import MemFlags
from vc4rt.core import checks
from vc4rt.core.buffer import BufferState
from vc4rt.core.image import ImageState
from vc4rt.core.lifetime import State
from vc4rt.core.memory import MemoryState
from vc4rt.core.program import KernelState
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import InspectedBuffer, Inspection, KernelLaunch
from vc4rt.plugins.observations import Access
from vc4rt.signature import AccessQualifier, AddressSpace

Sizes = int | Sequence[int]


def checked_launch(
    kernel: KernelState,
    values: list[Value],
    global_size: Sizes,
    local: Sizes | None,
    offset: Sizes | None,
) -> tuple[KernelLaunch, list[State]]:
    """Check a launch, and return it with the objects that it must hold."""
    limits = kernel.session.limits
    sizes = _sizes(global_size, "global_size", 1, ErrorCode.INVALID_GLOBAL_WORK_SIZE)
    if not 1 <= len(sizes) <= 3:
        message = f"global_size has {len(sizes)} dimensions, and must have 1 to 3"
        raise Error(ErrorCode.INVALID_WORK_DIMENSION, message)
    size_max = (1 << limits["ADDRESS_BITS"]) - 1
    if max(sizes) > size_max:
        message = f"global_size is {sizes}, over the device's limit of {size_max}"
        raise Error(ErrorCode.INVALID_GLOBAL_WORK_SIZE, message)
    if offset is None:
        offsets = (0,) * len(sizes)
    else:
        offsets = _sizes(offset, "global_offset", 0, ErrorCode.INVALID_GLOBAL_OFFSET)
        _same_dimensions(offsets, "global_offset", sizes)
        if any(a + b > size_max for a, b in zip(offsets, sizes, strict=True)):
            message = f"global_offset {offsets} plus global_size is over {size_max}"
            raise Error(ErrorCode.INVALID_GLOBAL_OFFSET, message)
    group = _group(kernel, local, sizes)
    local_bytes = kernel.signature.local_bytes
    arguments: list[Any] = []
    held: list[State] = [kernel]
    has_images = False
    for value in values:
        if isinstance(value, BufferState):
            held.append(value)
            arguments.append(value.span)
        elif type(value) is ImageState:
            has_images = True
            held.append(value)
            arguments.append(value.argument)
        else:
            local_bytes += value if type(value) is int else 0
            arguments.append(value)
    if has_images:
        _check_image_counts(kernel)
    if local_bytes > limits["LOCAL_MEM_SIZE"]:
        raise Error(
            ErrorCode.OUT_OF_RESOURCES,
            f"{kernel} needs {local_bytes} bytes of local memory, "
            f"and the device has {limits['LOCAL_MEM_SIZE']}",
        )
    launch = KernelLaunch(
        kernel.built, kernel.signature.name, tuple(arguments), sizes, group, offsets
    )
    if kernel.session.inspects:
        buffers = tuple(map(_inspected, values))
        launch.inspection = Inspection(kernel.session.check_mode is not None, buffers)
    return launch, held


def _inspected(value: Value) -> InspectedBuffer | None:
    if not isinstance(value, MemoryState):
        return None
    flags = value.flags
    return InspectedBuffer(
        value.id, MemFlags.WRITE_ONLY not in flags, MemFlags.READ_ONLY not in flags
    )


def launch_accesses(kernel: KernelState, values: list[Value]) -> Iterator[Access]:
    for value, parameter in zip(values, kernel.signature.parameters, strict=True):
        writes = parameter.writes and parameter.space != AddressSpace.CONSTANT
        if isinstance(value, MemoryState) and (parameter.reads or writes):
            yield value.access(None, reads=parameter.reads, writes=writes)


def _check_image_counts(kernel: KernelState) -> None:
    parameters = kernel.signature.parameters
    accesses = [parameter.access for parameter in parameters]
    for count, what, query in (
        (accesses.count(AccessQualifier.READ_ONLY), "images to read", "MAX_READ_IMAGE_ARGS"),
        (accesses.count(AccessQualifier.WRITE_ONLY), "images to write", "MAX_WRITE_IMAGE_ARGS"),
        (sum(parameter.sampler for parameter in parameters), "samplers", "MAX_SAMPLERS"),
    ):
        if count > (limit := kernel.session.limits[query]):
            message = f"{kernel} takes {count} {what}, and the device's {query} is {limit}"
            raise Error(ErrorCode.OUT_OF_RESOURCES, message)


def _group(
    kernel: KernelState, local: Sizes | None, sizes: tuple[int, ...]
) -> tuple[int, ...] | None:
    invalid = ErrorCode.INVALID_WORK_GROUP_SIZE
    group = None if local is None else _sizes(local, "local_size", 1, invalid)
    if group is not None:
        _same_dimensions(group, "local_size", sizes)
    required = kernel.signature.required_work_group_size
    if required:
        group = group or required[: len(sizes)]
        if (*group, 1, 1)[:3] != required:
            raise Error(invalid, f"local_size is {group}, and {kernel} requires {required}")
    if group is None:
        return None
    if math.prod(group) > kernel.max_work_group_size:
        raise Error(
            invalid,
            f"local_size {group} makes groups of {math.prod(group)} work-items, "
            f"over the limit of {kernel.max_work_group_size}",
        )
    most = kernel.session.limits["MAX_WORK_ITEM_SIZES"]
    for items, size, limit in zip(group, sizes, most, strict=False):
        if items > limit:
            message = f"local_size is {group}, over the device's limits of {most}"
            raise Error(ErrorCode.INVALID_WORK_ITEM_SIZE, message)
        if size % items:
            raise Error(invalid, f"local_size {group} does not divide global_size {sizes}")
    return group


def _sizes(value: Any, name: str, least: int, code: int) -> tuple[int, ...]:
    if type(value) is int and value >= least:
        return (value,)
    try:
        sizes = tuple(value)
    except TypeError:
        sizes = (value,)
    for size in sizes:
        if type(size) is not int or size < least:
            return tuple(checks.integer(size, name, least, code) for size in sizes)
    return sizes


def _same_dimensions(values: tuple[int, ...], name: str, sizes: tuple[int, ...]) -> None:
    if len(values) != len(sizes):
        message = f"{name} has {len(values)} dimensions, and global_size has {len(sizes)}"
        raise Error(ErrorCode.INVALID_WORK_DIMENSION, message)
