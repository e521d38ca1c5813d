"""`explore` and `replay`."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import closing
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Literal, get_args

import trio

from vc4rt.testing.errors import Failure, ScenarioError, ScheduleError
from vc4rt.testing.exhaustive import exhaust
from vc4rt.testing.faults import EFFECTS, fault_names
from vc4rt.testing.findings import from_exception
from vc4rt.testing.run import Result, Runner, Scenario
from vc4rt.testing.schedule import Schedule
from vc4rt.testing.shrink import shrink
from vc4rt.testing.strategies import Follow, sample
from vc4rt.testing.trio_check import check_trio

Strategy = Literal["mixed", "pct", "random", "exhaustive"]

_SEARCH_OPTIONS = ("runs", "seed", "strategy", "faults")
_RUN_OPTIONS = (
    *("races", "leaks", "strict_flush", "max_steps"),
    *("backend", "plugins", "profile", "kernel_timeout", "governor", "on_error"),
)
_RUNS, _EXHAUSTIVE_RUNS = 200, 10_000
_REPEAT_EVERY = 50  # runs, to check that the scenario is deterministic


@dataclass(frozen=True)
class Exploration:
    """What a search without a failure covered."""

    runs: int
    finished: bool  # an exhaustive search has tried every order; a sample never has


def explore(
    scenario: Scenario,
    *,
    runs: int | None = None,
    seed: int = 0,
    strategy: Strategy = "mixed",
    faults: Iterable[str] = (),
    **options: Any,
) -> Exploration:
    """Run ``await scenario(ctx)`` on many schedules, and raise `Failure` for the first bad one.

    ``runs`` is 200 by default, or at most 10,000 for the exhaustive strategy. ``faults`` are names
    from `FAULTS`. The options are ``races``, ``leaks``, ``strict_flush``, ``max_steps`` and those
    of `vc4rt.open_context`.
    """
    __tracebackhide__ = True
    if strategy not in get_args(Strategy):
        raise ValueError(f"strategy is {strategy!r}; there are {', '.join(get_args(Strategy))}")
    if runs is None:
        runs = _EXHAUSTIVE_RUNS if strategy == "exhaustive" else _RUNS
    _check_count(runs, "runs", 1)
    _check_count(seed, "seed", 0)
    search = exhaust() if strategy == "exhaustive" else sample(strategy, seed)
    chooser = next(search)
    with closing(_runner(scenario, fault_names(faults), options)) as runner:
        for run in range(runs):
            result = runner.run(chooser)
            if result.finding or run % _REPEAT_EVERY == 0:
                _check_repeats(runner, result)
            if result.finding:
                result = shrink(runner, result)
                failure = _failure(result)
                failure.add_note(f"Found on run {run + 1} of the {strategy} search, seed {seed}.")
                raise failure from result.error
            try:
                chooser = search.send(result.record)
            except StopIteration:
                return Exploration(run + 1, finished=True)
    return Exploration(runs, finished=False)


def replay(scenario: Scenario, schedule: str, **options: Any) -> None:
    """Run one schedule again, given the options of `explore`. Those of the search do nothing."""
    __tracebackhide__ = True
    saved = Schedule.parse(schedule)
    options = {name: value for name, value in options.items() if name not in _SEARCH_OPTIONS}
    with closing(_runner(scenario, EFFECTS, options)) as runner:
        result = runner.run(Follow(saved.entries))
    if result.timeline.check(saved.check.rows) != saved.check:
        raise ScheduleError(
            "the schedule no longer fits the scenario: its commands, their wait lists or their "
            "order are not those that were recorded. If the scenario has changed, explore it "
            "again. If not, pass the options that explore had. This time it went:\n"
            + result.timeline.render(result.rows, about=())
        ) from (_failure(result) if result.finding else None)
    if result.finding:
        raise _failure(result) from result.error


def _runner(scenario: Scenario, faults: Collection[str], options: dict[str, Any]) -> Runner:
    if unknown := [name for name in options if name not in _RUN_OPTIONS]:
        known = ", ".join(_SEARCH_OPTIONS + _RUN_OPTIONS)
        raise TypeError(f"no option is named {unknown[0]!r}; there are {known}")
    if trio.lowlevel.in_trio_run():
        raise RuntimeError("the explorer runs trio itself, so call it from a plain function")
    if "max_steps" in options:
        _check_count(options["max_steps"], "max_steps", 1)
    check_trio()
    return Runner(scenario, faults, **options)


def _check_count(value: object, name: str, least: int) -> None:
    if not isinstance(value, int) or value < least:
        raise ValueError(f"{name} is {value!r}, and must be an integer of at least {least}")


def _check_repeats(runner: Runner, first: Result) -> None:
    __tracebackhide__ = True
    second = runner.run(Follow(first.entries))
    if difference := _difference(first, second):
        raise ScenarioError.nondeterministic(difference) from first.error or second.error


def _difference(first: Result, second: Result) -> str | None:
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


def _failure(result: Result) -> Failure:
    finding, schedule = result.finding, str(result.schedule)
    assert finding is not None
    parts = [f"{finding.kind}: {finding.message}"]
    if result.error and finding.kind != "exception":
        parts.append(f"The scenario also raised {from_exception(result.error).message}")
    if result.rows:
        parts.append(result.timeline.render(result.rows, about=finding.events))
    parts.append(f"Schedule: {schedule}")
    return Failure("\n\n".join(parts), finding.kind, schedule, result.timeline.render(result.rows))
