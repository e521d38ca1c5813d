"""A backend in plain Python, whose kernels are functions. A program's source lists their names."""

import inspect
import threading
from dataclasses import dataclass, field

import numpy as np

import vc4rt
from vc4rt import ErrorCode, hookimpl
from vc4rt.images import ImageType
from vc4rt.plugins.contracts import Counters, Span
from vc4rt.signature import AccessQualifier, AddressSpace, BinaryType, Parameter, Signature

KERNELS = {}
WITH_IMAGES = {
    "IMAGE_SUPPORT": True,
    "IMAGE2D_MAX_WIDTH": 4096,
    "IMAGE2D_MAX_HEIGHT": 2048,
    "IMAGE3D_MAX_WIDTH": 64,
    "IMAGE3D_MAX_HEIGHT": 32,
    "IMAGE3D_MAX_DEPTH": 16,
    "IMAGE_MAX_ARRAY_SIZE": 8,
    "IMAGE_MAX_BUFFER_SIZE": 128,
    "MAX_READ_IMAGE_ARGS": 1,
    "MAX_WRITE_IMAGE_ARGS": 1,
    "MAX_SAMPLERS": 1,
}
_SPACES = {"global": AddressSpace.GLOBAL, "constant": AddressSpace.CONSTANT}
_SPACES["local"] = AddressSpace.LOCAL


def kernel(*declarations, **details):
    """Declare a function as a kernel. A generator runs to its next yield in each slice."""

    def declare(function):
        parameters = tuple(_parameter(*declaration.split()) for declaration in declarations)
        signature = Signature(function.__name__, parameters, 256, **details)
        KERNELS[function.__name__] = signature, function
        return function

    return declare


def _parameter(*words):
    *prefix, type_name, name = words
    if type_name == "sampler_t":
        return Parameter(name, type_name, type_name, AddressSpace.PRIVATE, 4, sampler=True)
    if type_name.startswith("image"):
        image, access = ImageType[type_name[:-2].upper()], AccessQualifier[prefix[0].upper()]
        uses = {"reads": prefix == ["read_only"], "writes": prefix == ["write_only"]}
        declared = (name, type_name, type_name, AddressSpace.GLOBAL, 4)
        return Parameter(*declared, **uses, image=image, access=access)
    space = next((_SPACES[word] for word in prefix if word in _SPACES), AddressSpace.PRIVATE)
    size = 4 if space else 32 if type_name == "body" else vc4rt.dtype(type_name).itemsize
    qualifiers = tuple(word for word in prefix if word not in _SPACES)
    writes = "const" not in qualifiers
    return Parameter(name.strip("_"), type_name, type_name, space, size, qualifiers, writes=writes)


@kernel("float a", "global const restrict float* x", "global float* y")
def saxpy(launch, a, x, y):
    y.view("f4")[:] += np.frombuffer(a, "f4") * x.view("f4")


@kernel("global int* log", "int value")
def append(launch, log, value):
    """The first word counts the values that follow it."""
    words = log.view("i4")
    words[0] += 1
    words[words[0]] = np.frombuffer(value, "i4")[0]


@kernel("int slices")
def spin(launch, slices):
    """Take this many slices, or never end if it is negative."""
    left = int(np.frombuffer(slices, "i4")[0])
    while left := left - 1:
        yield


@kernel()
def nothing(launch):
    pass


@kernel()
def fault(launch):
    raise vc4rt.Error(ErrorCode.OUT_OF_RESOURCES, "fault stored outside its buffers")


@kernel()
def hang(launch):
    raise vc4rt.DeviceLostError(ErrorCode.OUT_OF_RESOURCES, "the firmware timed out")


@kernel()
def bug(launch):
    raise ZeroDivisionError


@kernel()
def starve(launch):
    raise MemoryError


@kernel("int _")
def nameless(launch, value):
    """As in a binary that does not describe its arguments."""


@kernel()
def greet(launch):
    return "héllo\n"


@kernel(
    "char c",
    "uint u",
    "long l",
    "float3 v",
    "body b",
    "local float* scratch",
    "constant int* table",
    local_bytes=100,
    private_bytes=8,
    attributes="vec_type_hint(float4)",
)
def mixed(launch, *arguments):
    pass


@kernel(required_work_group_size=(4, 2, 1))
def fixed(launch):
    pass


@kernel("read_only image2d_t source", "sampler_t how", "write_only image2d_t target")
def invert(launch, source, how, target):
    target.span.memory.data[:] = ~source.span.memory.data


class Memory:
    def __init__(self, device, size):
        self.device, self.size, self.address = device, size, None
        self.data = np.zeros(size, np.uint8)
        device.memories.append(self)

    def read(self, offset, into):
        assert self in self.device.memories
        self.device.copying_threads.add(threading.get_ident())
        into[:] = self.data[offset : offset + len(into)]

    def write(self, offset, data):
        assert self in self.device.memories
        self.device.copying_threads.add(threading.get_ident())
        self.data[offset : offset + len(data)] = data

    def view(self):
        return self.data if self.device.shared else None

    def free(self):
        self.device.memories.remove(self)


@dataclass(eq=False)
class Built:
    device: object
    binary: bytes
    binary_type: BinaryType
    kernels: dict
    log: str = "all is well"

    def free(self):
        self.device.programs.remove(self)


class Job:
    quick = True
    output = ""

    def __init__(self, device, launch):
        self.device, self.launch, self.steps, self.slices = device, launch, None, 0
        device.jobs.append(self)

    @property
    def counters(self):
        return Counters(instructions=self.slices)

    def advance(self, seconds):
        self.slices += 1
        if self.steps is None:
            arguments = [
                a.memory.data[a.offset : a.offset + a.size] if isinstance(a, Span) else a
                for a in self.launch.arguments
            ]
            self.steps = KERNELS[self.launch.kernel][1](self.launch, *arguments)
            if not inspect.isgenerator(self.steps):
                self.output = self.steps or ""
                return True
        return next(self.steps, True) is True

    def close(self):
        self.device.jobs.remove(self)


@dataclass
class Device:
    shared: bool
    memories: list = field(default_factory=list)
    programs: list = field(default_factory=list)
    jobs: list = field(default_factory=list)
    copying_threads: set = field(default_factory=set)
    last_launch: object = None
    closed: bool = False

    def close(self):
        self.closed = True


class PythonBackend:
    def __init__(self, *, memory=64 << 20, shared=True, **answers):
        self.memory, self.shared, self.answers = memory, shared, answers
        self.device = None
        self.building = threading.Event()

    @hookimpl
    def vc4rt_describe_device(self, profile):
        return {
            "NAME": "Python",
            "TYPE": vc4rt.DeviceType.GPU,
            "ADDRESS_BITS": 32,
            "HOST_UNIFIED_MEMORY": self.shared,
            "GLOBAL_MEM_SIZE": self.memory,
            "MAX_MEM_ALLOC_SIZE": self.memory,
            "MEM_BASE_ADDR_ALIGN": 128,
            "LOCAL_MEM_SIZE": 1024,
            "MAX_COMPUTE_UNITS": 1,
            "MAX_CONSTANT_ARGS": 4,
            "MAX_CONSTANT_BUFFER_SIZE": 1024,
            "MAX_PARAMETER_SIZE": 256,
            "MAX_WORK_ITEM_DIMENSIONS": 3,
            "MAX_WORK_GROUP_SIZE": profile.max_work_group_size,
            "MAX_WORK_ITEM_SIZES": (256, 256, 16),
            "QUEUE_PROPERTIES": 3,
        } | self.answers

    @hookimpl
    def vc4rt_open_device(self):
        self.device = Device(self.shared)
        return self.device

    @hookimpl
    def vc4rt_allocate(self, device, size):
        free = self.memory - sum(memory.size for memory in device.memories)
        if size > free:
            message = f"asked for {size} bytes, and {free} are free"
            raise vc4rt.Error(ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE, message)
        return Memory(device, size)

    @hookimpl
    def vc4rt_identify(self, program):
        if program.form == "il":
            if not program.data.startswith(b"IL "):
                raise vc4rt.Error(ErrorCode.INVALID_VALUE, "this is no IL")
            return BinaryType.NONE
        if not program.data[:1].isdigit():
            raise vc4rt.Error(ErrorCode.INVALID_BINARY, "this is no binary")
        return BinaryType(int(program.data[:1]))

    @hookimpl
    def vc4rt_build(self, device, request):
        words = b" ".join(part.data for part in request.inputs).decode().split()
        words = [request.headers.get(word, word.encode()).decode() for word in words]
        names = [word for word in words if word != "IL" and not word.isdigit()]
        failure, bad_options = {
            "build": (ErrorCode.BUILD_PROGRAM_FAILURE, ErrorCode.INVALID_BUILD_OPTIONS),
            "compile": (ErrorCode.COMPILE_PROGRAM_FAILURE, ErrorCode.INVALID_COMPILER_OPTIONS),
            "link": (ErrorCode.LINK_PROGRAM_FAILURE, ErrorCode.INVALID_LINKER_OPTIONS),
        }[request.step]
        if "-bad" in request.options:
            raise vc4rt.BuildError(bad_options, "unknown option")
        if "-slow" in request.options:
            self.building.set()
            request.cancelled.wait()
        if unknown := set(names) - set(KERNELS) or len(set(names)) < len(names):
            raise vc4rt.BuildError(failure, f"cannot build {unknown}", "the whole log")
        kind = BinaryType.COMPILED_OBJECT if request.step == "compile" else BinaryType.EXECUTABLE
        kind = BinaryType.LIBRARY if "-create-library" in request.options else kind
        kernels = {name: KERNELS[name][0] for name in names if kind == BinaryType.EXECUTABLE}
        device.programs.append(Built(device, " ".join([str(kind), *names]).encode(), kind, kernels))
        return device.programs[-1]

    @hookimpl
    def vc4rt_launch(self, device, launch):
        assert launch.program in device.programs
        device.last_launch = launch
        return Job(device, launch)
