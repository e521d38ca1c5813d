"""A buffer of the driver's, and copies to and from it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import numpy as np

from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Bytes
from vc4rt_host_opencl.device import HostDevice, is_running
from vc4rt_host_opencl.driver import cl, translated


class HostMemory:
    address = None

    def __init__(self, device: HostDevice, size: int) -> None:
        self.size = size
        self.abandoned: Any = None  # the event of a launch that was given up while using it
        self._device = device
        self._copying: Future[Any] | None = None  # it goes on even if its command is cancelled
        try:
            self._buffer = device.call(self._allocate, transfer=True)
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
        for _ in self.read_steps(offset, into):
            pass

    def write(self, offset: int, data: Bytes) -> None:
        for _ in self.write_steps(offset, data):
            pass

    def read_steps(self, offset: int, into: Bytes) -> Iterator[None]:
        if len(into):
            yield from self._copy(
                into, True, lambda host, own: _read(self._device, own, host, offset)
            )

    def write_steps(self, offset: int, data: Bytes) -> Iterator[None]:
        if len(data):
            yield from self._copy(
                data, False, lambda host, own: _write(self._device, own, host, offset)
            )

    def view(self) -> None:
        """A mapping would have to end before each launch, and be safe to touch afterwards."""

    def free(self) -> None:
        self._device.memories.discard(self)
        buffer, self._buffer = self._buffer, None
        self._device.release(buffer)

    def _allocate(self) -> Any:
        """Filling it also makes a driver that allocates lazily do so now."""
        device, size = self._device, self.size
        buffer = cl.Buffer(device.context, cl.mem_flags.READ_WRITE, size)
        # Of the two calls, only a copy gives up the GIL, so it is the one to meet a busy driver.
        _write(device, buffer, np.zeros(1, np.uint8), 0)
        zeros = np.zeros(min(size & -size, 16), np.uint8)
        cl.enqueue_fill_buffer(device.transfers, buffer, zeros, 0, size).wait()
        return buffer

    def _is_free(self) -> bool:
        return not is_running(self.abandoned) and (not self._copying or self._copying.done())

    def _copy(self, host: Bytes, reads: bool, copy: Callable[[Bytes, Any], None]) -> Iterator[None]:
        device = self._device
        with translated("copying"):
            yield from device.wait_until(self._is_free)
            self.abandoned = self._copying = None
            buffer = self.buffer
            if device.is_idle:
                copy(host, buffer)
                return
            # The driver may outlast the command, so it must not have the caller's array.
            staged = np.empty_like(host) if reads else host.copy()
            self._copying = device.start(lambda: copy(staged, buffer))
            yield from device.result(self._copying)
            if reads:
                host[:] = staged


def _read(device: HostDevice, buffer: Any, into: Bytes, offset: int) -> None:
    cl.enqueue_copy(device.transfers, into, buffer, src_offset=offset)


def _write(device: HostDevice, buffer: Any, data: Bytes, offset: int) -> None:
    cl.enqueue_copy(device.transfers, buffer, data, dst_offset=offset)
