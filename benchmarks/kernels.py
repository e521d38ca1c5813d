"""The nine kernels in `benchmarks/workloads/textbook` are written as for any other GPU, with large
groups, local tiles, barriers and private arrays. A kernel's floor is the time for its operations at
24 G a second, or for moving each buffer once at 1.12 GB/s, whichever is longer. For scale,
the published 28.3 ms of py-videocore's hand-written sgemm is 3.2 times its floor.

The eleven workloads run at their `full` size. They are compared with the estimates for the
release, which are kept in `benchmarks/workloads/release_baseline.json`.

Each kernel runs on the simulator as it does by default, and again with `VC4RT_SPECIALISE=never`,
which gives its general code. The time to specialise is the only one here that is not an estimate.
It is how much longer the first launch takes than the second on this machine, with an empty cache.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple
from unittest.mock import patch

import trio

import vc4rt
from benchmarks.section import Figure, Options, step
from benchmarks.workloads import cases, textbook
from benchmarks.workloads.launch import Launch

RELEASE = json.loads(Path(cases.__file__).with_name("release_baseline.json").read_bytes())


class Result(NamedTuple):
    estimated_ms: float
    specialising_seconds: float


def measure(options: Options) -> Iterator[Figure]:
    yield from _textbook_kernels()
    yield from _workloads()


def _textbook_kernels() -> Iterator[Figure]:
    ratios, general_ratios = {}, []
    for name in textbook.NAMES:
        (ours, general), floor = _run_both(textbook.make(name)), textbook.floor(name) * 1e3
        ratios[name] = ours.estimated_ms / floor
        general_ratios.append(general.estimated_ms / floor)
        cell = partial(Figure, workload=name, table="Textbook kernels")
        yield cell("Time on a Pi (estimate)", ours.estimated_ms, "ms")
        yield cell("Times its floor", ratios[name], "x")
        yield cell("General code (estimate)", general.estimated_ms, "ms")
        yield cell("Time to specialise", ours.specialising_seconds, "s")
    name, worst = "Textbook kernels over their floors", max(ratios, key=ratios.__getitem__)
    mean, note = geometric_mean(ratios.values()), _general(geometric_mean(general_ratios))
    yield Figure(f"{name}, geometric mean (estimate)", mean, "x", at_most=12, note=note)
    yield Figure(f"{name}, worst (estimate)", ratios[worst], "x", at_most=60, note=worst)


def _workloads() -> Iterator[Figure]:
    times, gains, general_gains = {}, {}, []
    for name in cases.NAMES:
        (ours, general), before = _run_both(cases.make(name, "full")), RELEASE["workloads"][name]
        times[name], gains[name] = ours.estimated_ms, before / ours.estimated_ms
        general_gains.append(before / general.estimated_ms)
        cell = partial(Figure, workload=name, table="Workloads at `full`")
        yield cell("Time on a Pi (estimate)", ours.estimated_ms, "ms")
        yield cell("Faster than the release", gains[name], "x")
        yield cell("General code (estimate)", general.estimated_ms, "ms")
        yield cell("Time to specialise", ours.specialising_seconds, "s")
    name, worst = "Workloads, faster than the release", min(gains, key=gains.__getitem__)
    mean, note = geometric_mean(gains.values()), _general(geometric_mean(general_gains))
    yield Figure(f"{name}, geometric mean (estimate)", mean, "x", at_least=2, note=note)
    note = f"{worst}: {times[worst]:.4f} ms against {RELEASE['workloads'][worst]:.4f} ms"
    yield Figure(f"{name}, worst (estimate)", gains[worst], "x", at_least=1, note=note)
    ratio = times["rgb_to_gray"] / (textbook.memory_floor(cases.make("rgb_to_gray", "full")) * 1e3)
    yield Figure("rgb_to_gray over its memory floor (estimate)", ratio, "x", at_most=2)


def _general(ratio: float) -> str:
    return f"general code: {ratio:.3g}x"


def _run_both(case: cases.Case) -> tuple[Result, Result]:
    """Return the results by default and for the general code."""
    step(case.name)
    default = trio.run(_run, case)
    with patch.dict(os.environ, VC4RT_SPECIALISE="never"):
        return default, trio.run(_run, case)


async def _run(case: cases.Case) -> Result:
    async with vc4rt.open_context("qpu_sim") as ctx:
        launch = await Launch.prepare(ctx, case)
        (first, event), (second, _) = await launch.run(), await launch.run()
        return Result(event.counters.estimated_seconds * 1e3, first.seconds - second.seconds)
