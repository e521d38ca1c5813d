"""Everything runs on the simulator, under trio and under asyncio through `vc4rt.aio`.

- **Heartbeat.** A task sleeps 1 ms at a time and notes how much longer each sleep took. The cold
  phase starts in a new process with an empty cache: it builds each workload and runs it at its
  `small` size. The other phase creates the buffers of each `full` workload, runs it and reads it
  back. Results are checked outside the phases. An idle second comes first, to show what the machine
  itself adds.
- **Fairness.** A kernel that never ends runs until its timeout of 10 s, while a second queue runs
  a tiny kernel every 20 ms. Then such a kernel is cancelled 20 times, and the clock runs until it
  has ended and a tiny kernel has too. Both figures are the worst case, under asyncio, whose path
  includes all of trio's.
- **Soak.** Eight clients make queues, buffers and commands, cancel some, make some fail, and
  release nothing. Growth is the highest resident size after the first 5% of the commands, less
  the size then. `python -m benchmarks.soak COMMANDS [asyncio]` runs one of any length.
- **Service.** `examples/service.py` runs under Hypercorn on loopback. 64 clients send random
  images, and every tenth request hangs up. Each answer is compared with numpy's, bit for bit.
"""

from __future__ import annotations

import multiprocessing
import os
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, TypeVar

import anyio
import numpy as np
import trio

import vc4rt
from benchmarks import service_load, soak
from benchmarks.section import Figure, Options, check, step
from benchmarks.workloads import cases

T = TypeVar("T")

BEAT_SECONDS = 0.001
LONG_SECONDS = 10
SOAK_COMMANDS = {"trio": 1_000_000, "asyncio": 50_000}


def measure(options: Options) -> Iterator[Figure]:
    for loop in soak.APIS:
        step(f"a heartbeat under {loop}")
        phases = _in_new_process(_heartbeats, loop)
        idle = np.percentile(phases.pop("idle"), 99)
        for phase, late in phases.items():
            note = f"idle {idle:.1f} ms; the worst of {len(late):,} beats {max(late):.1f} ms"
            name = f"Heartbeat late, 99th percentile: {phase}, {loop}"
            yield Figure(name, float(np.percentile(late, 99)), "ms", at_most=10, note=note)

    step("fairness and cancellation")
    overtaking, freeing = _in_new_process(_fairness, "asyncio")
    yield _worst(f"Tiny kernel during a {LONG_SECONDS} s kernel", overtaking, at_most=50)
    yield _worst("Cancelled endless kernel frees the device", freeing, at_most=100)

    for loop, commands in SOAK_COMMANDS.items():
        step(f"a soak under {loop}")
        result = _in_new_process(soak.soak, loop, commands)
        title, note = f"Soak of {commands:,} commands, {loop}", f"{result.failed:,} failed"
        yield Figure(f"{title}: growth", result.growth / 2**20, "MiB", at_most=10, note=note)
        left = result.objects_left + result.tasks_left + result.threads_left
        yield Figure(f"{title}: objects, tasks, threads left", left, at_most=0)

    for loop in soak.APIS:
        step(f"the service under {loop}")
        with service_load.start_service(loop) as service:
            load = trio.run(service_load.crowd, service, 64, 10, 256)
        note = f"{load.requests['right']} right, {load.requests['hung up']} hung up"
        title = f"Service with 64 clients, {loop}"
        yield Figure(f"{title}: wrong answers", load.requests["wrong"], at_most=0, note=note)
        yield Figure(f"{title}: device memory over idle", load.bytes_left, "bytes", at_most=0)


def _worst(name: str, times: list[float], at_most: float) -> Figure:
    note = f"median {np.median(times):.1f} ms of {len(times)}"
    return Figure(f"{name}, worst case", max(times), "ms", at_most=at_most, note=note)


def _in_new_process(function: Callable[..., Awaitable[T]], loop: str, *args: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_run, function, loop, *args).result()


def _run(function: Callable[..., Awaitable[T]], loop: str, *args: object) -> T:
    return anyio.run(function, loop, *args, backend=loop)


def _milliseconds_since(start: float) -> float:
    return (time.perf_counter() - start) * 1e3


@asynccontextmanager
async def _heartbeat(late: list[float]) -> AsyncIterator[None]:
    stopped = False

    async def beat() -> None:
        while not stopped:  # and not cancelled, which would lose the last beat
            due = time.perf_counter() + BEAT_SECONDS
            await anyio.sleep(BEAT_SECONDS)
            late.append(_milliseconds_since(due))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(beat)
        await anyio.sleep(0)
        yield
        stopped = True


async def _heartbeats(loop: str) -> dict[str, list[float]]:
    idle: list[float] = []
    cold: list[float] = []
    full: list[float] = []
    programs: dict[str, vc4rt.Program] = {}
    open_context = soak.APIS[loop].open_context

    async def argument(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return await ctx.create_buffer(value)
        return vc4rt.Local(value.nbytes) if isinstance(value, cases.Local) else value

    async def run(case: cases.Case, late: list[float]) -> None:
        async with _heartbeat(late):
            if case.name not in programs:
                programs[case.name] = await ctx.build(case.source, case.options)
            queue, kernel = ctx.create_queue(), programs[case.name].kernel(case.name)
            args = [await argument(value) for value in case.args]
            await queue.run(kernel, args, case.global_size, case.local_size)
            result = await queue.read(args[case.output])
        check(case.matches(result), case.name)

    async with _heartbeat(idle):
        await anyio.sleep(1)
    async with AsyncExitStack() as stack:
        os.environ["VC4RT_CACHE_DIR"] = stack.enter_context(tempfile.TemporaryDirectory())
        ctx = await stack.enter_async_context(open_context("qpu_sim"))
        for name in cases.NAMES:
            await run(cases.make(name, "small"), cold)
        for name in cases.NAMES:
            await run(cases.make(name, "full"), full)
    return {"idle": idle, "cold builds": cold, "full workloads": full}


async def _fairness(loop: str) -> tuple[list[float], list[float]]:
    overtaking, freeing = [], []
    async with soak.APIS[loop].open_context("qpu_sim") as ctx:
        program, slow, quick = await ctx.build(soak.SOURCE), ctx.create_queue(), ctx.create_queue()
        endless = program.kernel("endless"), [await ctx.create_buffer(4)], 4096
        tiny = program.kernel("count"), [total := await ctx.create_buffer(4, dtype="u4")], 1
        await quick.run(*tiny)

        long = slow.enqueue_kernel(*endless, timeout=LONG_SECONDS)
        while long.error is None:
            start = time.perf_counter()
            await quick.run(*tiny)
            overtaking.append(_milliseconds_since(start))
            await anyio.sleep(0.02)
        with suppress(vc4rt.DeadlineError):
            await long.wait()

        for attempt in range(20):
            long = slow.enqueue_kernel(*endless)
            await anyio.sleep(0.05 + attempt / 1000)  # so as to meet all parts of a slice
            check(long.status == vc4rt.Status.RUNNING, "the endless kernel's status")
            start = time.perf_counter()
            long.cancel()
            with suppress(vc4rt.CommandCancelledError):
                await long.wait()
            await slow.run(*tiny)
            freeing.append(_milliseconds_since(start))
        launches = 1 + len(overtaking) + len(freeing)
        check((await quick.read(total))[0] == launches, "the count of tiny kernels")
    return overtaking, freeing
