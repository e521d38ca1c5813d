"""The tiny kernel adds one to a word. A round trip enqueues it and awaits its event; the peer is
PyOpenCL on PoCL, awaited through `trio.to_thread`. The two take turns, and each figure is a median.
A pipeline enqueues all its launches on one in-order queue before any runs, and then awaits them.
The two depths take turns.
A marker shows what the actors and trio cost alone. A launch adds the Python of the backend.
Transfers are of 64 MiB, and take turns with `numpy.copyto`.

Each first result is that of a new process with an open context, from the source of a `small`
workload to its checked output. Cold, the cache lacks that program; a machine's very first run also
has to make the simulator and the built-in library. Memory is the resident peak of that process and
the compiler's together.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter, sleep
from typing import Any, TypeVar

import numpy as np
import trio

import vc4rt
from benchmarks.section import Figure, Options, check, peer_device, step
from benchmarks.workloads import cases

TINY = "kernel void count(global int *x) { x[0]++; }"
TURNS, TRIPS = 10, 500
PIPELINES = {1_000: 50, 100_000: 1}  # the repeats for each depth, in each round
ROUNDS = 3
TRANSFER_BYTES = 64 << 20
MIB = 1 << 20

T = TypeVar("T")
Action = Callable[[], Awaitable[object]]


def measure(options: Options) -> Iterator[Figure]:
    yield from first_results()  # while the cache is empty
    yield from imports()
    for part in (round_trips, pipelines, transfers):
        step(part.__name__.replace("_", " "))
        yield from trio.run(on_simulator, part)


async def on_simulator(part: Callable[[vc4rt.Context], Awaitable[T]]) -> T:
    async with vc4rt.open_context("qpu_sim") as ctx:
        return await part(ctx)


async def timed(action: Action) -> float:
    start = perf_counter()
    await action()
    return perf_counter() - start


async def tiny_launch(ctx: vc4rt.Context) -> tuple[vc4rt.Queue, vc4rt.Kernel, vc4rt.Buffer]:
    kernel = (await ctx.build(TINY)).kernel("count")
    return ctx.create_queue(), kernel, await ctx.create_buffer(4, dtype=np.int32)


async def round_trips(ctx: vc4rt.Context) -> list[Figure]:
    queue, kernel, x = await tiny_launch(ctx)
    peer = Peer(device) if (device := peer_device()) else None
    trips: list[Action] = [lambda: queue.enqueue_kernel(kernel, (x,), (1,)).wait()]
    trips += [peer.round_trip] if peer else []
    times: list[list[float]] = [[] for _ in trips]
    for _ in range(TURNS):
        for trip, taken in zip(trips, times, strict=True):
            taken += [await timed(trip) for _ in range(TRIPS)]
    check((await queue.read(x))[0] == TURNS * TRIPS, "the tiny kernel's count")
    ours = median(times[0]) * 1e6
    if peer is None:
        return [Figure("Enqueue and await", ours, "us", note="PoCL is not installed")]
    check(peer.count() == TURNS * TRIPS, "the tiny kernel's count on PoCL")
    theirs = median(times[1]) * 1e6
    note = f"{ours:.0f} us against {theirs:.0f} us"
    return [Figure("Enqueue and await, over PoCL's", ours / theirs, "x", at_most=0.75, note=note)]


class Peer:
    def __init__(self, device: Any) -> None:
        import pyopencl as cl

        context = cl.Context([device])
        self._queue, self._copy = cl.CommandQueue(context), cl.enqueue_copy
        self._kernel = cl.Program(context, TINY).build(cache_dir=False).count
        self._x = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.zeros(1, np.int32))

    def round_trip(self) -> Awaitable[None]:
        return trio.to_thread.run_sync(self._kernel(self._queue, (1,), None, self._x).wait)

    def count(self) -> int:
        self._copy(self._queue, result := np.zeros(1, np.int32), self._x)
        return int(result[0])


async def pipelines(ctx: vc4rt.Context) -> list[Figure]:
    queue, kernel, x = await tiny_launch(ctx)

    async def cost(enqueue: Callable[[], object], depth: int) -> float:
        async def pipeline() -> None:
            for _ in range(depth):
                enqueue()
            await queue.finish()

        return median([await timed(pipeline) for _ in range(PIPELINES[depth])]) / depth

    launch = partial(queue.enqueue_kernel, kernel, (x,), (1,))
    rounds = [[await cost(launch, depth) for depth in PIPELINES] for _ in range(ROUNDS)]
    shallow, deep = map(median, zip(*rounds, strict=True))
    launches = ROUNDS * sum(depth * repeats for depth, repeats in PIPELINES.items())
    check((await queue.read(x))[0] == launches, "the pipeline's count")
    write = await cost(partial(queue.enqueue_write, x, np.zeros(1, np.int32)), 1_000)
    marker = await cost(queue.enqueue_marker, 1_000)
    note = f"{deep * 1e6:.0f} us against {shallow * 1e6:.0f} us"
    return [
        Figure("Pipelined launches, 1,000 pending", 1 / shallow, "/s", at_least=20_000),
        Figure("Pipelined writes of one word", 1 / write, "/s"),
        Figure("Pipelined markers", 1 / marker, "/s"),
        Figure(
            "Cost of each at 100,000 pending, over 1,000",
            deep / shallow,
            "x",
            at_most=1.25,
            note=note,
        ),
    ]


async def transfers(ctx: vc4rt.Context) -> list[Figure]:
    data = np.random.default_rng(0).integers(0, 256, TRANSFER_BYTES, np.uint8)
    out, spare = np.ones_like(data), np.ones_like(data)
    queue, a, b = ctx.create_queue(), await ctx.create_buffer(out), await ctx.create_buffer(out)

    async def copyto() -> None:
        np.copyto(spare, data)

    figures = []
    actions: dict[str, Action] = {
        "write": lambda: queue.write(a, data),
        "copy": lambda: queue.enqueue_copy(a, b).wait(),
        "read": lambda: queue.read(b, out),
    }
    for name, action in actions.items():
        turns = [(await timed(copyto), await timed(action)) for _ in range(15)]
        theirs, ours = map(median, zip(*turns, strict=True))
        title, note = f"Large {name}, over numpy.copyto", f"{TRANSFER_BYTES / ours / 1e9:.1f} GB/s"
        figures.append(Figure(title, theirs / ours, "x", at_least=0.8, note=note))
    check(np.array_equal(out, data), "the transferred bytes")
    return figures


def imports() -> Iterator[Figure]:
    def seconds(statement: str) -> float:
        script = f"from time import perf_counter as now; t = now(); {statement}; print(now() - t)"
        return median(float(in_new_process("-c", script)[0]) for _ in range(5))

    step("imports")
    note = f"{seconds('import vc4rt') * 1e3:.0f} ms until a name is used"
    loaded = seconds("from vc4rt import open_context")
    yield Figure("import vc4rt, with numpy and trio", loaded, "s", at_most=0.3, note=note)


def first_results() -> Iterator[Figure]:
    def first_result(name: str, *more: str) -> tuple[float, float]:
        output, peak = in_new_process("-m", "benchmarks.first_result", name, *more)
        return float(output), peak

    step("the first run")
    seconds, peak = first_result(cases.NAMES[0], "--options=-DFIRST_RUN")
    yield Figure(
        "Source to first result, a machine's first run", seconds, "s", note=f"{peak:.0f} MiB"
    )
    cold, cached, memory = {}, {}, {}
    for name in cases.NAMES:
        step(name)
        cold[name], memory[name] = first_result(name)
        cached[name] = first_result(name)[0] * 1e3
        yield Figure("Cold start", cold[name], "s", workload=name)
        yield Figure("Cached start", cached[name], "ms", workload=name)
        yield Figure("Peak memory", memory[name], "MiB", workload=name)
    for title, values, unit, goal in (
        ("Source to first result, cold", cold, "s", 1),
        ("Source to first result, from the disk cache", cached, "ms", 50),
        ("Memory to compile and run", memory, "MiB", 300),
    ):
        worst = max(values, key=values.__getitem__)
        yield Figure(f"{title}, worst", values[worst], unit, at_most=goal, note=worst)


def in_new_process(*arguments: str) -> tuple[str, float]:
    """Return what Python prints, and the most MiB that it and its descendants had at one time."""
    root, peak = Path(__file__).parents[1], 0
    with subprocess.Popen([sys.executable, *arguments], cwd=root, stdout=subprocess.PIPE) as child:
        while child.poll() is None:
            peak = max(peak, resident_bytes(child.pid))
            sleep(0.01)
        check(child.returncode == 0, " ".join(arguments))
        return child.communicate()[0].decode(), peak / MIB


def resident_bytes(pid: int) -> int:
    """Add each live process's own peak, so that none is missed between two samples."""
    total, home = 0, Path("/proc", str(pid))
    with suppress(OSError, IndexError):  # it has just ended
        total += int((home / "status").read_text().split("VmHWM:")[1].split()[0]) << 10
        for children in home.glob("task/*/children"):
            total += sum(resident_bytes(int(child)) for child in children.read_text().split())
    return total
