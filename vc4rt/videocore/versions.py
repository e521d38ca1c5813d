"""Chooses which version of a kernel runs a launch: a stored one, a new one or the general one."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import wait
from functools import cached_property

from vc4rt import compiler, log
from vc4rt.cache import digest
from vc4rt.compiler.recording import recorded_versions
from vc4rt.plugins.contracts import Counters, Job, KernelLaunch
from vc4rt.qpu.executable import Executable, Kernel, Version
from vc4rt.videocore import policy
from vc4rt.videocore.specialiser import Compilation, Mode, Specialiser

Start = Callable[[Version | None], Job]  # makes the job for a version, or for the general code


class Versions:
    """Those of one program's kernels. The choice needs no machine, so a remote client makes it."""

    def __init__(self, executable: Executable, mode: Mode, specialiser: Specialiser) -> None:
        self._mode, self._specialiser = mode, specialiser
        self._kernels = {kernel.signature.name: kernel for kernel in executable.kernels}
        self._text = executable.text
        stored = executable.versions + recorded_versions(self._text, specialiser.profile)
        self._stored = stored if mode is not Mode.NEVER else ()
        self._compiles = bool(self._text) and mode is not Mode.NEVER and compiler.available()
        looks_at_all = self._stored or mode is Mode.ALWAYS
        self._fewest_items = 0 if looks_at_all else policy.FEWEST_ITEMS

    def job(self, launch: KernelLaunch, start: Start) -> Job:
        if math.prod(launch.global_size) < self._fewest_items:
            return start(None)
        general = self._kernels[launch.kernel]
        signature, hints = general.signature, general.hints
        compiles = (
            self._compiles
            and hints
            and (self._mode is Mode.ALWAYS or policy.is_large(launch, signature, hints))
        )
        if not (compiles or self._stored):
            return start(None)
        exact = policy.exact_shape(launch, signature)
        for version in self._stored:
            if version.kernel.signature.name == launch.kernel and version.shape.covers(exact):
                return start(version)
        if not (compiles and hints):
            return start(None)
        shape = policy.shape_to_compile(exact, launch, hints)
        try:
            compilation = self._specialiser.request(self._text, self._digest, launch.kernel, shape)
        except RuntimeError as error:  # no thread could start
            log.warning("specialising_failed", kernel=launch.kernel, error=str(error))
            return start(None)
        return _WaitingJob(
            self._specialiser,
            compilation,
            lambda kernel: start(Version(shape, kernel) if kernel else None),
        )

    @cached_property
    def _digest(self) -> str:
        return digest(self._text)


class _WaitingJob:
    """A launch that starts once its code has been compiled."""

    def __init__(
        self,
        specialiser: Specialiser,
        compilation: Compilation,
        start: Callable[[Kernel | None], Job],
    ) -> None:
        self._specialiser, self._compilation, self._start = specialiser, compilation, start
        self._job: Job | None = None
        self.pending = compilation.result

    @property
    def quick(self) -> bool:
        return self.pending.done() and self._started().quick

    def advance(self, seconds: float) -> bool:
        ready = self._job or wait([self.pending], min(seconds, 3600)).done
        return bool(ready) and self._started().advance(seconds)

    def _started(self) -> Job:
        self._job = self._job or self._start(self.pending.result())
        return self._job

    @property
    def counters(self) -> Counters:
        return self._job.counters if self._job else Counters()

    @property
    def output(self) -> str:
        return self._job.output if self._job else ""

    def close(self) -> None:
        self._specialiser.release(self._compilation)
        if self._job:
            self._job.close()
