"""The calls for features that no vc4rt device offers, and what OpenCL has each answer."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

from vc4rt.errors import Error, ErrorCode

REFUSALS: dict[str, tuple[ErrorCode, str]] = {
    "clCreateSubDevices": (ErrorCode.INVALID_VALUE, "the device offers no way to partition it"),
    "clCreateProgramWithBuiltInKernels": (
        ErrorCode.INVALID_VALUE,
        "the device has no built-in kernels",
    ),
    "clEnqueueNativeKernel": (ErrorCode.INVALID_OPERATION, "the device runs no native kernels"),
}


def refusal(call: str) -> Callable[..., NoReturn]:
    """Make the method that stands for this call."""

    def refuse(self: object, *args: object, **options: object) -> NoReturn:
        raise Error(*REFUSALS[call])

    refuse.__doc__ = f"Always fails, since {REFUSALS[call][1]}."
    return refuse
