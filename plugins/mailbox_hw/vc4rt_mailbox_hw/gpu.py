"""The one GPU, which all of a process's contexts share and no other process may use meanwhile."""

from __future__ import annotations

import atexit
import errno
import os
import struct
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

import numpy as np

from vc4rt import log
from vc4rt.errors import DeviceLostError, Error, ErrorCode
from vc4rt.qpu.isa import QPUS
from vc4rt.remote.sockets import SERVICE_SOCKET
from vc4rt.videocore.machine import Dispatch
from vc4rt_mailbox_hw import board, roll_call
from vc4rt_mailbox_hw.blocks import PAGE_BYTES, Route, open_pool
from vc4rt_mailbox_hw.firmware import FirmwareError, Tag
from vc4rt_mailbox_hw.heap import Heap
from vc4rt_mailbox_hw.system import System

TIMEOUT_MS = 900  # Linux stops waiting at 1000, and then frees the buffer meant for the reply
_PROBE_TIMEOUT_MS = 100
_RESETS = 2  # a reply that comes after Linux gave up can spoil the next call, so try again
_RESET_PAUSE = 0.05
_POLL_SECONDS = 0.0001
_FLUSH_CACHES = 0
_HOW_TO_SHARE = (
    "wait for it to end (sudo fuser -v /dev/vcio names it), or let `vc4rt serve` hold the GPU and "
    f"set VC4RT_BACKEND=remote VC4RT_REMOTE=unix://{SERVICE_SOCKET}"
)

# The control page holds the list of programs to start, and all that the probe needs.
_STREAMS_AT, _RESULT_AT, _CODE_AT = 128, 1024, 2048

_lock = threading.RLock()  # guards the table, and the QPUs: one dispatch runs at a time
_claimed: dict[System, Gpu] = {}


class Gpu:
    early_completions = 0  # in this process: the firmware said that the QPUs had ended too soon

    def __init__(self, system: System, route: Route | None) -> None:
        self._system = system
        self._heaps: set[Heap] = set()  # of open contexts
        self._quarantine: list[Heap] = []  # of closed ones that a runaway QPU may still write to
        self._enabled = False  # by us
        self._working = False
        self._runaway = False
        self._token = 0
        with ExitStack() as undo:
            self._firmware = board.open_firmware(system)
            undo.callback(self._firmware.close)
            try:
                self._firmware.lock()
            except BlockingIOError:
                raise board.Obstacle("another process is using the GPU", _HOW_TO_SHARE) from None
            self._pool = open_pool(system, self._firmware, route)
            undo.callback(self._pool.close)
            control = self._pool.take(PAGE_BYTES)
            if control is None:
                raise board.Obstacle("there is no free GPU memory", self._pool.how_to_grow)
            undo.callback(control.release)
            undo.callback(self._disable)
            self._control = control
            self._close = undo.pop_all().close

    @classmethod
    def attach(cls, system: System, route: Route | None) -> tuple[Gpu, Heap]:
        """Claim the GPU, or join the contexts that have. The first of them chooses the route."""
        with _lock:
            gpu = _claimed.get(system) or _claimed.setdefault(system, cls(system, route))
            try:
                if not gpu._working:
                    gpu._start()
                heap = Heap(gpu._pool, gpu._trim_any)
                gpu._heaps.add(heap)
                return gpu, heap
            finally:
                gpu._close_if_unused()

    @staticmethod
    def route_in_use(system: System) -> Route | None:
        gpu = _claimed.get(system)
        return gpu._pool.route if gpu else None

    def detach(self, heap: Heap) -> None:
        with _lock:
            if heap not in self._heaps:
                return
            self._heaps.remove(heap)
            try:
                if heap.frozen and self._runaway:
                    self._quarantine.append(heap)
                else:
                    heap.release()
            finally:
                self._close_if_unused()

    def run(self, heap: Heap, dispatch: Dispatch) -> float:
        """Run one dispatch to its end, and return the seconds that the firmware took over it.

        If it does not end, its heap is frozen for good.
        """
        with _lock:
            if heap not in self._heaps or not self._working:
                raise _lost("the GPU is closed, or has not recovered from a time-out")
            seconds, deadline = None, time.monotonic() + TIMEOUT_MS / 1000
            cause = f"a dispatch did not end within {TIMEOUT_MS} ms"
            try:
                seconds = self._execute(
                    dispatch.code_address, dispatch.uniforms_addresses, TIMEOUT_MS
                )
                if seconds is not None:
                    if self._has_ended(dispatch, deadline):
                        return seconds
                    cause += ", though the firmware said that it had"
            except FirmwareError as error:
                if error.errno == errno.ENOMEM and seconds is None:
                    raise  # Linux had no room for the message, so nothing has started
                cause = error.message
            heap.frozen = self._runaway = True
            self._working = False
            log.error("device_lost", cause=cause)
            outcome = "a new context will work" if self._reset() else "the Pi may need a reboot"
            raise _lost(f"{cause}, so the device is lost; {outcome}")

    def _has_ended(self, dispatch: Dispatch, deadline: float) -> bool:
        """Code that leaves no token is followed by the roll call, which needs every QPU free."""
        if dispatch.token:
            return _arrives(dispatch.token.has_arrived, deadline)
        return self._call_the_roll(TIMEOUT_MS)

    def _execute(
        self, code_address: int, uniforms_addresses: Sequence[int], limit_ms: int
    ) -> float | None:
        """Return the seconds that the firmware took, or None if it reports a time-out."""
        programs = b"".join(struct.pack("<II", at, code_address) for at in uniforms_addresses)
        self._control.write(0, np.frombuffer(programs.ljust(_STREAMS_AT, b"\0"), np.uint8))
        arguments = (len(uniforms_addresses), self._control.address, _FLUSH_CACHES, limit_ms)
        start = time.perf_counter()
        failed = self._firmware.word(Tag.EXECUTE_QPU, *arguments)
        return None if failed else time.perf_counter() - start

    def _start(self) -> None:
        # The firmware answers alike when it refuses and when the QPUs are on already.
        with suppress(FirmwareError):
            if not self._runaway:
                self._enable()
                self._probe()
        if self._working or self._reset():
            return
        self._runaway |= self._enabled  # so the probe was not refused, and may be running still
        suspects = board.suspects(self._system, self._firmware)
        cause = "the GPU did not run a test kernel"
        if suspects:
            raise board.Obstacle(f"{cause}, probably because {suspects[0].cause}", suspects[0].cure)
        raise board.Obstacle(cause, "stop other users of the GPU, such as Kodi, or reboot")

    def _reset(self) -> bool:
        for attempt in range(_RESETS):
            time.sleep(attempt * _RESET_PAUSE)
            with suppress(FirmwareError):
                self._firmware.word(Tag.ENABLE_QPU, 0)
                self._enable()
                self._probe()
            if self._working:
                self._runaway = False
                while self._quarantine:
                    self._quarantine.pop().release()
                break
        log.info("gpu_reset", recovered=self._working)
        return self._working

    def _enable(self) -> None:
        self._enabled = self._firmware.word(Tag.ENABLE_QPU, 1) == 0

    def _disable(self) -> None:
        if self._enabled:
            self._firmware.word(Tag.ENABLE_QPU, 0)

    def _probe(self) -> None:
        self._control.write(_CODE_AT, np.frombuffer(roll_call.code(), np.uint8))
        self._working = self._call_the_roll(_PROBE_TIMEOUT_MS)

    def _call_the_roll(self, limit_ms: int) -> bool:
        base = self._control.address
        # New each time, so that stale uniforms or results show.
        self._token = (self._token + (1 << 16)) % (1 << 32)
        self._control.write(_STREAMS_AT, roll_call.streams(self._token, base + _RESULT_AT))
        result = np.zeros(roll_call.RESULT_BYTES, np.uint8)
        self._control.write(_RESULT_AT, result)

        def all_answered() -> bool:
            self._control.read(_RESULT_AT, result)
            return np.array_equal(result, roll_call.expected(self._token))

        streams = [base + _STREAMS_AT + qpu * roll_call.STREAM_BYTES for qpu in range(QPUS)]
        deadline = time.monotonic() + limit_ms / 1000
        started = self._execute(base + _CODE_AT, streams, limit_ms) is not None
        return started and _arrives(all_answered, deadline)

    def _trim_any(self) -> bool:
        return any(heap.trim() for heap in self._heaps.copy())

    def _close_if_unused(self) -> None:
        """A GPU with a runaway QPU stays claimed, and its memory allocated, to the very end."""
        if not self._heaps and not self._runaway:
            del _claimed[self._system]
            self._close()


def _arrives(has_arrived: Callable[[], bool], deadline: float) -> bool:
    """Wait for the proof of an end that the firmware has reported."""
    if has_arrived():
        return True
    while True:
        time.sleep(_POLL_SECONDS)
        overdue = time.monotonic() > deadline  # first, so that the last look is after the deadline
        if has_arrived():
            Gpu.early_completions += 1
            if Gpu.early_completions == 1:
                log.warning("early_completion")
            return True
        if overdue:
            return False


def _lost(message: str) -> DeviceLostError:
    return DeviceLostError(ErrorCode.OUT_OF_RESOURCES, message)


@atexit.register
def release_all() -> None:
    """Close what the program left open: the firmware never takes its memory back by itself."""
    for gpu in list(_claimed.values()):
        for heap in list(gpu._heaps):
            with suppress(Error):
                gpu.detach(heap)


def _disown_all() -> None:
    """A forked child is another process: it must not use, free or keep locked its parent's GPU."""
    global _lock
    _lock = threading.RLock()  # the thread that held it does not exist here
    while _claimed:
        _, gpu = _claimed.popitem()
        gpu._firmware.close()
        while gpu._heaps:
            gpu._heaps.pop().frozen = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
