"""A backend trusts its arguments, so the server repeats the checks of a client's runtime."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from vc4rt.images import SamplerMode
from vc4rt.plugins.contracts import Argument, ImageSpan, KernelLaunch, Memory, Span
from vc4rt.plugins.observations import Box
from vc4rt.remote.frames import CHUNK_BYTES
from vc4rt.remote.values import CHUNK_ROWS, are_counts, require
from vc4rt.signature import AddressSpace, Parameter


def checked_box(fields: Any, memory: Memory) -> Box:
    require(are_counts(fields, 0), "a region is malformed")
    box = Box(*fields)
    require(box.size and box.end <= memory.size, "a region is empty or leaves its memory")
    require(
        box.size <= CHUNK_BYTES and box.rows * box.slices <= CHUNK_ROWS, "a region is too large"
    )
    return box


def check_launch(launch: KernelLaunch, limits: Mapping[str, Any]) -> None:
    signature = launch.program.kernels[launch.kernel]
    sizes, group, offsets = launch.global_size, launch.local_size, launch.global_offset
    require(
        are_counts(sizes, 1)
        and are_counts(offsets, 0)
        and len(sizes) == len(offsets) <= 3
        and max(map(int.__add__, sizes, offsets)) < 1 << limits["ADDRESS_BITS"],
        "a launch's size is out of range",
    )
    if group is not None:
        require(
            are_counts(group, 1)
            and len(group) == len(sizes)
            and not any(map(int.__mod__, sizes, group))
            and math.prod(group) <= signature.max_work_group_size
            and signature.required_work_group_size in (None, (*group, 1, 1)[:3]),
            "a launch's local size does not fit",
        )
    arguments, parameters = launch.arguments, signature.parameters
    require(
        len(arguments) == len(parameters) and all(map(_fits, arguments, parameters)),
        "a launch's arguments do not fit its kernel",
    )
    local_bytes = signature.local_bytes + sum([each for each in arguments if type(each) is int])
    require(local_bytes <= limits["LOCAL_MEM_SIZE"], "a launch needs too much local memory")


def _fits(argument: Argument, parameter: Parameter) -> bool:
    if parameter.image:
        return isinstance(argument, ImageSpan) and argument.layout.type == parameter.image
    if parameter.sampler:
        return isinstance(argument, SamplerMode)
    if parameter.space == AddressSpace.PRIVATE:
        return isinstance(argument, bytes) and len(argument) == parameter.size
    if parameter.space == AddressSpace.LOCAL:
        return type(argument) is int and argument > 0
    return argument is None or isinstance(argument, Span)
