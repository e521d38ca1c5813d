"""The plugin."""

from __future__ import annotations

import os
from functools import cached_property
from typing import Any

from vc4rt import profiles
from vc4rt.errors import Error, ErrorCode
from vc4rt.images import ImageFormat, ImageType
from vc4rt.plugins.contracts import BuildRequest, Finding, KernelLaunch, ProgramInput
from vc4rt.plugins.hookspecs import hookimpl
from vc4rt.signature import BinaryType
from vc4rt_host_opencl import description, driver, images
from vc4rt_host_opencl.device import HostDevice
from vc4rt_host_opencl.job import HostJob
from vc4rt_host_opencl.memory import HostMemory
from vc4rt_host_opencl.program import HostProgram, build, open_input


class HostOpenCL:
    """``device``, or else ``VC4RT_HOST_DEVICE``, is any part of a platform's or a device's name.

    With neither, it is the first GPU, or else the first device.
    """

    def __init__(self, device: str | None = None) -> None:
        self._wanted = device or os.environ.get("VC4RT_HOST_DEVICE", "")

    @cached_property
    def _device(self) -> Any:
        return driver.choose(self._wanted)

    @hookimpl
    def vc4rt_describe_device(self, profile: profiles.Profile) -> dict[str, object]:
        if profile != profiles.DEFAULT:
            message = (
                f"host_opencl has its device's own limits, so it has no profile {profile.name}"
            )
            raise Error(ErrorCode.INVALID_VALUE, message)
        return description.describe(self._device)

    @hookimpl
    def vc4rt_query(self, name: str) -> object | None:
        return description.vendor_query(self._device, name)

    @hookimpl
    def vc4rt_open_device(self) -> HostDevice:
        return HostDevice(self._device)

    @hookimpl
    def vc4rt_check_device(self, device: HostDevice) -> None:
        device.check()

    @hookimpl
    def vc4rt_allocate(self, device: HostDevice, size: int) -> HostMemory:
        return HostMemory(device, size)

    @hookimpl
    def vc4rt_image_formats(self, device: HostDevice, type: ImageType) -> list[ImageFormat]:
        return images.formats(device.context, type)

    @hookimpl
    def vc4rt_identify(self, device: HostDevice, program: ProgramInput) -> BinaryType:
        return open_input(device, program)[0].binary_type

    @hookimpl
    def vc4rt_build(self, device: HostDevice, request: BuildRequest) -> HostProgram:
        return device.call(lambda: build(device, request))

    @hookimpl
    def vc4rt_launch(self, device: HostDevice, launch: KernelLaunch) -> HostJob:
        assert isinstance(launch.program, HostProgram)
        return HostJob(device, launch.program.handles[launch.kernel], launch)

    @hookimpl
    def vc4rt_diagnose(self) -> list[Finding]:
        try:
            chosen = self._device
        except Error as error:
            return [Finding("problem", error.message)]
        return [
            Finding("ok", driver.label(device) + (" (chosen)" if device == chosen else ""))
            for device in driver.all_devices()
        ]
