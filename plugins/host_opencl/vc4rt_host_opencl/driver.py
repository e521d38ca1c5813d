"""Finds the OpenCL device, and turns PyOpenCL's errors into ours."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from vc4rt.errors import Error, ErrorCode

try:
    import pyopencl
except ImportError as missing:
    raise Error(
        ErrorCode.DEVICE_NOT_AVAILABLE,
        f"PyOpenCL cannot be imported ({missing}): pip install 'vc4rt[host-opencl]'",
    ) from missing

# Untyped, because its annotations differ from one supported version to the next.
cl: Any = pyopencl

_OUR_PLATFORM = "vc4rt"


@contextmanager
def translated(doing: str) -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        raise Error(error.code, f"{doing}: {error}") from error


def label(device: Any) -> str:
    return f"{device.platform.name}: {device.name.strip()}"


def is_pocl(device: Any) -> bool:
    return bool(device.platform.name == "Portable Computing Language")


def all_devices() -> list[Any]:
    """List the devices, GPUs first. Our own ICD is left out, since it would call back into us."""
    devices = []
    with suppress(cl.Error):  # having no platform is an error
        for platform in cl.get_platforms():
            with suppress(cl.Error):  # and so is having no device
                if platform.name != _OUR_PLATFORM:
                    devices += platform.get_devices()
    return sorted(devices, key=lambda device: not device.type & cl.device_type.GPU)


def choose(wanted: str) -> Any:
    devices = all_devices()
    for device in devices:
        if wanted.casefold() in label(device).casefold():
            return device
    if devices:
        known = "; ".join(map(label, devices))
        message = f"no OpenCL device's name contains {wanted!r}; there are {known}"
    else:
        message = "no OpenCL driver is installed: install your GPU's, or pocl-opencl-icd"
    raise Error(ErrorCode.DEVICE_NOT_FOUND, message)
