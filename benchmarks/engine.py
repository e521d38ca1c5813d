"""Each workload runs at its `full` size on the simulator's fast engine, and on PoCL through
PyOpenCL, with the same work-groups and all cores. A time is from enqueue to the end of the wait.
The first run lets either side compile for the launch's sizes, and a pause of three seconds lets the
simulator finish translating. Then the two take turns, and each keeps its best of five.
"""

from __future__ import annotations

from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any, NamedTuple

import trio

import vc4rt
from benchmarks.section import Figure, Options, peer_device, step
from benchmarks.workloads import cases
from benchmarks.workloads.launch import Launch, PeerLaunch

_RUNS = 5
_PAUSE_SECONDS = 3
_CHIP_RATE = 750  # M instructions a second
_ARITHMETIC = ("mandelbrot", "nbody", "xorshift_hash")


class Race(NamedTuple):
    instructions: int
    first_seconds: float
    seconds: float
    peer_seconds: float | None


def measure(options: Options) -> Iterator[Figure]:
    pocl = peer_device()
    rates, ratios = {}, []
    for name in cases.NAMES:
        step(name)
        result = trio.run(race, cases.make(name, "full"), pocl)
        rates[name] = result.instructions / result.seconds / 1e6
        yield Figure("First run at `full`", result.first_seconds * 1e3, "ms", workload=name)
        yield Figure("Later runs", result.seconds * 1e3, "ms", workload=name)
        yield Figure("Instruction rate", rates[name], "M/s", workload=name)
        if result.peer_seconds:
            ratios.append(result.seconds / result.peer_seconds)
            yield Figure("Time over PoCL's", ratios[-1], "x", workload=name)
    for name in _ARITHMETIC:
        yield Figure(f"Simulated instructions, {name}", rates[name], "M/s", at_least=_CHIP_RATE)
    mean = geometric_mean(rates.values())
    yield Figure("Simulated instructions, geometric mean", mean, "M/s", at_least=200)
    if ratios:
        name = "Simulator's time over PoCL's, geometric mean"
        yield Figure(name, geometric_mean(ratios), "x", at_most=8)


async def race(case: cases.Case, device: Any | None = None) -> Race:
    """``device`` is that of a peer."""
    peer = device and PeerLaunch(device, case)
    async with vc4rt.open_context("qpu_sim") as ctx:
        launch = await Launch.prepare(ctx, case)
        ours, theirs = [], []
        for run in range(1 + _RUNS):
            await trio.sleep(_PAUSE_SECONDS * (run == 1))
            timing, event = await launch.run()
            ours.append(timing.seconds)
            if peer:
                theirs.append(peer.run().seconds)
    return Race(event.counters.instructions, ours[0], min(ours[1:]), min(theirs[1:], default=None))
