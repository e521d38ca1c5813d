"""The calls for features that no vc4rt device offers, and what OpenCL has each answer."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

from vc4rt.errors import Error, ErrorCode

_NO_IMAGES = (ErrorCode.INVALID_OPERATION, "the device has no images")
_NO_SUCH_SAMPLER = (ErrorCode.INVALID_SAMPLER, "the device has no samplers")

REFUSALS: dict[str, tuple[ErrorCode, str]] = {
    "clCreateSubDevices": (ErrorCode.INVALID_VALUE, "the device offers no way to partition it"),
    "clCreateProgramWithBuiltInKernels": (
        ErrorCode.INVALID_VALUE,
        "the device has no built-in kernels",
    ),
    "clEnqueueNativeKernel": (ErrorCode.INVALID_OPERATION, "the device runs no native kernels"),
    "clCreateImage": _NO_IMAGES,
    "clCreateImage2D": _NO_IMAGES,
    "clCreateImage3D": _NO_IMAGES,
    "clGetImageInfo": (ErrorCode.INVALID_MEM_OBJECT, "the device has no images"),
    "clEnqueueReadImage": _NO_IMAGES,
    "clEnqueueWriteImage": _NO_IMAGES,
    "clEnqueueFillImage": _NO_IMAGES,
    "clEnqueueCopyImage": _NO_IMAGES,
    "clEnqueueCopyImageToBuffer": _NO_IMAGES,
    "clEnqueueCopyBufferToImage": _NO_IMAGES,
    "clEnqueueMapImage": _NO_IMAGES,
    "clCreateSampler": (ErrorCode.INVALID_OPERATION, "the device has no samplers"),
    "clRetainSampler": _NO_SUCH_SAMPLER,
    "clReleaseSampler": _NO_SUCH_SAMPLER,
    "clGetSamplerInfo": _NO_SUCH_SAMPLER,
}


def refusal(call: str) -> Callable[..., NoReturn]:
    """Make the method that stands for this call."""

    def refuse(self: object, *args: object, **options: object) -> NoReturn:
        raise Error(*REFUSALS[call])

    refuse.__doc__ = f"Always fails, since {REFUSALS[call][1]}."
    return refuse
