"""A bad address, told in the terms of the kernel's source."""

from __future__ import annotations

from vc4rt.errors import Error
from vc4rt.plugins.contracts import KernelLaunch, Span
from vc4rt.qpu import claims
from vc4rt.qpu.executable import Code
from vc4rt.qpu.source_map import SourceMap
from vc4rt.signature import AddressSpace
from vc4rt.videocore.kernels import NULL_REGION, region_of
from vc4rt.videocore.machine import Region


class AddressError(Error):
    """What a machine that checks addresses raises."""

    address: int
    instruction: int
    link: int  # what the QPU's link register held


def explain(error: AddressError, launch: KernelLaunch, code: Code | None, code_address: int) -> str:
    """Add the source line and the nearest argument, as far as they are known."""
    message, claim = error.message, claims.NO_CLAIM
    if code:
        link_offset = error.link - code_address
        message = _place(code, error.instruction, claims.call_index(link_offset)) + message
        claim = claims.claim_at(code.claims, error.instruction, link_offset)
    parameters = launch.program.kernels[launch.kernel].parameters
    arguments = launch.arguments[: len(parameters)]  # the fields of images follow
    pointers = [
        (
            each.name or str(index),
            region_of(value, True) if isinstance(value, Span) else NULL_REGION,
        )
        for index, (each, value) in enumerate(zip(parameters, arguments, strict=True))
        if each.space in (AddressSpace.GLOBAL, AddressSpace.CONSTANT)
    ]
    meant = [each for index, each in enumerate(pointers) if claim.allows(index, len(pointers))]
    if not meant:
        return message
    name, (start, size, _) = min(meant, key=lambda each: _distance(error.address, each[1]))
    if not size:
        return f"{message}; the nearest argument, {name}, is null"
    byte = error.address - start
    message += f"; that is byte {byte:,} of the nearest argument, {name}, which has {size:,}"
    if not 0 <= byte < size:
        for other, region in pointers:
            if 0 <= error.address - region.address < region.size:
                return f"{message}. It lies in {other}, which this access is not meant for"
    return message


def _place(code: Code, instruction: int, call: int) -> str:
    """Name the line and each call that led to it, with the file if it is not the kernel's."""
    location = SourceMap.of(code).origin(instruction, call).location
    places = [place for place in location.chain() if place.line] if location else []
    names = [
        f"line {place.line}" if place.file == places[-1].file else f"{place.file}:{place.line}"
        for place in places
    ]
    return f"{', called from '.join(names)}: " if names else ""


def _distance(address: int, region: Region) -> int:
    return max(region.address - address, address - region.address - region.size, 0)
