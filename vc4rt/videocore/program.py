"""Built programs: checked against the profile, and loaded into device memory."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from vc4rt import compiler
from vc4rt.errors import BuildError, ErrorCode
from vc4rt.plugins.contracts import BuildRequest, Job, KernelLaunch, Memory, ProgramInput
from vc4rt.profiles import Profile
from vc4rt.qpu import binary, vc4c
from vc4rt.qpu.executable import Executable, Version
from vc4rt.qpu.images import lowered_parameters
from vc4rt.qpu.launch import align_up
from vc4rt.signature import BinaryType, Signature
from vc4rt.videocore.allocator import align
from vc4rt.videocore.device import VideoCoreDevice, address_of
from vc4rt.videocore.images import lowered
from vc4rt.videocore.jobs import KernelJob
from vc4rt.videocore.kernels import LoadedKernel, NativeKernel, Vc4cKernel
from vc4rt.videocore.versions import Versions

Contents = Executable | vc4c.Module | binary.Bitcode


def read(data: bytes) -> Contents | None:
    """Read a binary that needs no compiler to understand. Return None for any other kind."""
    if binary.is_binary(data):
        return binary.load(data)
    return vc4c.load(data) if vc4c.is_binary(data) else None


def binary_type(contents: Contents) -> BinaryType:
    return contents.binary_type if isinstance(contents, binary.Bitcode) else BinaryType.EXECUTABLE


def identify(program: ProgramInput) -> BinaryType:
    contents = read(program.data) if program.form == "binary" else None
    return compiler.identify(program) if contents is None else binary_type(contents)


def build(request: BuildRequest, profile: Profile) -> tuple[bytes, Contents, str]:
    """Return a binary, what it holds and the log. A ready executable needs no compiler."""
    if request.step == "build" and request.inputs[0].form == "binary":
        data = request.inputs[0].data
        contents = read(data)
        if contents is not None and not isinstance(contents, binary.Bitcode):
            return data, contents, ""
    output = compiler.build(request, profile)
    return output.binary, binary.load(output.binary), output.log


class Program:
    def __init__(self, device: VideoCoreDevice, data: bytes, contents: Contents, log: str) -> None:
        self.binary = data
        self.binary_type = binary_type(contents)
        self.log = log
        self.unoptimised = contents.unoptimised if isinstance(contents, Executable) else b""
        self.kernels: dict[str, Signature] = {}
        self.loaded: dict[str, LoadedKernel] = {}
        self._with_images: set[str] = set()  # or with samplers
        self._device = device
        self._memory: Memory | None = None
        self._versions: Versions | None = None
        self._pinned: Version | None = None
        if isinstance(contents, Executable):
            self._versions = Versions(contents, device.mode, device.specialiser)
            self._load_native(contents)
        elif isinstance(contents, vc4c.Module):
            self._load_vc4c(contents)

    def job(self, launch: KernelLaunch) -> Job:
        if self._versions is None:
            return self._start(launch, self._pinned)
        return self._versions.job(launch, partial(self._start, launch))

    def pinned(self, version: Version | None) -> Program:
        """Return the same loaded program, for launches whose version was chosen elsewhere."""
        twin = copy(self)
        twin._versions, twin._pinned, twin._memory = None, version, None
        return twin

    def free(self) -> None:
        if self._memory is not None:
            self._memory.free()
            self._memory = None

    def _start(self, launch: KernelLaunch, version: Version | None) -> Job:
        loaded = self.loaded[launch.kernel]
        if launch.kernel in self._with_images:
            launch = replace(launch, arguments=lowered(launch.arguments))
        if isinstance(loaded, NativeKernel):
            return KernelJob(self._device, launch, loaded.call(launch, version))
        return KernelJob(self._device, launch, loaded.call(launch))

    def _load_native(self, executable: Executable) -> None:
        for kernel in executable.kernels:
            self._admit(kernel.signature, kernel.uses_printf)
        codes = [c for k in executable.kernels for c in (k.code, k.aliased_code) if c]
        room = len(executable.data) + executable.data_alignment - 1
        memory, addresses = self._place((c.instructions for c in codes), room)
        data_address = align_up(address_of(memory), executable.data_alignment)
        data = _relocated(executable, data_address)
        memory.write(data_address - address_of(memory), np.frombuffer(data, np.uint8))
        for kernel in executable.kernels:
            name = kernel.signature.name
            parameters = lowered_parameters(kernel.signature.parameters)
            admitted = replace(kernel, signature=replace(self.kernels[name], parameters=parameters))
            if _takes_images(kernel.signature):
                self._with_images.add(name)
            self.loaded[name] = NativeKernel(admitted, addresses, data, data_address)

    def _load_vc4c(self, module: vc4c.Module) -> None:
        for kernel in module.kernels:
            self._admit(kernel.signature, prints=False)
        _, addresses = self._place((kernel.instructions for kernel in module.kernels), 0)
        for kernel in module.kernels:
            address = addresses[kernel.instructions]
            self.loaded[kernel.signature.name] = Vc4cKernel(module, kernel, address)

    def _admit(self, signature: Signature, prints: bool) -> None:
        """Hold a kernel to the profile, whichever profile it was compiled under."""
        profile = self._device.profile
        if need := _unmet_need(signature, prints, profile):
            message = f"kernel {signature.name} needs {need}, which profile {profile.name} lacks"
            raise BuildError(ErrorCode.BUILD_PROGRAM_FAILURE, message, f"{self.log}{message}\n")
        limit = min(signature.max_work_group_size, profile.max_work_group_size)
        self.kernels[signature.name] = replace(signature, max_work_group_size=limit)

    def _place(self, codes: Iterable[bytes], data_bytes: int) -> tuple[Memory, dict[bytes, int]]:
        """Load the code behind room for the data, and return the address of each piece."""
        end = align(max(data_bytes, 1))
        offsets = {}
        for code in dict.fromkeys(codes):
            offsets[code] = end
            end += align(len(code))
        memory = self._memory = self._device.machine.allocate(end)
        for code, offset in offsets.items():
            memory.write(offset, np.frombuffer(code, np.uint8))
        return memory, {code: address_of(memory) + offset for code, offset in offsets.items()}


def _unmet_need(signature: Signature, prints: bool, profile: Profile) -> str | None:
    group = math.prod(signature.required_work_group_size or ())
    if group > profile.max_work_group_size:
        return f"work-groups of {group}"
    if prints and not profile.printf:
        return "printf"
    if not profile.images and _takes_images(signature):
        return "images and samplers"
    types = (parameter.base_type for parameter in signature.parameters)
    if not profile.int64 and any(re.fullmatch(r"u?long\d*\**", name) for name in types):
        return "64-bit integers"
    return None


def _takes_images(signature: Signature) -> bool:
    return any(each.image or each.sampler for each in signature.parameters)


def _relocated(executable: Executable, address: int) -> bytes:
    data = bytearray(executable.data)
    for offset in executable.relocations:
        pointer = int.from_bytes(data[offset : offset + 4], "little") + address
        data[offset : offset + 4] = (pointer & 0xFFFFFFFF).to_bytes(4, "little")
    return bytes(data)
