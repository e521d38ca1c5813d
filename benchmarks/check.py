"""Each workload runs in check mode, and on Oclgrind with `--data-races --uninitialized`, through
PyOpenCL. Its size in each dimension is the geometric mean of `small` and `full`, at which Oclgrind
takes seconds. A time is from enqueue to the end of the wait, and includes the run on the simulated
QPUs that follows the check. vc4rt keeps its best of three runs after the first, which compiles.
The shadow memory is all that the checker allocates, over the bytes that the kernel touches in its
buffers.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from statistics import geometric_mean
from unittest import mock

import numpy as np
import trio
from vc4rt_qpu_sim.sanitizer.checker import Checker

import vc4rt
from benchmarks.oclgrind import oclgrind_device
from benchmarks.section import Figure, Options, step
from benchmarks.workloads import cases
from benchmarks.workloads.launch import Launch, PeerLaunch

_RUNS = 3
_TABLE = "Check mode"


def measure(options: Options) -> Iterator[Figure]:
    os.environ.update(OCLGRIND_DATA_RACES="1", OCLGRIND_UNINITIALIZED="1")
    device = oclgrind_device()
    gains, multiples = [], []
    for name in cases.NAMES:
        step(f"{name} in check mode and on Oclgrind")
        case = cases.make(name, "medium")
        seconds, multiple = trio.run(_checked, case)
        gains.append(PeerLaunch(device, case).run().seconds / seconds)
        multiples.append(multiple)
        yield Figure("Time", seconds * 1e3, "ms", workload=name, table=_TABLE)
        yield Figure("Faster than Oclgrind", gains[-1], "x", workload=name, table=_TABLE)
        yield Figure("Shadow memory", multiple, "x", workload=name, table=_TABLE)
    name = "Check mode's speed over Oclgrind's, geometric mean"
    yield Figure(name, geometric_mean(gains), "x", at_least=10)
    yield Figure("Shadow memory over the bytes touched, worst", max(multiples), "x")


async def _checked(case: cases.Case) -> tuple[float, float]:
    async with vc4rt.open_context("qpu_sim", check=True) as ctx:
        launch = await Launch.prepare(ctx, case)
        with mock.patch.object(Checker, "close", autospec=True) as kept_open:
            await launch.run()
        seconds = min([(await launch.run())[0].seconds for _ in range(_RUNS)])
        checker = kept_open.call_args.args[0]
        touched = sum(map(_bytes_in, checker.footprints().values()))
        return seconds, checker.shadow_bytes / touched


def _bytes_in(footprint: tuple[np.ndarray, ...]) -> int:
    ranges = np.concatenate(footprint)
    touched = np.zeros(ranges.max(initial=0), bool)
    for start, end in ranges:
        touched[start:end] = True
    return int(touched.sum())
