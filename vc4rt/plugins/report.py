"""An add-on that prints, as the process exits, how each kernel was launched and what it cost."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

from vc4rt.plugins.contracts import BuildRequest, BuiltProgram, Counters, Job, KernelLaunch
from vc4rt.plugins.hookspecs import hookimpl

_SIZES_SHOWN = 3  # for each kernel
_MOST_REMEMBERED = 1000  # sizes and estimates of each kernel
_HEADINGS = ("Kernel", "Launches", "Estimated on a Pi", "Ran here", "Build", "Sizes (global/local)")


@dataclass
class _Program:
    """All the builds of one text with one set of options."""

    build_seconds: float = 0.0
    waited_until: float = 0.0  # by launches, for the compiler


@dataclass
class _Kernel:
    name: str
    program: _Program
    launches: int = 0
    ran_seconds: float = 0.0
    estimated_seconds: float | None = None
    sizes: Counter[str] = field(default_factory=Counter)
    estimates: dict[object, float | None] = field(default_factory=dict)

    def add(self, size: str, seconds: float, counters: Counters) -> None:
        self.launches += 1
        self.ran_seconds += seconds
        if size in self.sizes or len(self.sizes) < _MOST_REMEMBERED:
            self.sizes[size] += 1
        # The model takes far longer than a small launch, so a repeat reuses its result.
        if (key := (size, counters.instructions)) not in self.estimates:
            if len(self.estimates) == _MOST_REMEMBERED:
                self.estimates.clear()
            self.estimates[key] = counters.estimated_seconds
        if (estimate := self.estimates[key]) is not None:
            self.estimated_seconds = (self.estimated_seconds or 0.0) + estimate

    def cells(self) -> tuple[str, ...]:
        common = self.sizes.most_common(_SIZES_SHOWN)
        sizes = [size if count == self.launches else f"{size} ({count})" for size, count in common]
        if others := self.launches - sum(count for _, count in common):
            sizes.append(f"others ({others})")
        times = self.estimated_seconds, self.ran_seconds, self.program.build_seconds
        return self.name, f"{self.launches:,}", *map(_milliseconds, times), ", ".join(sizes)


class _Totals:
    """What all the contexts of this process have done."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._programs: dict[int, _Program] = {}  # by the hash of what was built
        self._built: dict[int, _Program] = {}  # by the identity of the result
        self._kernels: dict[tuple[int, str], _Kernel] = {}

    def add_build(self, request: BuildRequest, built: BuiltProgram, seconds: float) -> None:
        key = hash((request.step, request.inputs, request.options, *request.headers.items()))
        with self._lock:
            program = self._built[id(built)] = self._programs.setdefault(key, _Program())
            program.build_seconds += seconds

    def add_wait(self, launch: KernelLaunch, began: float) -> None:
        """Launches may wait together, and then the time counts once."""
        with self._lock:
            program, now = self._program_of(launch), time.perf_counter()
            program.build_seconds += now - max(began, program.waited_until)
            program.waited_until = now

    def _program_of(self, launch: KernelLaunch) -> _Program:
        return self._built.setdefault(id(launch.program), _Program())

    def add_launch(self, launch: KernelLaunch, seconds: float, counters: Counters) -> None:
        sizes = (launch.global_size, launch.local_size or ("auto",))
        size = "/".join("x".join(map(str, each)) for each in sizes)
        with self._lock:
            program = self._program_of(launch)
            key = id(program), launch.kernel
            self._kernels.setdefault(key, _Kernel(launch.kernel, program))
            self._kernels[key].add(size, seconds, counters)

    def render(self) -> str:
        with self._lock:
            kernels = sorted(
                self._kernels.values(), key=lambda k: -(k.estimated_seconds or k.ran_seconds)
            )
            rows = [_HEADINGS, *(kernel.cells() for kernel in kernels)]
        if not kernels:
            return "vc4rt report: no kernel was launched"
        widths = [max(len(row[column]) for row in rows) for column in range(len(_HEADINGS))]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), sizes])
            for name, *numbers, sizes in rows
        ]
        return "\n".join(["vc4rt report, with the times of all launches added up:", *lines])


class _TimedJob:
    def __init__(self, job: Job, launch: KernelLaunch, totals: _Totals) -> None:
        self._job, self._launch, self._totals = job, launch, totals
        self._seconds = 0.0
        if (pending := getattr(job, "pending", None)) and not pending.done():
            began = time.perf_counter()
            pending.add_done_callback(lambda _: totals.add_wait(launch, began))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._job, name)

    def advance(self, seconds: float) -> bool:
        began = time.perf_counter()
        try:
            return self._job.advance(seconds)
        finally:
            self._seconds += time.perf_counter() - began

    def close(self) -> None:
        try:
            self._totals.add_launch(self._launch, self._seconds, self._job.counters)
        finally:
            self._job.close()


_totals: dict[int, _Totals] = {}  # by process, so that a forked child reports only its own work


class Report:
    """All instances add to one table, which goes to standard error at exit."""

    @hookimpl
    def vc4rt_context_opened(self) -> None:
        _own_totals()

    @hookimpl(wrapper=True)
    def vc4rt_build(self, request: BuildRequest) -> Generator[None, Any, Any]:
        began = time.perf_counter()
        if (built := (yield)) is not None:
            _own_totals().add_build(request, built, time.perf_counter() - began)
        return built

    @hookimpl(wrapper=True)
    def vc4rt_launch(self, launch: KernelLaunch) -> Generator[None, Job, _TimedJob]:
        return _TimedJob((yield), launch, _own_totals())


def _own_totals() -> _Totals:
    return _totals.get(os.getpid()) or _totals.setdefault(os.getpid(), _Totals())


@atexit.register
def _print_report() -> None:
    if (totals := _totals.get(os.getpid())) and sys.stderr:
        print(totals.render(), file=sys.stderr, flush=True)


def _milliseconds(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds * 1e3:,.{3 if seconds < 0.1 else 0}f} ms"
