"""Drives a backend's hooks directly, as the runtime would, for the contract's checks."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import wait
from contextlib import ExitStack, closing, contextmanager
from itertools import pairwise
from typing import Any
from unittest import SkipTest

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from vc4rt import profiles
from vc4rt.errors import Error
from vc4rt.plugins import discovery
from vc4rt.plugins.contracts import (
    Argument,
    BuildRequest,
    BuiltProgram,
    Job,
    KernelLaunch,
    Memory,
    ProgramInput,
    Span,
)

_SLICE, _GIVE_UP = 0.001, 300.0  # seconds


class Rig:
    """An open device. Leaving it frees everything that was made through it."""

    def __init__(self, backend: object, cleanup: ExitStack) -> None:
        self.backend = backend
        self.hook = discovery.make_manager(backend, ()).hook
        self.info: Mapping[str, Any] = self.hook.vc4rt_describe_device(profile=profiles.DEFAULT)
        self.device = self.hook.vc4rt_open_device(profile=profiles.DEFAULT)
        self._cleanup = cleanup
        cleanup.callback(self.device.close)

    def allocate(self, size: int) -> Memory:
        """The caller frees this, or leaves it to the device."""
        memory: Memory = self.hook.vc4rt_allocate(device=self.device, size=size)
        return memory

    def buffer(self, values: ArrayLike, dtype: DTypeLike = np.int32) -> Span:
        data = np.array(values, dtype).ravel().view(np.uint8)
        memory = self.allocate(len(data))
        self._cleanup.callback(memory.free)
        memory.write(0, data)
        return Span(memory, 0, len(data))

    def request(self, request: BuildRequest) -> BuiltProgram:
        if request.inputs[0].form == "source" and not self.info["COMPILER_AVAILABLE"]:
            raise SkipTest("the device has no compiler")
        program: BuiltProgram = self.hook.vc4rt_build(device=self.device, request=request)
        self._cleanup.callback(program.free)
        return program

    def build(self, source: str, options: str = "") -> BuiltProgram:
        inputs = (ProgramInput("source", source.encode()),)
        return self.request(BuildRequest("build", inputs, options))

    def launch(
        self,
        program: BuiltProgram,
        arguments: tuple[Argument, ...],
        size: tuple[int, ...],
        local: tuple[int, ...] | None = None,
        offset: tuple[int, ...] | None = None,
    ) -> Job:
        """Prepare the program's first kernel."""
        name = next(iter(program.kernels))
        launch = KernelLaunch(program, name, arguments, size, local, offset or (0,) * len(size))
        job: Job = self.hook.vc4rt_launch(device=self.device, launch=launch)
        return job


@contextmanager
def open_rig(backend: object) -> Iterator[Rig]:
    with ExitStack() as cleanup:
        yield Rig(backend, cleanup)


def finish(*jobs: Job, seconds: float = _SLICE) -> None:
    """Advance the jobs in turn, as queues that share a device do, and close them."""
    deadline = time.monotonic() + _GIVE_UP
    with ExitStack() as cleanup:
        running = [cleanup.enter_context(closing(job)) for job in jobs]
        while running := [job for job in running if not job.advance(seconds)]:
            expect(time.monotonic() < deadline, f"a small launch took over {_GIVE_UP:.0f} s")


def time_slices(job: Job, seconds: float) -> list[float]:
    """Advance a job to its end, and return how long each slice really took."""
    if pending := getattr(job, "pending", None):
        wait([pending], _GIVE_UP)
    times, ended = [time.perf_counter()], False
    while not ended:
        ended = job.advance(seconds)
        times.append(time.perf_counter())
        expect(times[-1] - times[0] < _GIVE_UP, f"a small launch took over {_GIVE_UP:.0f} s")
    return [end - start for start, end in pairwise(times)]


@contextmanager
def standard_output() -> Iterator[list[str]]:
    """Divert the process's own, which a driver in C writes to. The lines are there at the end."""
    lines: list[str] = []
    with tempfile.TemporaryFile("w+", errors="replace") as file, open(os.dup(1), "wb") as original:
        os.dup2(file.fileno(), 1)
        try:
            yield lines
        finally:
            os.dup2(original.fileno(), 1)
        file.seek(0)
        lines += file.read().splitlines()


def read(span: Span, dtype: DTypeLike = np.int32) -> NDArray[Any]:
    data = np.full(span.size, 0xEE, np.uint8)
    span.memory.read(span.offset, data)
    return data.view(dtype)


def expect(condition: object, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)


def expect_equal(got: ArrayLike, wanted: ArrayLike, what: str) -> None:
    np.testing.assert_array_equal(got, wanted, f"wrong {what}")


@contextmanager
def expect_error(code: int, doing: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        expect(error.code == code, f"{doing} gave {error}, not {code!r}")
    else:
        raise AssertionError(f"{doing} did not fail")
