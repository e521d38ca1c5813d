"""An open device, its memory and its launches."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Argument, Bytes, Counters, KernelLaunch, Span
from vc4rt_host_opencl.driver import cl, translated

_SHORTEST_NAP, _LONGEST_NAP = 20e-6, 1e-3
_PATIENCE = 1.0  # seconds that a transfer waits for a kernel that was given up


class HostDevice:
    def __init__(self, device: Any) -> None:
        self.device = device
        self.memories: set[HostMemory] = set()
        with translated("opening the device"):
            self.context = cl.Context([device])
            # Two queues, so that a transfer need not wait for an unrelated kernel.
            self.kernels = cl.CommandQueue(self.context)
            self.transfers = cl.CommandQueue(self.context)

    def close(self) -> None:
        for memory in list(self.memories):
            memory.free()


class HostMemory:
    address = None

    def __init__(self, device: HostDevice, size: int) -> None:
        self.size = size
        self.abandoned: Any = None  # the event of a launch that was given up while using it
        self._device = device
        try:
            self._buffer = cl.Buffer(device.context, cl.mem_flags.READ_WRITE, size)
            # Filling it also makes a driver that allocates lazily do so now.
            zeros = np.zeros(min(size & -size, 16), np.uint8)
            cl.enqueue_fill_buffer(device.transfers, self._buffer, zeros, 0, size).wait()
        except cl.Error as error:
            free = device.device.global_mem_size - sum(m.size for m in list(device.memories))
            raise Error(
                ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE,
                f"out of device memory: {size:,} bytes were asked for and at most {free:,} are "
                f"free ({error})",
            ) from error
        device.memories.add(self)

    @property
    def buffer(self) -> Any:
        if self._buffer is None:
            raise Error(ErrorCode.INVALID_MEM_OBJECT, "the memory has been freed")
        return self._buffer

    def read(self, offset: int, into: Bytes) -> None:
        if len(into):
            self._copy(into, self.buffer, src_offset=offset)

    def write(self, offset: int, data: Bytes) -> None:
        if len(data):
            self._copy(self.buffer, data, dst_offset=offset)

    def view(self) -> None:
        """A mapping would have to end before each launch, and be safe to touch afterwards."""

    def free(self) -> None:
        self._device.memories.discard(self)
        self._buffer = None

    def _copy(self, destination: Any, source: Any, **offset: int) -> None:
        with translated("copying"):
            if self.abandoned is not None and not _ends_within(self.abandoned, _PATIENCE):
                message = "a cancelled kernel still uses this buffer, and OpenCL cannot stop it"
                raise Error(ErrorCode.OUT_OF_RESOURCES, message)
            self.abandoned = None
            cl.enqueue_copy(self._device.transfers, destination, source, **offset)


class HostJob:
    """One enqueue. OpenCL can neither pause nor stop it, so advancing only waits."""

    quick = False  # a driver may compile at the first enqueue
    counters = Counters()
    output = ""  # the driver prints by itself

    def __init__(self, device: HostDevice, kernel: Any, launch: KernelLaunch) -> None:
        self._device, self._kernel, self._launch = device, kernel, launch
        self._arguments: list[Any] = []  # sub-buffers must outlive the enqueue
        self._running: Any = None

    def advance(self, seconds: float) -> bool:
        name = f"kernel {self._launch.kernel}"
        with translated(name):
            if self._running is None:
                self._enqueue()
            if not _ends_within(self._running, seconds):
                return False
            status, self._running = self._running.command_execution_status, None
        if status < 0:
            raise Error(status, f"{name}: the device reported a failure")
        return True

    def close(self) -> None:
        if self._running is not None:
            for argument in self._launch.arguments:
                if isinstance(argument, Span) and isinstance(argument.memory, HostMemory):
                    argument.memory.abandoned = self._running
        self._arguments.clear()

    def _enqueue(self) -> None:
        launch, queue = self._launch, self._device.kernels
        self._arguments = [_converted(argument) for argument in launch.arguments]
        for index, argument in enumerate(self._arguments):
            self._kernel.set_arg(index, argument)
        self._running = cl.enqueue_nd_range_kernel(
            queue, self._kernel, launch.global_size, launch.local_size, launch.global_offset
        )
        queue.flush()


def _converted(argument: Argument) -> Any:
    if isinstance(argument, Span):
        assert isinstance(argument.memory, HostMemory)
        buffer = argument.memory.buffer
        return buffer.get_sub_region(argument.offset, argument.size) if argument.offset else buffer
    return cl.LocalMemory(argument) if isinstance(argument, int) else argument


def _ends_within(event: Any, seconds: float) -> bool:
    """OpenCL's own wait has no time limit, so poll."""
    start = time.perf_counter()
    while event.command_execution_status > cl.command_execution_status.COMPLETE:
        waited = time.perf_counter() - start
        if waited >= seconds:
            return False
        time.sleep(min(max(waited / 4, _SHORTEST_NAP), _LONGEST_NAP))
    return True
