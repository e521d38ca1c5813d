"""Chooses which version of a kernel runs a launch: a stored one, a new one or the general one."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import wait
from functools import cached_property

from vc4rt import compiler, log
from vc4rt.cache import digest
from vc4rt.plugins.contracts import Counters, Job, KernelLaunch
from vc4rt.qpu.executable import Executable, Kernel, Version
from vc4rt.videocore import policy
from vc4rt.videocore.device import VideoCoreDevice
from vc4rt.videocore.jobs import KernelJob
from vc4rt.videocore.kernels import NativeKernel
from vc4rt.videocore.specialiser import Compilation, Mode, Specialiser


class Versions:
    """Those of one program's kernels."""

    def __init__(self, device: VideoCoreDevice, executable: Executable) -> None:
        self._device = device
        self._text = executable.text
        self._stored = executable.versions if device.mode is not Mode.NEVER else ()
        self._compiles = bool(self._text) and device.mode is not Mode.NEVER and compiler.available()
        looks_at_all = self._stored or device.mode is Mode.ALWAYS
        self._fewest_items = 0 if looks_at_all else policy.FEWEST_ITEMS

    def job(self, loaded: NativeKernel, launch: KernelLaunch) -> Job | None:
        """Return a job that runs specialised code, or None if the general code is to run."""
        if math.prod(launch.global_size) < self._fewest_items:
            return None
        device, signature, hints = self._device, loaded.kernel.signature, loaded.kernel.hints
        compiles = (
            self._compiles
            and hints
            and (device.mode is Mode.ALWAYS or policy.is_large(launch, signature, hints))
        )
        if not (compiles or self._stored):
            return None
        exact = policy.exact_shape(launch, signature)
        for version in self._stored:
            if version.kernel.signature.name == launch.kernel and version.shape.covers(exact):
                return KernelJob(device, launch, loaded.call(launch, version))
        if not (compiles and hints):
            return None
        shape = policy.shape_to_compile(exact, launch, hints)

        def start(kernel: Kernel | None) -> KernelJob:
            version = Version(shape, kernel) if kernel else None
            return KernelJob(device, launch, loaded.call(launch, version))

        try:
            compilation = device.specialiser.request(self._text, self._digest, launch.kernel, shape)
        except RuntimeError as error:  # no thread could start
            log.warning("specialising_failed", kernel=launch.kernel, error=str(error))
            return None
        return _WaitingJob(device.specialiser, compilation, start)

    @cached_property
    def _digest(self) -> str:
        return digest(self._text)


class _WaitingJob:
    """A launch that starts once its code has been compiled."""

    def __init__(
        self,
        specialiser: Specialiser,
        compilation: Compilation,
        start: Callable[[Kernel | None], KernelJob],
    ) -> None:
        self._specialiser, self._compilation, self._start = specialiser, compilation, start
        self._job: KernelJob | None = None
        self.pending = compilation.result

    @property
    def quick(self) -> bool:
        return self.pending.done() and self._started().quick

    def advance(self, seconds: float) -> bool:
        ready = self._job or wait([self.pending], min(seconds, 3600)).done
        return bool(ready) and self._started().advance(seconds)

    def _started(self) -> KernelJob:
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
