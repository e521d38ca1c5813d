"""A small but whole vc4rt backend. It has no compiler, and its one kernel is numpy code.

    pip install ./examples/numpy_backend
    vc4rt selftest --backend numpy

``await context.load(b"saxpy")`` gives its program. docs/guides/plugins.md explains each hook.
"""

from __future__ import annotations

import time
from dataclasses import dataclass, field

import numpy as np

from vc4rt import DeviceType, Error, ErrorCode
from vc4rt.plugins.contracts import BuildRequest, Bytes, Counters, KernelLaunch, ProgramInput, Span
from vc4rt.plugins.hookspecs import hookimpl
from vc4rt.signature import AddressSpace, BinaryType, Parameter, Signature

MEMORY_BYTES = 1 << 30
STEP = 1 << 16  # work-items between looks at the clock
SAXPY = Signature(
    "saxpy",
    (
        Parameter("a", "float", "float", AddressSpace.PRIVATE, 4),
        Parameter("x", "float*", "float*", AddressSpace.GLOBAL, 8, ("const",), writes=False),
        Parameter("y", "float*", "float*", AddressSpace.GLOBAL, 8),
    ),
    max_work_group_size=1,
)


class Device:
    def close(self) -> None:
        """Nothing to give back: the garbage collector frees the arrays."""


class Memory:
    address = None

    def __init__(self, size: int) -> None:
        self.size = size
        self._bytes = np.zeros(size, np.uint8)

    def read(self, offset: int, into: Bytes) -> None:
        into[:] = self._bytes[offset : offset + len(into)]

    def write(self, offset: int, data: Bytes) -> None:
        self._bytes[offset : offset + len(data)] = data

    def view(self) -> Bytes:
        return self._bytes

    def free(self) -> None:
        self._bytes = np.zeros(0, np.uint8)


@dataclass
class Program:
    binary: bytes = b"saxpy"
    binary_type: BinaryType = BinaryType.EXECUTABLE
    log: str = ""
    kernels: dict[str, Signature] = field(default_factory=lambda: {"saxpy": SAXPY})

    def free(self) -> None:
        """It holds no device memory."""


class SaxpyJob:
    """Works in slices, so that the runtime can cancel it and give other queues a turn."""

    quick = True  # one step is brief enough for the event loop
    counters = Counters()
    output = ""

    def __init__(self, launch: KernelLaunch) -> None:
        a, x, y = launch.arguments
        assert isinstance(a, bytes)
        self._a = np.frombuffer(a, np.float32)
        self._next = launch.global_offset[0]
        self._end = self._next + launch.global_size[0]
        self._x, self._y = (_floats(buffer, self._end) for buffer in (x, y))

    def advance(self, seconds: float) -> bool:
        deadline = time.perf_counter() + seconds
        while True:
            items = slice(self._next, min(self._next + STEP, self._end))
            self._y[items] += self._a * self._x[items]
            self._next = items.stop
            if self._next == self._end or time.perf_counter() >= deadline:
                return self._next == self._end

    def close(self) -> None:
        """It holds no device memory either."""


def _floats(buffer: object, count: int) -> np.typing.NDArray[np.float32]:
    if not isinstance(buffer, Span) or buffer.size < 4 * count:
        raise Error(ErrorCode.OUT_OF_RESOURCES, f"kernel saxpy: a buffer lacks {count} floats")
    assert isinstance(buffer.memory, Memory)
    return buffer.memory.view()[buffer.offset :][: 4 * count].view(np.float32)


class NumpyBackend:
    """A hook takes only those of its arguments that it needs."""

    @hookimpl
    def vc4rt_describe_device(self) -> dict[str, object]:
        return {  # every other query answers zero
            "NAME": "numpy",
            "TYPE": DeviceType.CUSTOM,
            "AVAILABLE": True,
            "COMPILER_AVAILABLE": False,
            "ADDRESS_BITS": 64,
            "GLOBAL_MEM_SIZE": MEMORY_BYTES,
            "MAX_MEM_ALLOC_SIZE": MEMORY_BYTES,
            "MAX_CONSTANT_BUFFER_SIZE": MEMORY_BYTES,
            "MAX_CONSTANT_ARGS": 1,
            "MEM_BASE_ADDR_ALIGN": 32,
            "LOCAL_MEM_SIZE": 1024,
            "MAX_PARAMETER_SIZE": 256,
            "MAX_COMPUTE_UNITS": 1,
            "MAX_WORK_GROUP_SIZE": 1,
            "MAX_WORK_ITEM_DIMENSIONS": 1,
            "MAX_WORK_ITEM_SIZES": (1,),
        }

    @hookimpl
    def vc4rt_open_device(self) -> Device:
        return Device()

    @hookimpl
    def vc4rt_allocate(self, size: int) -> Memory:
        if size > MEMORY_BYTES:
            message = f"{size:,} bytes were asked for and at most {MEMORY_BYTES:,} are free"
            raise Error(ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE, message)
        return Memory(size)

    @hookimpl
    def vc4rt_identify(self, program: ProgramInput) -> BinaryType:
        if program.data != Program.binary:
            raise Error(ErrorCode.INVALID_BINARY, f"the only binary is {Program.binary!r}")
        return BinaryType.EXECUTABLE

    @hookimpl
    def vc4rt_build(self, request: BuildRequest) -> Program:
        if request.inputs[0].form != "binary":
            raise Error(ErrorCode.COMPILER_NOT_AVAILABLE, "this device has no compiler")
        return Program()

    @hookimpl
    def vc4rt_launch(self, launch: KernelLaunch) -> SaxpyJob:
        return SaxpyJob(launch)
