"""``vc4rt explore``: run an unmodified OpenCL program on many schedules."""

from __future__ import annotations

import argparse
import math
import shlex
import sys
from contextlib import closing

from vc4rt.cli.terminal import CommandError, add_backend_option, add_limits_option, progress
from vc4rt.testing.errors import ScenarioError, ScheduleError
from vc4rt.testing.programs.journal import Orders
from vc4rt.testing.programs.runner import ProgramRunner
from vc4rt.testing.reports import check_fit, difference, failure_of
from vc4rt.testing.run import Result
from vc4rt.testing.schedule import Schedule
from vc4rt.testing.shrink import shrink
from vc4rt.testing.strategies import Chooser, Follow, sample

_FAULTS = ("allocation", "launch", "timeout", "device_lost")  # the rest need a scenario
_STALL_SECONDS, _TIMEOUT_SECONDS = 5.0, 60.0
_RUN_COST = 2500  # in steps of the shrinker's budget, which so allows about 40 runs
_THREADED = (
    "Several of the program's threads make OpenCL calls. The order in which those arrive is not "
    "the schedule's to decide, so a replay may go another way."
)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("command", nargs="*", metavar="-- COMMAND", help="the program and its arguments")
    add("--runs", type=int, default=50, metavar="N", help="schedules to try (default: %(default)s)")
    add("--seed", type=int, default=0, metavar="N", help="of the search (default: %(default)s)")
    add("--strategy", choices=("mixed", "pct", "random"), default="mixed")
    add("--fault", choices=_FAULTS, action="append", default=[], help="inject it; may be repeated")
    add("--replay", metavar="SCHEDULE", help="run this one schedule, and show the program's output")
    add("--no-races", action="store_true", help="let a race pass unless the program fails")
    add("--strict-flush", action="store_true", help="hold commands until a flush or a wait")
    add(
        "--stall",
        type=float,
        default=_STALL_SECONDS,
        metavar="SECONDS",
        help="how long another thread may take to end a wait (default: %(default)g)",
    )
    add(
        "--timeout",
        type=float,
        default=_TIMEOUT_SECONDS,
        metavar="SECONDS",
        help="the longest that one run may take (default: %(default)g)",
    )
    add_backend_option(parser)
    add_limits_option(parser)


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    try:
        saved = None if arguments.replay is None else Schedule.parse(arguments.replay)
        with progress("building the driver"):
            runner = _runner(arguments)
        with closing(runner):
            return _replay(runner, saved) if saved else _search(runner, arguments)
    except (ScenarioError, ScheduleError) as error:
        raise CommandError(str(error)) from error


def _check(arguments: argparse.Namespace) -> None:
    if not arguments.command:
        raise CommandError("give the program to explore, as in `vc4rt explore -- ./program`")
    if arguments.runs < 1 or arguments.seed < 0:
        raise CommandError("--runs must be at least 1, and --seed at least 0")
    if not (0 < arguments.stall < math.inf and 0 < arguments.timeout < math.inf):
        raise CommandError("--stall and --timeout must be positive numbers of seconds")


def _runner(arguments: argparse.Namespace) -> ProgramRunner:
    faults = arguments.fault if arguments.replay is None else _FAULTS

    def make_orders(chooser: Chooser, repeats: bool) -> Orders:
        races = not arguments.no_races
        return Orders(chooser, faults, races, arguments.strict_flush, arguments.stall, repeats)

    named = {"VC4RT_BACKEND": arguments.backend, "VC4RT_PROFILE": arguments.device_profile}
    variables = {name: value for name, value in named.items() if value}
    return ProgramRunner(arguments.command, variables, make_orders, arguments.timeout)


def _search(runner: ProgramRunner, arguments: argparse.Namespace) -> int:
    search = sample(arguments.strategy, arguments.seed)
    chooser = next(search)
    for number in range(1, arguments.runs + 1):
        _show(f"run {number} of {arguments.runs}")
        result = runner.run(chooser)
        if result.finding:
            _report(runner, result, arguments, number)
            return 1
        chooser = search.send(result.record)
    _show("")
    print(f"{arguments.runs} run{'s' * (arguments.runs > 1)} passed, seed {arguments.seed}.")
    if runner.threaded:
        print(_THREADED)
    return 0


def _report(runner: ProgramRunner, found: Result, arguments: argparse.Namespace, run: int) -> None:
    outputs = {id(found): (found, runner.output)}

    def run_again(chooser: Chooser) -> Result:
        _show(f"run {run} failed; looking for a shorter schedule, try {len(outputs)}")
        result = runner.run(chooser, repeats=True)
        outputs[id(result)] = result, runner.output
        return result

    assert found.finding is not None
    if runner.threaded:
        caveat = _THREADED
    elif differs := difference(found, run_again(Follow(found.entries))):
        caveat = f"The program does not repeat itself, so a replay may go another way: {differs}"
    else:
        timed_out = found.finding.places == (None,)  # and so would most of the tries
        caveat, found = "", found if timed_out else shrink(run_again, found, _RUN_COST)
    _show("")
    failure, (_, output) = failure_of(found), outputs[id(found)]
    if output:
        print(f"The program's output ended:\n{output}\n")
    print(failure)
    print(f"Found on run {run} of the {arguments.strategy} search, seed {arguments.seed}.")
    if caveat:
        print(caveat)
    print(f"Replay: {_replay_command(arguments, failure.schedule)}")


def _replay(runner: ProgramRunner, saved: Schedule) -> int:
    result = runner.run_in_view(Follow(saved.entries))
    if runner.threaded:
        print(_THREADED)
    else:
        check_fit(saved, result)
    print(failure_of(result) if result.finding else "The run passed.")
    return 1 if result.finding else 0


def _replay_command(arguments: argparse.Namespace, schedule: str) -> str:
    words = ["vc4rt", "explore", "--replay", schedule]
    words += ["--no-races"] * arguments.no_races + ["--strict-flush"] * arguments.strict_flush
    if arguments.stall != _STALL_SECONDS:
        words += ["--stall", f"{arguments.stall:g}"]
    if arguments.backend:
        words += ["--backend", arguments.backend]
    if arguments.device_profile:
        words += ["--device-profile", arguments.device_profile]
    return shlex.join([*words, "--", *arguments.command])


def _show(status: str) -> None:
    """On a terminal, each line of progress replaces the last."""
    if sys.stderr.isatty():
        print(f"\r\x1b[K{status}", end="", file=sys.stderr, flush=True)
    elif status:
        print(status, file=sys.stderr, flush=True)
