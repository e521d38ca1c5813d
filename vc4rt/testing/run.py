"""One run of a scenario: what all its contexts and threads share, and the verdict on it."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

from vc4rt.testing.clock import VirtualClock
from vc4rt.testing.faults import Injector
from vc4rt.testing.findings import Finding, first_leaf, from_exception
from vc4rt.testing.schedule import Schedule, Step
from vc4rt.testing.settings import Settings
from vc4rt.testing.strategies import Chooser, RunRecord, Steps
from vc4rt.testing.timeline import Timeline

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


class Run:
    def __init__(self, settings: Settings, chooser: Chooser) -> None:
        self.settings = settings
        self.chooser = chooser
        self.clock = VirtualClock()
        self.timeline = Timeline()
        self.injector = Injector(settings.faults, chooser.faults, self.timeline)
        self.steps = Steps()
        self.object_ids = itertools.count(1)
        self.finding: Finding | None = None
        self.rows = 0  # of the timeline, up to the finding
        self.fatal: BaseException | None = None  # no fault of the scenario's: raised as it is
        self.judging = True  # what goes wrong from now on may be more than a consequence
        self.spoiled_device = False  # so the next run must open it anew
        self._error: BaseException | None = None
        settings.history.begin(self.timeline, self._note_race)
        settings.leak_check.begin()
        settings.platforms.begin(self.injector.allocate)

    def note(self, finding: Finding | None) -> None:
        if finding and not self.finding:
            self.finding, self.rows = finding, len(self.timeline.rows)

    def caught(self, error: BaseException) -> None:
        """The scenario, or a task, thread, callback or plugin of its, has raised this."""
        if type(leaf := first_leaf(error)).__name__ in _PASSED_ON:
            self.give_up(leaf)
        elif self.judging and self._error is None:
            self._error = error
            self.note(from_exception(error))

    def give_up(self, error: BaseException) -> None:
        self.fatal = self.fatal or error

    def result(self) -> Result:
        """Call this once every context has closed."""
        self.settings.platforms.end(self.spoiled_device)
        if self.fatal:
            raise self.fatal
        if self.settings.leaks and not self.finding:
            self.note(self.settings.leak_check.finding())
        steps = self.steps
        entries = dict.fromkeys(self.injector.injected, 1) | steps.holds
        record = RunRecord(steps.moves, self.injector.chances, steps.failure_free)
        rows = self.rows if self.finding else len(self.timeline.rows)
        return Result(record, entries, self.timeline, self.finding, rows, self._error)

    def _note_race(self, race: Finding) -> None:
        if self.settings.races and self.judging:
            if self.finding and self.finding.kind == "exception":
                self.finding = None  # the race is the likely cause, and says more
            self.note(race)
