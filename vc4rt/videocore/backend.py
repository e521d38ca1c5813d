"""The hooks of a VideoCore IV backend, written once over a `Machine`."""

from __future__ import annotations

from abc import ABC, abstractmethod

from vc4rt.plugins.contracts import (
    BuildRequest,
    CodeLaunch,
    Job,
    KernelLaunch,
    Memory,
    ProgramInput,
)
from vc4rt.plugins.hookspecs import hookimpl
from vc4rt.profiles import Profile
from vc4rt.signature import BinaryType
from vc4rt.videocore.description import Chip, describe
from vc4rt.videocore.device import VideoCoreDevice
from vc4rt.videocore.jobs import CodeJob
from vc4rt.videocore.machine import Machine
from vc4rt.videocore.program import Program, build, identify
from vc4rt.videocore.specialiser import Mode


class VideoCoreBackend(ABC):
    @abstractmethod
    def chip(self) -> Chip:
        """Describe the chip without claiming it, or raise `vc4rt.Error` if there is none."""

    @abstractmethod
    def open_machine(self) -> Machine:
        """Return a machine for one context."""

    @hookimpl
    def vc4rt_describe_device(self, profile: Profile) -> dict[str, object]:
        return describe(self.chip(), profile)

    @hookimpl
    def vc4rt_open_device(self, profile: Profile) -> VideoCoreDevice:
        mode = Mode.chosen()  # first, since it can fail
        return VideoCoreDevice(self.open_machine(), profile, mode)

    @hookimpl
    def vc4rt_allocate(self, device: VideoCoreDevice, size: int) -> Memory:
        return device.machine.allocate(size)

    @hookimpl
    def vc4rt_identify(self, device: VideoCoreDevice, program: ProgramInput) -> BinaryType:
        return identify(program)

    @hookimpl
    def vc4rt_build(self, device: VideoCoreDevice, request: BuildRequest) -> Program:
        return Program(device, *build(request, device.profile))

    @hookimpl
    def vc4rt_launch(self, device: VideoCoreDevice, launch: KernelLaunch) -> Job:
        assert isinstance(launch.program, Program)
        return launch.program.job(launch)

    @hookimpl
    def vc4rt_launch_code(self, device: VideoCoreDevice, launch: CodeLaunch) -> Job:
        return CodeJob(device, launch)
