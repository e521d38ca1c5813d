"""The world around one run: its clock, the device's work, and the faults that strike them."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

import trio

from vc4rt.errors import DeadlineError, DeviceLostError, Error, ErrorCode
from vc4rt.plugins.contracts import Job
from vc4rt.testing.faults import CANCEL_TASK
from vc4rt.testing.run import Run

_JOB_SECONDS = 1e-4  # of virtual time, whatever the job
_LONGEST_JOB = 30.0  # seconds of real time
_HUNG_SLICES = (0.01, 3600.0)  # each is twice the last, so any time limit comes in a few steps
_HOT, _HOT_SECONDS = 95.0, 1.0


class Environment:
    def __init__(
        self, run: Run, nursery: trio.Nursery, victims: dict[int, Callable[[], object]]
    ) -> None:
        self.clock = run.clock
        self.history = run.settings.history
        self.cancel: Callable[[], object] | None = (
            None  # how to, if faults may disturb the scenario
        )
        self.cancelled = False
        self.scenario_running = False  # the scenario has started and not ended
        self.closes_early = False  # as the scenario ends, with its commands still in flight
        self._run = run
        self._victims = victims
        self._nursery = nursery
        self._timeline = run.timeline
        self._injector = run.injector
        self._sensor = run.settings.sensor
        self._hot = False
        self._hung: dict[Job, float] = {}

    def cancel_scenario(self) -> None:
        self.cancelled = True
        if self.scenario_running and self.cancel:
            self.cancel()

    def pass_time(self, seconds: float) -> None:
        self.clock.now += seconds
        rows = self._timeline.rows
        if rows and rows[-1].who == "clock":
            rows.pop()
        self._timeline.add("clock", "clock", text=f"reaches {self.clock.now:.6g} s")

    def disturb(self, timer: float) -> bool:
        """Offer the faults that can come between any two steps, and say whether one came."""
        if not self._injector.allowed:
            return False
        strikes, before = self._injector.strikes, len(self._injector.injected)
        exposed = self.scenario_running and self.cancel is not None
        if strikes("timer", exposed and timer < math.inf):
            self.pass_time(timer)
        if strikes("cancel", exposed and not self.cancelled):
            self.cancel_scenario()
        if strikes("close", exposed and not self.cancelled):
            self.cancel_scenario()
            self.closes_early = True
        if CANCEL_TASK in self._injector.allowed:
            for task in self._injector.choose_victims(self._victims if exposed else ()):
                self._victims.pop(task)()
        if strikes("overheat", exposed and not self._hot):
            self._hot = True
            self._nursery.start_soon(self._cool_to, self._sensor.temperature)
            self._sensor.temperature = _HOT
        return len(self._injector.injected) > before

    async def run_job(self, job: Job, first: bool) -> bool:
        """Run a job to its end in one slice, since real slices end by the real clock."""
        if first:
            self._offer_faults(job)
        if seconds := self._hung.get(job):
            self._hung[job] = min(2 * seconds, _HUNG_SLICES[1])
            await trio.sleep(seconds)
            return False
        self.clock.now += _JOB_SECONDS
        deadline = time.monotonic() + _LONGEST_JOB
        try:
            while (left := deadline - time.monotonic()) > 0:
                if job.advance(left):
                    return True
        except DeviceLostError:
            self._run.spoiled_device = True
            raise
        raise DeadlineError(
            ErrorCode.OUT_OF_RESOURCES,
            f"the explorer runs a kernel in one step, and gave up after {_LONGEST_JOB:g} s of real "
            "time; to test a kernel that hangs, use faults=['timeout']",
        )

    def _offer_faults(self, job: Job) -> None:
        strikes = self._injector.strikes
        if strikes("device_lost"):
            raise DeviceLostError(ErrorCode.OUT_OF_RESOURCES, "an injected fault lost the device")
        if self.history.is_launching:
            if strikes("launch"):
                raise Error(ErrorCode.OUT_OF_RESOURCES, "an injected fault failed the launch")
            if strikes("timeout"):
                self._hung[job] = _HUNG_SLICES[0]

    async def _cool_to(self, temperature: float) -> None:
        try:
            await trio.sleep(_HOT_SECONDS)
        finally:
            self._sensor.temperature, self._hot = temperature, False
