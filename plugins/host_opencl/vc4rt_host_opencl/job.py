"""A kernel's launch."""

from __future__ import annotations

from typing import Any

from vc4rt.errors import Error
from vc4rt.plugins.contracts import Argument, Counters, KernelLaunch, Span
from vc4rt_host_opencl.device import HostDevice, holds_within, is_running
from vc4rt_host_opencl.driver import cl, translated
from vc4rt_host_opencl.memory import HostMemory


class HostJob:
    """One enqueue, once the device is idle. OpenCL cannot pause it, so advancing only waits."""

    quick = False  # a driver may compile at the first enqueue
    counters = Counters()
    output = ""  # the driver prints by itself

    def __init__(self, device: HostDevice, kernel: Any, launch: KernelLaunch) -> None:
        self._device, self._kernel, self._launch = device, kernel, launch
        self._arguments: list[Any] = []  # sub-buffers must outlive the kernel
        self._event: Any = None

    def advance(self, seconds: float) -> bool:
        name, device = f"kernel {self._launch.kernel}", self._device
        with translated(name):
            if self._event is None:
                if not holds_within(lambda: device.is_idle, seconds):
                    device.check()
                    return False
                self._enqueue()
            if not holds_within(lambda: not is_running(self._event), seconds):
                return False
            status = self._event.command_execution_status
        if status < 0:
            raise Error(status, f"{name}: the device reported a failure")
        return True

    def close(self) -> None:
        if is_running(self._event):
            self._device.give_up_kernel()
            for argument in self._launch.arguments:
                if isinstance(argument, Span) and isinstance(argument.memory, HostMemory):
                    argument.memory.abandoned = self._event
        self._device.release(self._kernel, self._arguments)
        self._kernel, self._arguments = None, []

    def _enqueue(self) -> None:
        launch = self._launch
        self._arguments = [_converted(argument) for argument in launch.arguments]
        for index, argument in enumerate(self._arguments):
            self._kernel.set_arg(index, argument)
        sizes = launch.global_size, launch.local_size, launch.global_offset
        self._event = self._device.launch(self._kernel, *sizes)


def _converted(argument: Argument) -> Any:
    if isinstance(argument, Span):
        assert isinstance(argument.memory, HostMemory)
        buffer = argument.memory.buffer
        return buffer.get_sub_region(argument.offset, argument.size) if argument.offset else buffer
    return cl.LocalMemory(argument) if isinstance(argument, int) else argument
