"""`explore` and `replay`."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, get_args, overload

import trio

from vc4rt.actors.governor import Governor
from vc4rt.errors import Error
from vc4rt.testing.apis import Api
from vc4rt.testing.errors import ScenarioError
from vc4rt.testing.exhaustive import exhaust
from vc4rt.testing.faults import EFFECTS, Fault, fault_names
from vc4rt.testing.guests.guest import here
from vc4rt.testing.reports import check_fit, difference, failure_of
from vc4rt.testing.run import Result
from vc4rt.testing.runner import ScenarioRunner
from vc4rt.testing.schedule import Schedule
from vc4rt.testing.settings import Settings
from vc4rt.testing.shrink import shrink
from vc4rt.testing.strategies import Follow, sample
from vc4rt.testing.trio_check import check_trio

if TYPE_CHECKING:
    import vc4rt

    TrioScenario = Callable[[vc4rt.Context], Awaitable[object]]
    AioScenario = Callable[[vc4rt.aio.Context], Awaitable[object]]
    SyncScenario = Callable[[vc4rt.sync.Context], object]

Strategy = Literal["mixed", "pct", "random", "exhaustive"]

_RUNS, _EXHAUSTIVE_RUNS = 200, 10_000
_REPEAT_EVERY = 50  # runs, to check that the scenario is deterministic


class _SearchOptions(TypedDict, total=False):
    runs: int | None
    seed: int
    strategy: Strategy
    faults: Iterable[Fault]


class _RunOptions(TypedDict, total=False):
    races: bool
    leaks: bool
    strict_flush: bool
    max_steps: int
    backend: str | object | None
    plugins: Iterable[str | object]
    profile: str | None
    kernel_timeout: float | None
    governor: Governor | None
    on_error: Callable[[Error], object] | None
    check: bool | None


class Options(_SearchOptions, _RunOptions, total=False):
    """The keywords of `explore` and `replay`, but for ``api``."""


@dataclass(frozen=True)
class Exploration:
    """What a search without a failure covered."""

    runs: int
    finished: bool  # an exhaustive search has tried every order; a sample never has


@overload
def explore(
    scenario: TrioScenario, *, api: Literal["trio"] = ..., **options: Unpack[Options]
) -> Exploration: ...
@overload
def explore(
    scenario: AioScenario, *, api: Literal["aio"], **options: Unpack[Options]
) -> Exploration: ...
@overload
def explore(
    scenario: SyncScenario, *, api: Literal["sync"], **options: Unpack[Options]
) -> Exploration: ...
def explore(
    scenario: Callable[[Any], object],
    *,
    api: Api = "trio",
    runs: int | None = None,
    seed: int = 0,
    strategy: Strategy = "mixed",
    faults: Iterable[str] = (),
    **options: Any,
) -> Exploration:
    """Run ``scenario(ctx)`` on many schedules, and raise `Failure` for the first bad one.

    ``api`` says whether ``ctx`` is of `vc4rt`, `vc4rt.aio` or `vc4rt.sync`. ``runs`` is 200 by
    default, or at most 10,000 for the exhaustive strategy. ``faults`` are names from `FAULTS`, or
    "cancel_task". The other options are ``races``, ``leaks``, ``strict_flush``, ``max_steps`` and
    those of `vc4rt.open_context`.
    """
    __tracebackhide__ = True
    _check_choice(strategy, "strategy", get_args(Strategy))
    if runs is None:
        runs = _EXHAUSTIVE_RUNS if strategy == "exhaustive" else _RUNS
    _check_count(runs, "runs", 1)
    _check_count(seed, "seed", 0)
    search = exhaust() if strategy == "exhaustive" else sample(strategy, seed)
    chooser = next(search)
    with closing(_runner(scenario, api, fault_names(faults), options)) as runner:
        for run in range(runs):
            result = runner.run(chooser)
            if result.finding or run % _REPEAT_EVERY == 0:
                _check_repeats(runner, result)
            if result.finding:
                result = shrink(runner.run, result)
                failure = failure_of(result)
                failure.add_note(f"Found on run {run + 1} of the {strategy} search, seed {seed}.")
                raise failure from result.error
            try:
                chooser = search.send(result.record)
            except StopIteration:
                return Exploration(run + 1, finished=True)
    return Exploration(runs, finished=False)


@overload
def replay(
    scenario: TrioScenario, schedule: str, *, api: Literal["trio"] = ..., **options: Unpack[Options]
) -> None: ...
@overload
def replay(
    scenario: AioScenario, schedule: str, *, api: Literal["aio"], **options: Unpack[Options]
) -> None: ...
@overload
def replay(
    scenario: SyncScenario, schedule: str, *, api: Literal["sync"], **options: Unpack[Options]
) -> None: ...
def replay(
    scenario: Callable[[Any], object], schedule: str, *, api: Api = "trio", **options: Any
) -> None:
    """Run one schedule again, given the options of `explore`. Those of the search do nothing."""
    __tracebackhide__ = True
    saved = Schedule.parse(schedule)
    options = {k: v for k, v in options.items() if k not in _SearchOptions.__annotations__}
    with closing(_runner(scenario, api, EFFECTS, options)) as runner:
        result = runner.run(Follow(saved.entries))
    check_fit(saved, result)
    if result.finding:
        raise failure_of(result) from result.error


def _runner(
    scenario: Callable[[Any], object], api: Api, faults: Collection[str], options: Mapping[str, Any]
) -> ScenarioRunner:
    _check_choice(api, "api", get_args(Api))
    if unknown := [name for name in options if name not in Options.__annotations__]:
        known = ", ".join([*Options.__annotations__, "api"])
        raise TypeError(f"no option is named {unknown[0]!r}; there are {known}")
    if trio.lowlevel.in_trio_run() or here.guest or (api == "aio" and asyncio._get_running_loop()):
        raise RuntimeError(
            "the explorer runs its own loop, so call it from a plain function that is no scenario"
        )
    if not _takes_one_argument(scenario):
        kind = "a plain" if api == "sync" else "an async"
        raise TypeError(f"scenario must be {kind} function that takes a context, not {scenario!r}")
    if "max_steps" in options:
        _check_count(options["max_steps"], "max_steps", 1)
    check_trio()
    return ScenarioRunner(scenario, api, Settings(faults, **options))


def _takes_one_argument(function: Any) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(None)
    except (TypeError, ValueError):
        return False
    return True


def _check_choice(value: object, name: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}; there are {', '.join(choices)}")


def _check_count(value: object, name: str, least: int) -> None:
    if not isinstance(value, int) or value < least:
        raise ValueError(f"{name} is {value!r}, and must be an integer of at least {least}")


def _check_repeats(runner: ScenarioRunner, first: Result) -> None:
    __tracebackhide__ = True
    second = runner.run(Follow(first.entries))
    if found := difference(first, second):
        raise ScenarioError.nondeterministic(found) from first.error or second.error
