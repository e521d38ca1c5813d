"""A kernel's launch."""

from __future__ import annotations

from typing import Any

from vc4rt.errors import Error
from vc4rt.images import SamplerMode
from vc4rt.plugins.contracts import Argument, Counters, ImageSpan, KernelLaunch, Span
from vc4rt.signature import Parameter
from vc4rt_host_opencl.device import HostDevice, holds_within, is_running
from vc4rt_host_opencl.driver import cl, translated
from vc4rt_host_opencl.images import StagedImage
from vc4rt_host_opencl.memory import HostMemory


class HostJob:
    """One enqueue, once the device is idle. OpenCL cannot pause it, so advancing only waits."""

    quick = False  # a driver may compile at the first enqueue
    counters = Counters()
    output = ""  # the driver prints by itself

    def __init__(self, device: HostDevice, kernel: Any, launch: KernelLaunch) -> None:
        self._device, self._kernel, self._launch = device, kernel, launch
        self._arguments: list[Any] = []  # sub-buffers must outlive the kernel
        self._images: dict[ImageSpan, StagedImage] = {}
        self._events: list[Any] = []
        self._event: Any = None  # the last of them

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
            status = min(event.command_execution_status for event in self._events)
        if status < 0:
            raise Error(status, f"{name}: the device reported a failure")
        return True

    def close(self) -> None:
        if is_running(self._event):
            self._device.give_up_kernel()
            for argument in self._launch.arguments:
                span = argument.span if isinstance(argument, ImageSpan) else argument
                if isinstance(span, Span) and isinstance(span.memory, HostMemory):
                    span.memory.abandoned = self._event
        self._device.release(self._kernel, self._arguments, self._images)
        self._kernel, self._arguments, self._images = None, [], {}

    def _enqueue(self) -> None:
        launch = self._launch
        parameters = launch.program.kernels[launch.kernel].parameters
        self._arguments = list(map(self._converted, launch.arguments, parameters))
        for index, argument in enumerate(self._arguments):
            self._kernel.set_arg(index, argument)
        sizes = launch.global_size, launch.local_size, launch.global_offset
        self._events = self._device.launch(self._kernel, self._images.values(), *sizes)
        self._event = self._events[-1]

    def _converted(self, argument: Argument, parameter: Parameter) -> Any:
        context = self._device.context
        if isinstance(argument, Span):
            return _buffer(argument)
        if isinstance(argument, ImageSpan):
            if argument not in self._images:
                self._images[argument] = StagedImage(context, argument, _buffer(argument.span))
            self._images[argument].written |= parameter.writes
            return self._images[argument].handle
        if isinstance(argument, SamplerMode):
            modes = int(argument.addressing), int(argument.filter)
            return cl.Sampler(context, argument.normalized, *modes)
        return cl.LocalMemory(argument) if isinstance(argument, int) else argument


def _buffer(span: Span) -> Any:
    assert isinstance(span.memory, HostMemory)
    buffer = span.memory.buffer
    return buffer.get_sub_region(span.offset, span.size) if span.offset else buffer
