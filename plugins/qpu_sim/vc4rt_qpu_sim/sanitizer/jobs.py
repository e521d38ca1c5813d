"""Launches under inspection. The QPU code still gives the results, so they cannot differ."""

from __future__ import annotations

import warnings
import zlib
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

from vc4rt.compiler.llvm.module import Module, UnsupportedError
from vc4rt.compiler.llvm.parser import parse
from vc4rt.errors import CheckError, Error, ErrorCode
from vc4rt.plugins.contracts import Counters, Footprint, Job, KernelLaunch
from vc4rt.plugins.pending import after_both
from vc4rt_qpu_sim.fast import toolchain
from vc4rt_qpu_sim.fast.runtime import in_background
from vc4rt_qpu_sim.sanitizer.bytecode import Progress
from vc4rt_qpu_sim.sanitizer.checker import Checker, Region, regions_of
from vc4rt_qpu_sim.sanitizer.library import library
from vc4rt_qpu_sim.sanitizer.report import Report
from vc4rt_qpu_sim.sanitizer.translator import Bytecode, Translator

Footprints = Mapping[int, Footprint] | None

_MOST_TEXT_BYTES = 256 << 20
_FOOTPRINT_SECONDS = 60.0  # a kernel that waits for a later group ends only on the QPUs


def inspected(job: Job, launch: KernelLaunch, unoptimised: bytes, budget: int) -> Job:
    """``unoptimised`` is as in `Executable`, and ``budget`` bounds the shadow memory."""
    assert launch.inspection
    kind = _CheckedJob if launch.inspection.checks else _TracedJob
    return kind(job, launch, unoptimised, budget)


@lru_cache(maxsize=8)
def _module(unoptimised: bytes) -> Module:
    return parse(zlib.decompressobj().decompress(unoptimised, _MOST_TEXT_BYTES).decode())


@lru_cache(maxsize=256)
def _bytecode(unoptimised: bytes, kernel: str) -> Bytecode | str:
    """Return the kernel's bytecode, or else the reason why there is none."""
    if not unoptimised:
        return "its binary was not built in check mode"
    if not toolchain.available():
        return "that needs the ziglang package, on x86-64 or AArch64"
    library()
    try:
        return Translator(_module(unoptimised)).kernel(kernel)
    except UnsupportedError as error:
        return f"it has {error}"


class _InspectedJob:
    def __init__(self, job: Job, launch: KernelLaunch, unoptimised: bytes, budget: int) -> None:
        self._job, self._launch, self._unoptimised, self._budget = job, launch, unoptimised, budget
        self._footprints: Callable[[], Footprints] = lambda: None
        self.pending: Future[Any] | None = getattr(job, "pending", None)

    @property
    def counters(self) -> Counters:
        return replace(self._job.counters, footprints=self._footprints)

    @property
    def output(self) -> str:
        return self._job.output

    def close(self) -> None:
        self._job.close()


class _TracedJob(_InspectedJob):
    """Keeps the buffers as they were, to work the footprints out if a race is ever suspected."""

    _has_started = False

    @property
    def quick(self) -> bool:
        return self._job.quick

    def advance(self, seconds: float) -> bool:
        if not self._has_started:
            self._has_started = True
            copies = [replace(each, data=each.data.copy()) for each in regions_of(self._launch)]
            trace = partial(_trace, self._launch, self._unoptimised, copies, self._budget)
            self._footprints = cache(trace)
        return self._job.advance(seconds)


def _trace(
    launch: KernelLaunch, unoptimised: bytes, copies: list[Region], budget: int
) -> Footprints:
    if isinstance(code := _bytecode(unoptimised, launch.kernel), str):
        return None
    checker = Checker(code, launch, copies, budget)
    return checker.footprints() if checker.advance(_FOOTPRINT_SECONDS) == Progress.ENDED else None


class _CheckedJob(_InspectedJob):
    """Checks the whole launch first. One with a fault never runs, and so changes nothing."""

    quick = False

    def __init__(self, job: Job, launch: KernelLaunch, unoptimised: bytes, budget: int) -> None:
        super().__init__(job, launch, unoptimised, budget)
        self._code = in_background(partial(_bytecode, unoptimised, launch.kernel))
        self._checker: Checker | None = None
        self._is_checked = False
        self.pending = after_both(self._code, self.pending)

    def advance(self, seconds: float) -> bool:
        if self._is_checked:
            return self._job.advance(seconds)
        if isinstance(code := self._code.result(), str):
            message = f"kernel {self._launch.kernel} is not checked inside: {code}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
            self._is_checked = True
        else:
            self._checker = self._checker or Checker(
                code, self._launch, regions_of(self._launch), self._budget
            )
            if (progress := self._checker.advance(seconds)) != Progress.PAUSED:
                self._conclude(self._checker, progress)
        return False

    def close(self) -> None:
        if self._checker:
            self._checker.close()
        super().close()

    def _conclude(self, checker: Checker, progress: Progress) -> None:
        if report := Report(_module(self._unoptimised), checker).text():
            raise CheckError(ErrorCode.INVALID_OPERATION, report)
        if progress == Progress.TOO_LARGE:
            raise Error(
                ErrorCode.OUT_OF_HOST_MEMORY,
                f"kernel {self._launch.kernel} is too large to check within {self._budget:,} "
                "bytes of shadow memory; launch it on less data, or raise VC4RT_CHECK_MEMORY",
            )
        footprints = checker.footprints()
        self._footprints, self._is_checked = lambda: footprints, True
        checker.close()
