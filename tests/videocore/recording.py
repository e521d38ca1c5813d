"""A machine that runs nothing and records what it was asked to run."""

import numpy as np

from vc4rt import profiles
from vc4rt.plugins.contracts import BuildRequest, Counters, KernelLaunch, ProgramInput, Span
from vc4rt.qpu import binary
from vc4rt.qpu.executable import Code, Executable, Kernel, Uniform
from vc4rt.signature import AddressSpace, Parameter, Signature
from vc4rt.videocore.allocator import Allocator
from vc4rt.videocore.backend import VideoCoreBackend
from vc4rt.videocore.description import Chip

BASE, SIZE = 0xC000_0000, 4 << 20


class RecordedMemory:
    def __init__(self, machine, size):
        self.machine, self.size = machine, size
        self.address = machine.allocator.allocate(size)
        self.bytes = machine.ram[self.address - BASE :][:size]
        self.bytes[:] = 0

    def read(self, offset, into):
        into[:] = self.bytes[offset : offset + len(into)]

    def write(self, offset, data):
        self.bytes[offset : offset + len(data)] = data

    def free(self):
        self.machine.allocator.free(self.address)


class RecordingMachine:
    quick = True
    counters = Counters(instructions=10)

    def __init__(self, preemptible):
        self.preemptible = preemptible
        self.allocator = Allocator(BASE, SIZE)
        self.ram = np.zeros(SIZE, np.uint8)
        self.dispatches, self.streams = [], []
        self.fault = None

    def allocate(self, size):
        return RecordedMemory(self, size)

    def words(self, address, count):
        return self.ram[address - BASE :][: 4 * count].view("<u4").tolist()

    def start(self, dispatch):
        self.dispatches.append(dispatch)
        self.streams.append([self.words(at, 32) for at in dispatch.uniforms_addresses])
        return self

    def advance(self, seconds):
        if self.fault:
            raise self.fault
        return True

    def close(self):
        pass


class Rig(VideoCoreBackend):
    def __init__(self, preemptible=True, profile=profiles.DEFAULT):
        self.machine = RecordingMachine(preemptible)
        self.device = self.vc4rt_open_device(profile)

    def chip(self):
        return Chip("recorder", SIZE)

    def open_machine(self):
        return self.machine

    def span(self, size):
        return Span(self.vc4rt_allocate(self.device, size), 0, size)

    def load(self, program):
        data = program if isinstance(program, bytes) else binary.dump(program)
        return self.vc4rt_build(self.device, BuildRequest("build", (ProgramInput("binary", data),)))

    def job(self, program, arguments=(), size=(16,), local=None):
        (name,) = program.kernels
        launch = KernelLaunch(program, name, arguments, size, local, (0,) * len(size))
        return self.vc4rt_launch(self.device, launch)

    def run(self, *launch, **sizes):
        job = self.job(*launch, **sizes)
        try:
            while not job.advance(0.01):
                pass
        finally:
            job.close()
        return job


def pointer(space=AddressSpace.GLOBAL, writes=True, base="int*"):
    return Parameter("p", base, base, space, 4, writes=writes)


def value(size):
    return Parameter("v", "t", "t", AddressSpace.PRIVATE, size)


def executable(*parameters, extra=(), required=None, frame=0, data=b"", relocations=(), **fields):
    """One kernel, "k", whose uniforms are its arguments' words and then ``extra``."""
    words = sum(-(-parameter.size // 4) for parameter in parameters)
    uniforms = (*((Uniform.ARGUMENT, i) for i in range(words)), *extra)
    signature = Signature("k", parameters, 256, required)
    kernel = Kernel(signature, Code(b"plain..." * 4, uniforms, frame), **fields)
    return Executable((kernel,), data, relocations)
