"""Runs a scenario once, and sees to it that no context escapes the explorer meanwhile."""

from __future__ import annotations

import contextvars
import gc
import threading
from collections.abc import Callable
from typing import Any

from vc4rt.actors.scheduler import Scheduler
from vc4rt.api.device import Device
from vc4rt.core import supervision
from vc4rt.core.session import open_sessions
from vc4rt.testing.apis import PLAYERS, Api
from vc4rt.testing.engine import current_engine
from vc4rt.testing.errors import ScenarioError
from vc4rt.testing.run import Result, Run
from vc4rt.testing.scheduler import ControlledScheduler
from vc4rt.testing.settings import Settings
from vc4rt.testing.strategies import Chooser

_one_run_at_a_time = threading.Lock()  # since each takes over every context that opens
_OUTSIDE = (
    "a context that was opened before this run has been used in it, where the explorer cannot "
    "watch it. Pass the scenario's context to the code under test, or let it open a new one "
    "in each run"
)


class ScenarioRunner:
    """Close it after the last run."""

    def __init__(self, scenario: Callable[[Any], object], api: Api, settings: Settings) -> None:
        self._scenario, self._play, self._settings = scenario, PLAYERS[api], settings
        self._bystanders = open_sessions()

    def run(self, chooser: Chooser) -> Result:
        with _one_run_at_a_time:
            collecting = gc.isenabled()
            gc.disable()  # collecting a handle releases it, at a moment that no schedule decides
            try:
                run, before = Run(self._settings, chooser), self._work_of_bystanders()
                supervision.supervisor = Supervisor(run)
                contextvars.copy_context().run(self._play, run, self._scenario)
                if self._work_of_bystanders() != before:
                    run.give_up(ScenarioError(_OUTSIDE))
                supervision.supervisor = None
                return run.result()
            finally:
                supervision.supervisor = None
                if collecting:
                    gc.enable()

    def close(self) -> None:
        self._settings.platforms.close()

    def _work_of_bystanders(self) -> list[tuple[int, int]]:
        """A context that is open already may be reached on its own thread, as by PyOpenCL."""
        return [(s.device.busy, len(s.system.unfinished)) for s in self._bystanders]


class Supervisor:
    """Has each context that opens during a run explored, or else ends the exploration."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.check = run.settings.context_options.get("check")

    def adopt(
        self, backend: object, plugins: Any, profile: str | None, device: Device | None
    ) -> tuple[Device, Scheduler]:
        if (engine := current_engine()) is None:
            error = ScenarioError(
                "a context was opened where the explorer cannot watch it: in a second run of trio, "
                "on a thread that it does not steer, or through the ICD. A scenario that starts "
                "threads needs api='sync' or api='aio', and PyOpenCL needs `vc4rt explore`"
            )
            self._run.give_up(error)
            raise error
        platform = self._run.settings.platforms.like(backend, plugins, profile, device)
        return platform.device, engine.scheduler

    def note_refusal(self, scheduler: Scheduler) -> None:
        if not (isinstance(scheduler, ControlledScheduler) and scheduler.belongs_to(self._run)):
            self._run.give_up(ScenarioError(_OUTSIDE))
