"""Puts the result of a run into words."""

from __future__ import annotations

from itertools import zip_longest

from vc4rt.testing.errors import Failure, ScheduleError
from vc4rt.testing.findings import from_exception
from vc4rt.testing.run import Result
from vc4rt.testing.schedule import Schedule


def failure_of(result: Result) -> Failure:
    finding, schedule = result.finding, str(result.schedule)
    assert finding is not None
    parts = [f"{finding.kind}: {finding.message}"]
    if result.error and (raised := from_exception(result.error)) != finding:
        parts.append(f"The scenario also raised {raised.message}")
    if result.rows:
        parts.append(result.timeline.render(result.rows, about=finding.events))
    parts.append(f"Schedule: {schedule}")
    return Failure("\n\n".join(parts), finding.kind, schedule, result.timeline.render(result.rows))


def check_fit(saved: Schedule, result: Result) -> None:
    """Refuse the replay of a schedule that has gone another way."""
    __tracebackhide__ = True
    if result.timeline.check(saved.check.rows) != saved.check:
        raise ScheduleError(
            "the schedule no longer fits the scenario: its commands, their wait lists or their "
            "order are not those that were recorded. If the scenario has changed, explore it "
            "again. If not, pass the options that explore had. This time it went:\n"
            + result.timeline.render(result.rows, about=())
        ) from (failure_of(result) if result.finding else None)


def difference(first: Result, second: Result) -> str | None:
    """How two runs of one schedule differ, if they do."""

    def both(one: str, other: str) -> str:
        return f"two runs of one schedule differ.\n  The first:  {one}\n  The second: {other}"

    rows = zip_longest(first.timeline.rows[: first.rows], second.timeline.rows[: second.rows])
    for pair in rows:
        if None in pair or pair[0].facts != pair[1].facts:
            return both(*(f"{row.who} {row.text}" if row else "goes no further" for row in pair))
    findings = (first.finding, second.finding)
    if first.finding.is_like(second.finding) if first.finding else not second.finding:
        steps = [[move.step for move in result.record.moves] for result in (first, second)]
        return None if steps[0] == steps[1] else "two runs of one schedule took different steps."
    return both(*(finding.message if finding else "passes" for finding in findings))
