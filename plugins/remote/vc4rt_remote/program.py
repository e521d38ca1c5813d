"""Programs on the server. For a VideoCore IV they are compiled and specialised here."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from vc4rt.errors import CommandCancelledError, ErrorCode
from vc4rt.plugins.contracts import BuildRequest, Job, KernelLaunch, ProgramInput
from vc4rt.qpu import binary, vc4c
from vc4rt.qpu.executable import Code, Executable, Version
from vc4rt.qpu.shape import LaunchShape
from vc4rt.remote import values
from vc4rt.signature import BinaryType, Signature
from vc4rt.videocore import program as videocore
from vc4rt.videocore.versions import Versions
from vc4rt_remote.device import RemoteDevice
from vc4rt_remote.job import RemoteJob
from vc4rt_remote.link import Reply
from vc4rt_remote.memory import tag_of

_MOST_VERSIONS = 64  # of one program, on the server


class RemoteProgram:
    def __init__(self, device: RemoteDevice, request: BuildRequest) -> None:
        self.kernels: dict[str, Signature] = {}
        self._device, self._link = device, device.link
        self._tag = 0
        self._contents: videocore.Contents | None = None
        self._versions: Versions | None = None
        self._sent: OrderedDict[tuple[str, LaunchShape], int] = OrderedDict()  # oldest use first
        if not device.is_videocore:
            self.binary, self.binary_type, self.log = self._build_there(request)
            return
        self.binary, contents, self.log = videocore.build(request, device.profile)
        self._contents, self.binary_type = contents, videocore.binary_type(contents)
        if isinstance(contents, binary.Bitcode):
            return
        code = self.binary
        if isinstance(contents, Executable):
            self._versions = Versions(contents, device.mode, device.specialiser)
            code = binary.dump(replace(contents, text=b"", versions=()))
        inputs = (ProgramInput("binary", code),)
        self._build_there(BuildRequest("build", inputs, cancelled=request.cancelled))

    def job(self, launch: KernelLaunch) -> Job:
        if self._versions is None:
            return self._start(launch, None)
        return self._versions.job(launch, partial(self._start, launch))

    def free(self) -> None:
        for tag in filter(None, (self._tag, *self._sent.values())):
            self._link.tell("free", tag)
        self._tag = 0
        self._sent.clear()

    def _build_there(self, request: BuildRequest) -> tuple[bytes, BinaryType, str]:
        def check() -> None:
            if request.cancelled.is_set():
                raise CommandCancelledError(ErrorCode.INVALID_OPERATION, "the build was cancelled")

        packed, payload = values.pack_build(request)
        reply = self._link.request("build", self._device.tag, packed, payload=payload)
        self._tag = reply.tag
        try:
            binary_type, log, kernels = self._link.result(reply, check)
        except BaseException:
            self.free()
            raise
        self.kernels = {each["name"]: values.unpack_signature(each) for each in kernels}
        return bytes(reply.payload), BinaryType(binary_type), log

    def _start(self, launch: KernelLaunch, version: Version | None) -> Job:
        def begin(seconds: float) -> Reply:
            return self._link.request(
                "launch",
                seconds,
                self._tag,
                self._send(version) if version else 0,
                launch.kernel,
                [values.pack_argument(each, tag_of) for each in launch.arguments],
                launch.global_size,
                launch.local_size,
                launch.global_offset,
            )

        find_code = values.code_finder(partial(_codes, self._contents, launch.kernel, version))
        light = version is None or (launch.kernel, version.shape) in self._sent
        return RemoteJob(self._link, begin, find_code, light)

    def _send(self, version: Version) -> int:
        """Return the version's tag, having sent it if the server lacks it."""
        key = version.kernel.signature.name, version.shape
        if key not in self._sent:
            if len(self._sent) == _MOST_VERSIONS:
                self._link.tell("free", self._sent.popitem(last=False)[1])
            tag, data = self._link.new_tag(), binary.dump_version(version)
            self._link.tell("specialise", tag, self._device.tag, payload=data)
            self._sent[key] = tag
        self._sent.move_to_end(key)
        return self._sent[key]


def _codes(
    contents: videocore.Contents | None, name: str, version: Version | None
) -> Iterator[Code | bytes]:
    """Yield each piece of code that a launch may have run."""
    if isinstance(contents, vc4c.Module):
        yield from (kernel.instructions for kernel in contents.kernels)
    elif isinstance(contents, Executable):
        for kernel in (version.kernel,) if version else contents.kernels:
            if kernel.signature.name == name:
                yield from filter(None, (kernel.code, kernel.aliased_code))
