"""The explorer runs a scenario of five commands on two queues of the simulator: a write, a fill,
a kernel, a copy and a read. Each run opens a context, asks for the program, makes its buffers and
checks the result, with the race and leak checks on. The rate is the median of five calls of
`explore`, after one that warms the compiler's cache. The builds are those that reach the backend
in one call.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator

import numpy as np

import vc4rt
from benchmarks.section import Figure, Options, step
from vc4rt.testing import explore

RUNS = 1000
SOURCE = """
__kernel void add(__global const float *x, __global float *y) {
    y[get_global_id(0)] += x[get_global_id(0)];
}
"""
ONES = np.ones(16, np.float32)


async def five_commands(ctx: vc4rt.Context) -> None:
    add = (await ctx.build(SOURCE)).kernel("add")
    a, b = ctx.create_queue(), ctx.create_queue()
    x = await ctx.create_buffer(ONES.nbytes, dtype=np.float32)
    y = await ctx.create_buffer(ONES.nbytes, dtype=np.float32)
    written = a.enqueue_write(x, ONES)
    b.enqueue_fill(y, 2.0)
    added = b.enqueue_kernel(add, (x, y), ONES.shape, wait_for=[written])
    a.enqueue_copy(y, x, wait_for=[added])
    assert (await a.read(x)).tolist() == [3.0] * len(ONES)


class BuildCounter:
    builds = 0

    @vc4rt.hookimpl
    def vc4rt_build(self) -> None:
        self.builds += 1


def measure(options: Options) -> Iterator[Figure]:
    step("exploring five commands")
    explore(five_commands, runs=1, backend="qpu_sim")
    rates = []
    for seed in range(5):
        counter = BuildCounter()
        began = time.perf_counter()
        explore(five_commands, runs=RUNS, seed=seed, backend="qpu_sim", plugins=[counter])
        rates.append(RUNS / (time.perf_counter() - began))
    yield Figure("Schedules a second, five commands", statistics.median(rates), "/s", at_least=300)
    yield Figure(f"Builds in {RUNS:,} schedules", counter.builds, at_most=1)
