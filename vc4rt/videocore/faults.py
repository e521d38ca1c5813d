"""A stray address, told in the terms of the kernel's source."""

from __future__ import annotations

from vc4rt.errors import Error
from vc4rt.plugins.contracts import KernelLaunch, Span
from vc4rt.qpu.executable import Code
from vc4rt.qpu.isa import DELAY_SLOTS, INSTRUCTION_BYTES
from vc4rt.qpu.source_map import SourceMap
from vc4rt.signature import AddressSpace
from vc4rt.videocore.kernels import region_of
from vc4rt.videocore.machine import Region

_NULL = Region(0, 0, True)


class AddressError(Error):
    """What a machine that checks addresses raises."""

    address: int
    instruction: int
    link: int  # what the QPU's link register held


def explain(error: AddressError, launch: KernelLaunch, code: Code | None, code_address: int) -> str:
    """Add the source line and the nearest argument, as far as they are known."""
    message = _place(error, code, code_address) + error.message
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


def _place(error: AddressError, code: Code | None, code_address: int) -> str:
    """Name the line and each call that led to it, with the file if it is not the kernel's."""
    if code is None:
        return ""
    call = (error.link - code_address) // INSTRUCTION_BYTES - 1 - DELAY_SLOTS
    location = SourceMap.of(code).origin(error.instruction, call).location
    places = [place for place in location.chain() if place.line] if location else []
    names = [
        f"line {place.line}" if place.file == places[-1].file else f"{place.file}:{place.line}"
        for place in places
    ]
    return f"{', called from '.join(names)}: " if names else ""


def _distance(address: int, region: Region) -> int:
    return max(region.address - address, address - region.address - region.size, 0)
