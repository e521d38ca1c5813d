"""What the clients of a server share: the backend, its time, its memory and its sensors."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from vc4rt import profiles, queries
from vc4rt.errors import Error, ErrorCode
from vc4rt.images import ImageFormat, ImageType
from vc4rt.plugins import discovery
from vc4rt.plugins.contracts import Device, Job, Memory
from vc4rt.plugins.sensors import read_temperature
from vc4rt.videocore.backend import VideoCoreBackend

_QUERIES = (
    *(query.name for query in queries.DEVICE_EXTENSIONS),
    "CLOCK_FREQUENCY_VC4RT",
    "THROTTLED_VC4RT",
)


class SharedBackend:
    """Any thread may call it."""

    def __init__(self, backend: object, add_ons: Iterable[object] = ()) -> None:
        self.hook = discovery.make_manager(backend, add_ons).hook
        # For a VideoCore IV, it is the client that compiles.
        self.videocore = backend if isinstance(backend, VideoCoreBackend) else None
        self.readings: tuple[float | None, dict[str, object]] = None, {}
        self._watches_slices = bool(self.hook.vc4rt_slice_ended.get_hookimpls())
        self._turn = _FairLock()
        self._memory_lock = threading.Lock()
        self._memory_used = 0
        self._answered: Iterable[str] = _QUERIES

    def describe(self, profile: profiles.Profile) -> Mapping[str, Any]:
        return self.hook.vc4rt_describe_device(profile=profile) or {}

    def image_formats(self, device: Device) -> list[tuple[ImageType, list[ImageFormat] | None]]:
        asked = {
            kind: self.hook.vc4rt_image_formats(device=device, type=kind) for kind in ImageType
        }
        return [(kind, None if found is None else list(found)) for kind, found in asked.items()]

    def advance(self, job: Job, seconds: float) -> tuple[bool, float]:
        """Run a slice, after those that were asked for earlier. Also return its length."""
        with self._turn:
            began = time.perf_counter()
            ended = job.advance(seconds)
            spent = time.perf_counter() - began
            if self._watches_slices:
                self.hook.vc4rt_slice_ended(seconds=spent)
        return ended, spent

    def allocate(self, device: Device, size: int, total: int) -> Memory:
        """Hold all clients to one total, even if each device has its own, as the simulator's do."""
        with self._memory_lock:
            free = total - self._memory_used
            if free < size <= total:
                raise Error(
                    ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE,
                    f"out of device memory: {size:,} bytes were asked for, and the server's "
                    f"clients have left {free:,} free",
                )
            self._memory_used += size
        try:
            memory: Memory = self.hook.vc4rt_allocate(device=device, size=size)
        except BaseException:
            self._give_back(size)
            raise
        return memory

    def free(self, memory: Memory) -> None:
        size = memory.size
        try:
            memory.free()
        finally:
            self._give_back(size)

    def read_sensors(self) -> None:
        """Refresh `readings`. A sensor may have to wait for a dispatch, so no client waits here."""
        answers, answered = {}, []
        for name in self._answered:
            answered.append(name)
            with suppress(Exception):  # it may answer the next time
                if (answer := self.hook.vc4rt_query(name=name)) is None:
                    answered.pop()
                else:
                    answers[name] = answer
        self._answered = answered
        self.readings = read_temperature(self.hook), answers

    def _give_back(self, size: int) -> None:
        with self._memory_lock:
            self._memory_used -= size


class _FairLock:
    """Passes to its waiters in order. A plain lock would let a busy client take it again."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._line: deque[threading.Lock] = deque()  # the holder's is first

    def __enter__(self) -> None:
        ticket = threading.Lock()
        with self._guard:
            if self._line:
                ticket.acquire()
            self._line.append(ticket)
        ticket.acquire()

    def __exit__(self, *exception: object) -> None:
        with self._guard:
            self._line.popleft()
            if self._line:
                self._line[0].release()
