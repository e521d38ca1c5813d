"""Runs a scenario once under the controlled scheduler, and says what happened."""

from __future__ import annotations

import gc
import inspect
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import trio

from vc4rt.api.context import Context, open_context
from vc4rt.plugins import discovery
from vc4rt.testing import deadlocks
from vc4rt.testing.clock import VirtualClock
from vc4rt.testing.environment import Environment, Sensor
from vc4rt.testing.faults import Injector
from vc4rt.testing.findings import Finding, first_leaf, from_exception
from vc4rt.testing.history import History
from vc4rt.testing.leaks import LeakCheck
from vc4rt.testing.reuse import ReusedPlatform
from vc4rt.testing.schedule import Schedule, Step
from vc4rt.testing.scheduler import ControlledScheduler
from vc4rt.testing.strategies import Chooser, RunRecord
from vc4rt.testing.tasks import Abandoned, TaskController
from vc4rt.testing.timeline import Timeline

Scenario = Callable[[Context], Awaitable[object]]

_STEPS_TO_CLOSE = 1000  # beyond the scenario's own limit
# By name, so as to import no test framework. These end the exploration, and are no failure.
_PASSED_ON = ("KeyboardInterrupt", "SystemExit", "SkipTest", "Skipped", "XFailed", "Exit")


@dataclass(frozen=True)
class Result:
    record: RunRecord
    entries: Mapping[Step, int]  # of its schedule
    timeline: Timeline
    finding: Finding | None
    rows: int  # of the timeline, up to the finding
    error: BaseException | None  # what the scenario raised

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.entries, self.timeline.check(self.rows))


class Runner:
    """What the runs of one scenario share. Close it after the last."""

    def __init__(
        self,
        scenario: Scenario,
        faults: Collection[str],
        *,
        races: bool = True,
        leaks: bool = True,
        strict_flush: bool = False,
        max_steps: int = 50_000,
        backend: object = None,
        plugins: Iterable[object] = (),
        profile: str | None = None,
        **context_options: Any,
    ) -> None:
        self.scenario, self.faults, self.context_options = scenario, faults, context_options
        self.races, self.leaks = races, leaks
        self.strict_flush, self.max_steps = strict_flush, max_steps
        self.history, self.leak_check = History(), LeakCheck()
        if isinstance(plugins, str):
            raise TypeError(f"plugins must be a list, such as [{plugins!r}]")
        # A real sensor would steer the run, so a made-up one always answers before the backend.
        add_ons = [discovery.load(plugin) for plugin in ("fake_thermal", *plugins)]
        self.sensor = cast(Sensor, [a for a in add_ons if isinstance(a, type(add_ons[0]))][-1])
        self.platform = ReusedPlatform(backend, [*add_ons, self.history, self.leak_check], profile)

    def run(self, chooser: Chooser) -> Result:
        collecting = gc.isenabled()
        gc.disable()  # collecting a handle releases it, at a moment that no schedule decides
        try:
            return _Run(self, chooser).result()
        finally:
            if collecting:
                gc.enable()

    def close(self) -> None:
        self.platform.cache.close()


class _Run:
    def __init__(self, runner: Runner, chooser: Chooser) -> None:
        self._runner = runner
        self._chooser = chooser
        self._clock = VirtualClock()
        self._timeline = Timeline()
        self._injector = Injector(runner.faults, chooser.faults, self._timeline)
        self._finding: Finding | None = None
        self._rows = 0
        self._error: BaseException | None = None
        self._fatal: BaseException | None = None  # no fault of the scenario's: raised as it is
        self._closing = trio.Event()
        self._opened = self._judging = False

    def result(self) -> Result:
        try:
            trio.run(self._drive, clock=self._clock)
        except* (Abandoned, trio.TrioInternalError):  # what abandoned tasks leave in their wake
            if not (self._finding or self._fatal):
                raise
        if self._environment.device_is_lost:
            self._runner.platform.cache.close()
        if self._fatal:
            raise self._fatal
        if self._runner.leaks and not self._finding:
            self._note(self._runner.leak_check.finding())
        entries = dict.fromkeys(self._injector.injected, 1) | self._scheduler.holds
        record = RunRecord(
            self._scheduler.moves, self._injector.chances, self._scheduler.failure_free
        )
        rows = self._rows if self._finding else len(self._timeline.rows)
        return Result(record, entries, self._timeline, self._finding, rows, self._error)

    @trio.lowlevel.enable_ki_protection
    async def _drive(self) -> None:
        runner = self._runner
        self._controller = controller = TaskController()
        runner.history.begin(controller, self._timeline, self._note_race)
        async with trio.open_nursery() as nursery:
            self._environment = Environment(
                nursery, self._clock, runner.history, self._timeline, self._injector, runner.sensor
            )
            self._scheduler = ControlledScheduler(
                self._environment, controller, self._chooser, runner.strict_flush
            )
            runner.platform.cache.before_allocation = self._environment.allocate
            trio.lowlevel.add_instrument(controller)
            nursery.start_soon(self._hold_context, nursery)
            self._judging = True
            self._judge_stall(await self._run_scheduler(runner.max_steps))
            await self._wind_up()
            trio.lowlevel.remove_instrument(controller)

    async def _run_scheduler(self, most_steps: int) -> bool:
        try:
            return await self._scheduler.run(most_steps)
        except BaseException as error:
            self._fatal = self._fatal or error
            return False

    def _judge_stall(self, stalled: bool) -> None:
        history, tasks = self._runner.history, self._controller.tasks.values()
        if not stalled:
            title = f"the scenario has not ended after max_steps={self._runner.max_steps} steps"
            self._note(deadlocks.stuck_tasks(title, tasks, history))
        elif self._environment.scenario_running:
            self._note(deadlocks.stuck_tasks("nothing can move", tasks, history))
        elif not self._injector.injected:  # after a fault, to walk away from a gate is fair
            self._note(deadlocks.stranded_commands(history))

    async def _wind_up(self) -> None:
        """Cancel what is left of the scenario, close the context, and end every task."""
        steps = self._runner.max_steps + _STEPS_TO_CLOSE
        self._scheduler.stop_choosing()
        self._injector.allowed = ()
        self._judging = not self._finding
        self._environment.scope.cancel()
        self._closing.set()
        await self._run_scheduler(steps)
        if tasks := self._controller.tasks.values():
            title = "the context cannot close"
            self._note(deadlocks.stuck_tasks(title, tasks, self._runner.history))
            self._judging = False
            self._environment.device_is_lost = True  # its memory may never be freed
            await self._controller.abandon_all()

    async def _hold_context(self, nursery: trio.Nursery) -> None:
        """The scenario has a task of its own, so the context can close even if that is stuck."""
        runner = self._runner
        try:
            async with open_context(
                device=runner.platform.device, scheduler=self._scheduler, **runner.context_options
            ) as context:
                self._opened = True
                nursery.start_soon(self._run_scenario, context, name="scenario")
                await self._closing.wait()
        except BaseException as error:
            if self._opened:
                self._caught(error)  # from a callback or a plugin
            else:
                self._fatal = error

    async def _run_scenario(self, context: Context) -> None:
        environment = self._environment
        environment.scenario_running = True
        try:
            with environment.scope:
                await self._call_scenario(context)
        except BaseException as error:
            self._caught(error)
        environment.scenario_running = False
        environment.history.scenario_returned = True
        if environment.closes_early:
            self._closing.set()

    def _call_scenario(self, context: Context) -> Awaitable[object]:
        """A scenario that cannot even be called is a misuse, and no schedule's fault."""
        scenario = self._runner.scenario
        try:
            if not inspect.isawaitable(started := scenario(context)):
                raise TypeError(f"it returned {type(started).__name__}")
        except TypeError as cause:
            message = f"scenario must be an async function that takes a context: {cause}"
            self._fatal = TypeError(message)
            raise
        return started

    def _caught(self, error: BaseException) -> None:
        if type(leaf := first_leaf(error)).__name__ in _PASSED_ON:
            self._fatal = self._fatal or leaf
        elif self._judging and self._error is None:
            self._error = error
            self._note(from_exception(error))

    def _note_race(self, race: Finding) -> None:
        if self._runner.races and self._judging:
            if self._finding and self._finding.kind == "exception":
                self._finding = None  # the race is the likely cause, and says more
            self._note(race)

    def _note(self, finding: Finding | None) -> None:
        if finding and not self._finding:
            self._finding, self._rows = finding, len(self._timeline.rows)
