"""Runs the stored kernels against the clock, beside their estimates and beside numpy."""

from __future__ import annotations

import statistics
import struct
import time
import timeit
from typing import Any, NamedTuple

import numpy as np

from vc4rt.cli.selftest import stored
from vc4rt.cli.selftest.benchmarks import BENCHMARKS, Array, Case
from vc4rt.plugins.contracts import Argument, BuiltProgram, Counters, Span
from vc4rt.qpu.isa import LANES, QPUS
from vc4rt.testing.contract_rig import Rig, expect, expect_equal, finish, open_rig, read

CODES = ("general", "specialised")
LAUNCHES = 5000
_MOST_SECONDS = 60.0  # for those launches
_REPEATS, _WORTH_REPEATING = 3, 0.05  # seconds
_INTERPRETER_SLOWDOWN = 30


class Run(NamedTuple):
    seconds: float  # on the host's clock, with all of its own work
    counters: Counters


def launches_back_to_back(backend: object) -> dict[str, Any]:
    """Each builds on the one before, so one that is lost, repeated or overtaken shows."""
    with open_rig(backend) as rig:
        program, items = stored.load(rig, "chain"), QPUS * LANES
        values, expected = rig.buffer(np.zeros(items)), np.zeros(items, np.uint32)
        runs: list[Run] = []
        deadline = time.monotonic() + _MOST_SECONDS
        while len(runs) < LAUNCHES and time.monotonic() < deadline:
            arguments = values, struct.pack("<I", len(runs))
            expected = expected * np.uint32(3) + np.uint32(len(runs))
            runs.append(_launch(rig, program, arguments, (items,), None))
        expect_equal(read(values, np.uint32), expected, f"result of {len(runs):,} launches")
    times = [run.seconds for run in runs]
    measured = [run.counters.measured_seconds or 0 for run in runs]
    return {
        "launches": len(runs),
        "median_ms": _ms(statistics.median(times)),
        "worst_ms": _ms(max(times)),
        "median_measured_ms": _ms(statistics.median(measured)),
    }


def benchmark(name: str, backend: object) -> dict[str, Any]:
    """Return the figures of each run, by size and code."""
    figures: dict[str, Any] = {}
    for size in ("small",) if _is_interpreter(backend) else ("small", "large"):
        case, estimates = case_of(name, size), stored.estimates()[name][size]
        numpy_seconds, expected = _time_numpy(case)
        figures[size] = {"numpy_ms": _ms(numpy_seconds)}
        for code in CODES:
            with open_rig(backend) as rig:
                seconds, counters = run_case(rig, name, code, case, expected)
            figures[size][code] = {
                "estimated_ms": estimates[code],
                "measured_ms": _ms(counters.measured_seconds),
                "dispatches": counters.dispatches,
                "wall_ms": _ms(seconds),
            }
    return figures


def _is_interpreter(backend: object) -> bool:
    """An interpreter, such as the checked engine, would take hours over the large launches."""
    saxpy, part = BENCHMARKS["saxpy"], 8  # a small launch would only time the dispatch
    case = saxpy.case(saxpy.large // part)
    with open_rig(backend) as rig:
        seconds, counters = run_case(rig, "saxpy", "general", case, case.numpy())
    estimate: float = stored.estimates()["saxpy"]["large"]["general"] / part
    return 1000 * (counters.measured_seconds or seconds) > _INTERPRETER_SLOWDOWN * estimate


def case_of(name: str, size: str) -> Case:
    return BENCHMARKS[name].case(getattr(BENCHMARKS[name], size))


def run_case(rig: Rig, name: str, code: str, case: Case, expected: Array) -> Run:
    """Return the quickest run, and check each."""
    program = stored.load(rig, name, specialised=code == "specialised")
    arguments = tuple(_argument(rig, value) for value in case.arguments)
    output, blank = arguments[case.output], np.asarray(case.arguments[case.output])
    assert isinstance(output, Span)

    runs: list[Run] = []
    while not runs or (len(runs) < _REPEATS and runs[0].seconds < _WORTH_REPEATING):
        output.memory.write(0, blank.ravel().view(np.uint8))
        runs.append(_launch(rig, program, arguments, case.global_size, case.local_size))
        close = np.isclose(read(output, blank.dtype), expected.ravel(), 0, case.tolerance)
        wrong = np.count_nonzero(~close)
        complaint = f"{wrong:,} of {close.size:,} results of the {code} code are wrong"
        expect(wrong <= case.outliers * close.size, complaint)
    return min(runs, key=lambda run: run.counters.measured_seconds or run.seconds)


def _argument(rig: Rig, value: Array | np.generic | int) -> Argument:
    if isinstance(value, np.ndarray):
        return rig.buffer(value, value.dtype)
    return value if isinstance(value, int) else value.tobytes()


def _launch(
    rig: Rig,
    program: BuiltProgram,
    arguments: tuple[Argument, ...],
    size: tuple[int, ...],
    group: tuple[int, ...] | None,
) -> Run:
    start = time.perf_counter()
    finish(job := rig.launch(program, arguments, size, group), seconds=0.01)
    return Run(time.perf_counter() - start, job.counters)


def _time_numpy(case: Case) -> tuple[float, Array]:
    result = case.numpy()  # which also warms it up
    return min(timeit.repeat(case.numpy, number=1, repeat=_REPEATS)), result


def _ms(seconds: float | None) -> float | None:
    return round(1000 * seconds, 4) if seconds else None
