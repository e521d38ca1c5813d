"""The plugin."""

from __future__ import annotations

from contextlib import closing
from dataclasses import replace

from vc4rt.errors import Error
from vc4rt.images import ImageFormat, ImageType
from vc4rt.plugins.contracts import (
    BuildRequest,
    CodeLaunch,
    Finding,
    Job,
    KernelLaunch,
    ProgramInput,
)
from vc4rt.plugins.hookspecs import hookimpl
from vc4rt.profiles import DEFAULT, Profile
from vc4rt.remote import frames, values
from vc4rt.signature import BinaryType
from vc4rt.videocore import program as videocore
from vc4rt.videocore.description import Chip, describe
from vc4rt_remote import address as addresses
from vc4rt_remote.device import RemoteDevice
from vc4rt_remote.job import RemoteJob
from vc4rt_remote.link import Reply
from vc4rt_remote.memory import RemoteMemory, tag_of
from vc4rt_remote.program import RemoteProgram
from vc4rt_remote.sharing import SharedLink


class Remote:
    """The device of the server at ``address``, which is ``unix://PATH`` or ``ssh://[USER@]HOST``.

    The device is lost once the server has been silent for ``timeout`` seconds. The defaults are
    ``VC4RT_REMOTE`` and ``VC4RT_REMOTE_TIMEOUT``.
    """

    def __init__(self, address: str | None = None, *, timeout: float | None = None) -> None:
        self._shared = SharedLink.to(addresses.parse(address, timeout))

    @hookimpl
    def vc4rt_describe_device(self, profile: Profile) -> dict[str, object]:
        link = self._shared.connected()
        chip, answers = link.result(link.request("describe", profile.name))
        if chip:  # what it can build depends on this machine's compiler
            return describe(replace(Chip(*chip), shares_memory=False), profile)
        return {**answers, "HOST_UNIFIED_MEMORY": False}

    @hookimpl
    def vc4rt_open_device(self, profile: Profile) -> RemoteDevice:
        return RemoteDevice(self._shared.connected(), profile)

    @hookimpl
    def vc4rt_check_device(self, device: RemoteDevice) -> None:
        device.check_link()

    @hookimpl
    def vc4rt_image_formats(self, device: RemoteDevice, type: ImageType) -> set[ImageFormat] | None:
        return device.image_formats.get(type)

    @hookimpl
    def vc4rt_allocate(self, device: RemoteDevice, size: int) -> RemoteMemory:
        return RemoteMemory(device, size)

    @hookimpl
    def vc4rt_identify(self, device: RemoteDevice, program: ProgramInput) -> BinaryType | None:
        if device.is_videocore:
            return videocore.identify(program)
        reply = device.link.request("identify", device.tag, program.form, payload=program.data)
        return None if (found := device.result(reply)) is None else BinaryType(found)

    @hookimpl
    def vc4rt_build(self, device: RemoteDevice, request: BuildRequest) -> RemoteProgram:
        return RemoteProgram(device, request)

    @hookimpl
    def vc4rt_launch(self, device: RemoteDevice, launch: KernelLaunch) -> Job:
        assert isinstance(launch.program, RemoteProgram)
        return launch.program.job(launch)

    @hookimpl
    def vc4rt_launch_code(self, device: RemoteDevice, launch: CodeLaunch) -> Job | None:
        def begin(seconds: float) -> Reply:
            spans = [values.pack_argument(span, tag_of) for span in launch.spans]
            arguments = seconds, device.tag, launch.uniforms, spans
            return device.link.request("launch_code", *arguments, payload=launch.code)

        code = launch.code  # the counters outlive the launch, and must not keep its buffers
        find_code = values.code_finder(lambda: (code,))
        return RemoteJob(device.link, begin, find_code, False) if device.runs_code else None

    # The server sends these unasked, so that no query makes the event loop wait for the link.

    @hookimpl
    def vc4rt_temperature(self) -> float | None:
        return self._readings()[0]

    @hookimpl
    def vc4rt_query(self, name: str) -> object | None:
        return self._readings()[1].get(name)

    def _readings(self) -> tuple[float | None, dict[str, object]]:
        link = self._shared.link
        return link.readings if link and not link.lost else (None, {})

    @hookimpl
    def vc4rt_diagnose(self) -> list[Finding]:
        findings = []
        try:
            link = self._shared.connected()
            theirs, ours = link.transport.release, frames.RELEASE
            trip = f"a round trip takes {link.round_trip * 1e3:.2g} ms"
            findings.append(Finding("ok", f"{link.address.url} has vc4rt {theirs}, and {trip}"))
            if theirs != ours:
                message = f"this machine has vc4rt {ours}"
                findings.append(Finding("warning", message, frames.SAME_RELEASE))
            if there := [Finding(*each) for each in link.result(link.request("diagnose"))]:
                return findings + there
            name = self.vc4rt_describe_device(DEFAULT)["NAME"]
            with closing(self.vc4rt_open_device(DEFAULT)):
                return [*findings, Finding("ok", f"{name} opens")]
        except Error as error:
            return [*findings, Finding("problem", error.message)]
