"""An open device, and the care that it takes while a kernel is running.

OpenCL can neither pause nor stop a kernel, and a driver may block any other call until the kernel
ends. So meanwhile each call is made on a thread that nobody has to wait for, and nothing is
released. If a kernel that was given up does not end soon, the device is lost.
"""

from __future__ import annotations

import ctypes
import threading
import time
from collections.abc import Callable, Collection, Generator, Iterator
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from vc4rt.errors import DeviceLostError, ErrorCode
from vc4rt_host_opencl.driver import cl, translated
from vc4rt_host_opencl.images import StagedImage

T = TypeVar("T")

_SHORTEST_SLEEP, _LONGEST_SLEEP = 20e-6, 1e-3
_POLL_SECONDS = 0.002
_GRACE_SECONDS = 5.0  # for a kernel that was given up to end in


class HostDevice:
    """Its generators wait a moment for each item, and closing one stops the wait."""

    def __init__(self, device: Any) -> None:
        self.device = device
        self.memories: set[Any] = set()
        self._kernel: Any = None  # the event of the latest launch
        self._given_up_at: float | None = None
        self._calls: set[Future[Any]] = set()  # that are in the driver
        self._transfers: set[Future[Any]] = set()  # those of them that a launch must wait for
        self._launching = threading.Lock()
        self._unreleased: list[object] = []
        with translated("opening the device"):
            self.context = cl.Context([device])
            # Two queues, so that a transfer need not wait for an unrelated kernel.
            self.kernels = cl.CommandQueue(self.context)
            self.transfers = cl.CommandQueue(self.context)

    @property
    def is_idle(self) -> bool:
        return not self._transfers and not is_running(self._kernel)

    def check(self) -> None:
        since = self._given_up_at
        if since and time.monotonic() > since + _GRACE_SECONDS and is_running(self._kernel):
            raise DeviceLostError(
                ErrorCode.OUT_OF_RESOURCES,
                f"a kernel is still running {_GRACE_SECONDS:g} s after it was cancelled or timed "
                "out, and OpenCL cannot stop it",
            )

    def launch(self, kernel: Any, images: Collection[StagedImage], *sizes: object) -> list[Any]:
        """Return the event of the kernel, and those of the copies that follow it."""
        with self._launching:
            for image in images:
                image.copy_in(self.kernels)
            self._kernel = cl.enqueue_nd_range_kernel(self.kernels, kernel, *sizes)
            self._given_up_at = None
            events = [self._kernel]
            for image in images:
                events += image.copy_out(self.kernels)
            self._kernel = events[-1]
        self.kernels.flush()
        return events

    def give_up_kernel(self) -> None:
        self._given_up_at = time.monotonic()

    def wait_until(self, condition: Callable[[], object]) -> Iterator[None]:
        while not holds_within(condition, _POLL_SECONDS):
            self.check()
            yield

    def start(self, function: Callable[[], T], *, transfer: bool = True) -> Future[T]:
        """Call the driver on a daemon thread, which keeps no process from exiting."""
        self.check()
        call: Future[T] = Future()

        def forget() -> None:
            self._calls.discard(call)
            self._transfers.discard(call)

        def run() -> None:
            try:
                result = function()
            except BaseException as error:
                forget()
                call.set_exception(error)
            else:
                forget()
                call.set_result(result)

        self._calls.add(call)
        if transfer:
            self._transfers.add(call)
        try:
            threading.Thread(target=run, name="vc4rt-opencl", daemon=True).start()
        except RuntimeError:
            forget()
            raise
        return call

    def result(self, call: Future[T]) -> Generator[None, None, T]:
        while wait([call], _POLL_SECONDS).not_done:
            self.check()
            yield
        return call.result()

    def call(self, function: Callable[[], T], *, transfer: bool = False) -> T:
        """Return the result of a call of the driver, unless the device is lost first."""
        call = self.start(function, transfer=transfer)
        for _ in self.result(call):
            pass
        return call.result()

    def release(self, *handles: object) -> None:
        """Take the last references to the driver's objects, and drop them once that is safe."""
        self._unreleased += handles
        if self._launching.acquire(blocking=False):
            try:
                if self.is_idle:
                    self._unreleased.clear()
            finally:
                self._launching.release()

    def close(self) -> None:
        for memory in list(self.memories):
            memory.free()
        if not holds_within(lambda: self.is_idle and not self._calls, _POLL_SECONDS):
            # Not even the interpreter's exit may release what the kernel is using.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        self.release()


def is_running(event: Any) -> bool:
    return event is not None and event.command_execution_status > 0


def holds_within(condition: Callable[[], object], seconds: float) -> bool:
    """OpenCL's own wait has no time limit, so poll."""
    start = time.perf_counter()
    while not condition():
        waited = time.perf_counter() - start
        if waited >= seconds:
            return False
        time.sleep(min(max(waited / 4, _SHORTEST_SLEEP), _LONGEST_SLEEP))
    return True
