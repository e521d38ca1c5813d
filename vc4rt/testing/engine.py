"""One run of trio under the controlled scheduler, from its first step to the end of every task."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable

import trio

from vc4rt.testing import deadlocks
from vc4rt.testing.environment import Environment
from vc4rt.testing.faults import CANCEL_TASK
from vc4rt.testing.run import Run
from vc4rt.testing.scheduler import ControlledScheduler
from vc4rt.testing.tasks import Abandoned, TaskController

_STEPS_TO_CLOSE = 1000  # beyond the scenario's own limit


class _Here(threading.local):
    engine: Engine | None = None


_here = _Here()


def current_engine() -> Engine | None:
    """The one that runs on this thread."""
    return _here.engine


class Engine:
    controller: TaskController
    environment: Environment
    scheduler: ControlledScheduler
    nursery: trio.Nursery

    def __init__(self, run: Run) -> None:
        self.run = run
        self.closing = trio.Event()  # the verdict is in, so the scenario's context may close
        self.dismissed = trio.Event()  # whatever is left after that must end too
        self.on_closing: Callable[[], object] = lambda: None
        self.on_stall: Callable[[], bool] = lambda: False  # says whether to go on after all

    def drive(self, main: Callable[[], Awaitable[object]]) -> None:
        run, _here.engine = self.run, self
        try:
            trio.run(self._drive, main, clock=run.clock)
        except* (Abandoned, trio.TrioInternalError):  # what abandoned tasks leave in their wake
            if not (run.finding or run.fatal):
                raise
        finally:
            _here.engine = None

    @trio.lowlevel.enable_ki_protection
    async def _drive(self, main: Callable[[], Awaitable[object]]) -> None:
        run, settings = self.run, self.run.settings
        self.controller = controller = TaskController(CANCEL_TASK in settings.faults)
        async with trio.open_nursery() as self.nursery:
            self.environment = Environment(run, self.nursery, controller.victims)
            self.scheduler = ControlledScheduler(run, self.environment, controller)
            with controller:
                self.nursery.start_soon(main)
                try:
                    await self._play()
                    await self._wind_up()
                except BaseException as error:  # a task that waits for its turn would hang the run
                    run.give_up(error)
                    await controller.abandon_all()

    async def _take_steps(self, most: int) -> bool:
        try:
            return await self.scheduler.run(most)
        except BaseException as error:
            self.run.give_up(error)
            return False

    async def _play(self) -> None:
        run, settings = self.run, self.run.settings
        while (stalled := await self._take_steps(settings.max_steps)) and self.on_stall():
            pass
        if not stalled:
            self.note_stuck(
                f"the scenario has not ended after max_steps={settings.max_steps} steps"
            )
        elif self.environment.scenario_running:
            self.note_stuck("nothing can move")
        elif not run.injector.injected:  # after a fault, to walk away from a gate is fair
            run.note(deadlocks.stranded_commands(settings.history))

    def note_stuck(self, title: str) -> None:
        tasks = self.controller.tasks.values()
        self.run.note(deadlocks.stuck_tasks(title, tasks, self.run.settings.history))

    async def _wind_up(self) -> None:
        """Cancel what is left of the scenario, close its contexts, and end every task."""
        run, steps = self.run, self.run.settings.max_steps + _STEPS_TO_CLOSE
        self.scheduler.stop_choosing()
        run.injector.allowed = ()
        run.judging = not run.finding
        self.environment.cancel_scenario()
        self.closing.set()
        self.on_closing()
        stalled = await self._take_steps(steps)
        if self.controller.tasks:
            self.dismissed.set()
            await self._take_steps(steps if stalled else _STEPS_TO_CLOSE)
        if self.controller.tasks:
            self.note_stuck("the context cannot close")
            run.judging = False
            run.spoiled_device = True  # its memory may never be freed
            await self.controller.abandon_all()
