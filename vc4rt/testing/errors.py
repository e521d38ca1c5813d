"""What the explorer raises."""

from __future__ import annotations

from typing import Literal

Kind = Literal["race", "deadlock", "leak", "exception", "failed run"]  # the last is a program's


class Failure(AssertionError):
    """A schedule on which the scenario goes wrong. What it raised, if anything, is the cause."""

    def __init__(self, report: str, kind: Kind, schedule: str, timeline: str) -> None:
        super().__init__(report, kind, schedule, timeline)
        self.kind = kind
        self.schedule = schedule
        self.timeline = timeline  # in full; the report shortens a long one

    def __str__(self) -> str:
        return str(self.args[0])


class LeakError(AssertionError):
    """What `no_leaks` raises. The explorer reports it as a leak."""

    def __init__(self, message: str, origin: object) -> None:
        super().__init__(message)
        self.origin = origin  # of the first thing that is left


class ScheduleError(ValueError):
    """A schedule is malformed, is of another version, or no longer fits its scenario."""


class ScenarioError(RuntimeError):
    """A scenario cannot be explored, because something other than the schedule steers it."""

    @classmethod
    def nondeterministic(cls, difference: str) -> ScenarioError:
        return cls(
            f"the scenario is nondeterministic: {difference}\n"
            "It must do the same whenever the schedule is the same. Look for unseeded random "
            "numbers, the real clock, a set of objects, and state kept from an earlier run."
        )
