"""A stray address, told in the terms of the kernel's source."""

from __future__ import annotations

from collections.abc import Sequence

from vc4rt.errors import Error
from vc4rt.plugins.contracts import KernelLaunch, Span
from vc4rt.signature import AddressSpace
from vc4rt.videocore.kernels import region_of
from vc4rt.videocore.machine import Region

_NULL = Region(0, 0, True)


class AddressError(Error):
    """What a machine that checks addresses raises."""

    address: int
    instruction: int


def explain(error: AddressError, launch: KernelLaunch, lines: Sequence[int]) -> str:
    """Add the source line and the nearest argument, as far as they are known."""
    line = lines[error.instruction] if error.instruction < len(lines) else 0
    message = f"line {line}: {error.message}" if line else error.message
    parameters = launch.program.kernels[launch.kernel].parameters
    pointers = {
        parameter.name or str(index): region_of(value, True) if isinstance(value, Span) else _NULL
        for index, (parameter, value) in enumerate(zip(parameters, launch.arguments, strict=True))
        if parameter.space in (AddressSpace.GLOBAL, AddressSpace.CONSTANT)
    }
    if not pointers:
        return message
    name = min(pointers, key=lambda name: _distance(error.address, pointers[name]))
    start, size, _ = pointers[name]
    if not size:
        return f"{message}; the nearest argument, {name}, is null"
    byte = error.address - start
    return f"{message}; that is byte {byte:,} of the nearest argument, {name}, which has {size:,}"


def _distance(address: int, region: Region) -> int:
    return max(region.address - address, address - region.address - region.size, 0)
