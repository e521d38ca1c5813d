"""The plugin: settings, and the choice of engine."""

from __future__ import annotations

import os
from typing import Literal

from vc4rt import log
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Job, KernelLaunch
from vc4rt.plugins.hookspecs import hookimpl
from vc4rt.videocore.backend import VideoCoreBackend
from vc4rt.videocore.description import Chip
from vc4rt.videocore.device import VideoCoreDevice
from vc4rt.videocore.program import Program
from vc4rt_qpu_sim.machine import MAX_MEMORY, Engine, SimulatedMachine
from vc4rt_qpu_sim.ram import Ram

DEFAULT_MEMORY = 256 << 20
DEFAULT_SHADOW_MEMORY = 2 << 30
MIN_MEMORY = 64 << 10
ENGINES = ("fast", "checked")


class QpuSimulator(VideoCoreBackend):
    """A simulated VideoCore IV.

    ``engine`` and ``memory`` (in bytes) default to ``VC4RT_SIM_ENGINE`` and ``VC4RT_SIM_MEMORY``.
    ``seed`` and ``strict`` concern the checked engine, and ``threads`` the fast one.
    """

    def __init__(
        self,
        engine: Literal["fast", "checked"] | None = None,
        *,
        memory: int | None = None,
        seed: int = 0,
        strict: bool = True,
        threads: int | None = None,
    ) -> None:
        self.engine = engine or os.environ.get("VC4RT_SIM_ENGINE") or None
        if self.engine not in (None, *ENGINES):
            raise _invalid("engine (VC4RT_SIM_ENGINE)", self.engine, '"fast" or "checked"')
        if memory is None:
            memory = _bytes_setting("VC4RT_SIM_MEMORY", DEFAULT_MEMORY)
        if not isinstance(memory, int) or not MIN_MEMORY <= memory <= MAX_MEMORY:
            wanted = f"from {MIN_MEMORY:,} to {MAX_MEMORY:,} bytes"
            raise _invalid("memory (VC4RT_SIM_MEMORY)", memory, wanted)
        if not isinstance(seed, int) or seed < 0:
            raise _invalid("seed", seed, "an integer, 0 or more")
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise _invalid("threads", threads, "an integer, 1 or more")
        self.memory, self.seed, self.strict, self.threads = memory, seed, strict, threads
        self._shadow_memory = _bytes_setting("VC4RT_CHECK_MEMORY", DEFAULT_SHADOW_MEMORY)

    def chip(self) -> Chip:
        return Chip("VideoCore IV (simulated)", self.memory)

    def open_machine(self) -> SimulatedMachine:
        return SimulatedMachine(self.memory, self._make_engine)

    @hookimpl
    def vc4rt_launch(self, device: VideoCoreDevice, launch: KernelLaunch) -> Job:
        assert isinstance(launch.program, Program)
        job = launch.program.job(launch)
        if launch.inspection is None:
            return job
        from vc4rt_qpu_sim.sanitizer import inspected

        return inspected(job, launch, launch.program.unoptimised, self._shadow_memory)

    def _make_engine(self, ram: Ram) -> Engine:
        # Each engine is imported on use, since merely listing the plugins must be quick.
        if self.engine != "checked":
            from vc4rt_qpu_sim import fast

            if fast.available():
                return fast.FastEngine(ram, self.threads)
            cause = "the fast engine needs the ziglang package, on x86-64 or AArch64"
            if self.engine == "fast":
                raise Error(ErrorCode.DEVICE_NOT_AVAILABLE, cause)
            log.warning("engine_unavailable", cause=cause, using="checked")
        from vc4rt_qpu_sim.checked import CheckedEngine

        return CheckedEngine(ram, self.seed, self.strict)


def _bytes_setting(name: str, default: int) -> int:
    setting = os.environ.get(name) or str(default)
    if not (setting.isdecimal() and int(setting) < 1 << 63):
        raise _invalid(name, setting, "a number of bytes")
    return int(setting)


def _invalid(name: str, value: object, wanted: str) -> Error:
    return Error(ErrorCode.INVALID_VALUE, f"the simulator's {name} must be {wanted}, not {value!r}")
