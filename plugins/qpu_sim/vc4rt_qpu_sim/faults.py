"""The errors that end a launch, worded alike for both engines."""

from __future__ import annotations

from collections.abc import Mapping

from vc4rt.errors import Error, ErrorCode
from vc4rt.videocore.faults import AddressError


def fault(qpu: int, index: int, cause: str) -> Error:
    """Return the error of a QPU that cannot run the instruction at ``index``."""
    return Error(ErrorCode.OUT_OF_RESOURCES, f"{cause}, on QPU {qpu} at instruction {index}")


def bad_address(qpu: int, index: int, access: str, address: int, link: int) -> Error:
    """``access`` is "TMU load", "DMA load", "DMA store" or "uniform read"."""
    allowed = "writable buffers" if access == "DMA store" else "buffers"
    cause = f"{access} at address {address:#010x} is outside the launch's {allowed}"
    return _at_address(qpu, index, cause, address, link)


def misaligned(qpu: int, index: int, access: str, address: int, link: int) -> Error:
    """``access`` is "TMU load" or "DMA"."""
    cause = f"{access} at address {address:#010x} is not aligned to its items"
    return _at_address(qpu, index, cause, address, link)


def _at_address(qpu: int, index: int, cause: str, address: int, link: int) -> Error:
    error = AddressError(*fault(qpu, index, cause).args)
    error.address, error.instruction, error.link = address, index, link
    return error


def bad_jump(qpu: int, index: int, address: int) -> Error:
    return fault(qpu, index, f"execution leaves the code for address {address:#010x}")


def illegal(qpu: int, index: int, what: str) -> Error:
    """For what is reserved, meant for graphics, or of unknown effect on the real chip."""
    return fault(qpu, index, f"illegal instruction: {what}")


def deadlock(waits: Mapping[int, tuple[int, str]]) -> Error:
    """``waits`` gives each stuck QPU's instruction index and what it waits for."""
    stuck = "; ".join(
        f"QPU {qpu} waits for {what} at instruction {index}"
        for qpu, (index, what) in sorted(waits.items())
    )
    return Error(ErrorCode.OUT_OF_RESOURCES, f"deadlock: {stuck}")
