"""Each workload runs at its `small` size on the simulator, with the same work-groups as VC4C had.
Instructions are those completed on all QPUs, nops included. VC4C's are the medians in
`benchmarks/workloads/vc4c_baseline.json`, counted on its own emulator for commit `3d89be8` at
`-O2`, its highest level that is right on all eleven.

The sgemm is `benchmarks/sgemm_tuned.cl`, and its time is the timing model's. The first shape is
that for which py-videocore's hand-written assembly reaches 7.6 GFLOP/s on real boards. In the
square one, the rows of A collide in the TMU's direct-mapped cache.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import trio

import vc4rt
from benchmarks.section import Figure, Options, step
from benchmarks.workloads import cases
from benchmarks.workloads.launch import Launch
from vc4rt.plugins.contracts import Counters

BASELINE = json.loads(Path(cases.__file__).with_name("vc4c_baseline.json").read_bytes())


def measure(options: Options) -> Iterator[Figure]:
    gains = {}
    for name in cases.NAMES:
        step(name)
        ours = simulate(cases.make(name)).instructions
        gains[name] = BASELINE["kernels"][name]["O2"]["dynamic_instructions"] / ours
        yield Figure("Instructions at `small`", ours, workload=name)
        yield Figure("Fewer than VC4C", gains[name], "x", workload=name)
    mean, worst = geometric_mean(gains.values()), min(gains, key=gains.__getitem__)
    yield Figure("Fewer instructions than VC4C, geometric mean", mean, "x", at_least=10)
    yield Figure("Fewer instructions than VC4C, worst", gains[worst], "x", at_least=1, note=worst)
    yield _tuned_sgemm(96, 363, 3072, at_least=4)
    yield _tuned_sgemm(384, 384, 384)


def _tuned_sgemm(m: int, k: int, n: int, at_least: float | None = None) -> Figure:
    step("the tuned sgemm")
    rate = 2 * m * k * n / simulate(cases.make_tuned_sgemm(m, k, n)).estimated_seconds / 1e9
    return Figure(f"Tuned sgemm on a Pi, {m} x {k} x {n} (estimate)", rate, "GFLOP/s", at_least)


def simulate(case: cases.Case, binary: bytes | None = None) -> Counters:
    async def run() -> Counters:
        async with vc4rt.open_context("qpu_sim") as ctx:
            _, event = await (await Launch.prepare(ctx, case, binary)).run()
            return event.counters

    return trio.run(run)
