"""One context's share of the GPU."""

from __future__ import annotations

from dataclasses import dataclass

from vc4rt.errors import DeviceLostError, ErrorCode
from vc4rt.plugins.contracts import Counters, Memory
from vc4rt.videocore.machine import Dispatch
from vc4rt_mailbox_hw.gpu import Gpu
from vc4rt_mailbox_hw.heap import Heap


@dataclass
class HardwareExecution:
    gpu: Gpu
    heap: Heap
    dispatch: Dispatch
    quick = False
    counters = Counters()

    def advance(self, seconds: float) -> bool:
        seconds = self.gpu.run(self.heap, self.dispatch)
        self.counters = Counters(measured_seconds=seconds, dispatches=1)
        return True


class HardwareMachine:
    preemptible = False

    def __init__(self, gpu: Gpu, heap: Heap) -> None:
        self._gpu, self._heap = gpu, heap

    def allocate(self, size: int) -> Memory:
        self._refuse_if_lost()
        return self._heap.allocate(size)

    def start(self, dispatch: Dispatch) -> HardwareExecution:
        self._refuse_if_lost()
        return HardwareExecution(self._gpu, self._heap, dispatch)

    def close(self) -> None:
        self._gpu.detach(self._heap)

    def _refuse_if_lost(self) -> None:
        if self._heap.frozen:
            message = "this context lost the device in an earlier launch; open a new one"
            raise DeviceLostError(ErrorCode.OUT_OF_RESOURCES, message)
