"""A long, disorderly run on the simulator: ``python -m benchmarks.soak COMMANDS [asyncio]``."""

from __future__ import annotations

import asyncio
import gc
import random
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import anyio
import psutil
import trio

import vc4rt
import vc4rt.aio
from benchmarks.section import check
from vc4rt import bridge
from vc4rt.api.resource import Resource

APIS: dict[str, Any] = {"trio": vc4rt, "asyncio": vc4rt.aio}
CLIENTS = 8
WARM_UP = 0.05  # of the commands

SOURCE = """
kernel void count(global uint *x) { *x += 1; }
kernel void stray(global uint *x, uint at) { x[at] = 1; }
// It never ends, since an even number stays even.
kernel void endless(global uint *x) { uint n = *x; while (n != 1) n = n * 7 + 2; *x = n; }
"""


@dataclass(frozen=True)
class Soak:
    completed: int
    failed: int
    growth: int  # of resident memory after the warm-up, at its highest, in bytes
    objects_left: int
    tasks_left: int
    threads_left: int


async def _request(ctx: vc4rt.Context, program: vc4rt.Program, chance: random.Random) -> None:
    """Make some objects, misuse them a little, check the outcome and release nothing."""
    queue = ctx.create_queue(out_of_order=chance.random() < 0.2)
    total = await ctx.create_buffer(4, dtype="u4")
    scratch = await ctx.create_buffer(chance.randint(1, 64) * 64)
    count, gate = program.kernel("count"), ctx.create_user_event()
    counted, doubtful = [], 0
    for _ in range(chance.randint(1, 100)):
        luck = chance.random()
        waits = [gate] if chance.random() < 0.01 else None
        if luck < 0.25:
            counted.append(queue.enqueue_task(count, [total], wait_for=waits))
            if chance.random() < 0.1:
                counted[-1].cancel()
                doubtful += 1
        elif luck < 0.45:
            queue.enqueue_fill(scratch, 1, wait_for=waits)
        elif luck < 0.65:
            queue.enqueue_read(scratch, wait_for=waits)
        elif luck < 0.85:
            queue.enqueue_write(scratch, b"data", wait_for=waits)
        elif luck < 0.95:
            queue.enqueue_marker(waits).add_callback(lambda *_: None)
        elif luck < 0.995:
            queue.enqueue_barrier(waits, timeout=chance.random())
        else:
            queue.enqueue_task(program.kernel("stray"), [scratch, 1 << 26])
    chance.choice([gate.complete] * 6 + [gate.fail, gate.release])()
    if chance.random() < 0.1:
        return  # with its commands still in flight
    with suppress(vc4rt.Error):
        await queue.finish()
    completed = sum(event.status == vc4rt.Status.COMPLETE for event in counted)
    (value,) = await queue.read(total)
    if not queue.out_of_order:
        check(completed <= value <= completed + doubtful, "the count of kernels that ran")
    if chance.random() < 0.01:
        with anyio.move_on_after(0.001):
            await queue.run(program.kernel("endless"), [await ctx.create_buffer(4)], 1)


def _tasks(loop: str) -> int:
    def below(task: trio.lowlevel.Task | None) -> int:
        nurseries = task.child_nurseries if task else []
        return sum(1 + below(child) for nursery in nurseries for child in nursery.child_tasks)

    def under_trio() -> int:
        return below(trio.lowlevel.current_root_task())

    return under_trio() if loop == "trio" else bridge.call(under_trio) + len(asyncio.all_tasks())


def _threads() -> int:
    """All that the system knows of, less trio's idle workers, which it keeps for ten seconds."""
    idle = sum(thread.name.startswith("Trio thread") for thread in threading.enumerate())
    return psutil.Process().num_threads() - idle


def _objects() -> int:
    gc.collect()
    return sum(issubclass(type(each), Resource) for each in gc.get_objects())


async def _work(ctx: vc4rt.Context, commands: int) -> tuple[vc4rt.Statistics, int, int]:
    program = await ctx.build(SOURCE)
    process, resident = psutil.Process(), []
    idle = ctx.statistics().live_objects

    async def client(chance: random.Random) -> None:
        while (
            ended := (now := ctx.statistics()).commands_completed + now.commands_failed
        ) < commands:
            if ended >= commands * max(WARM_UP, len(resident) / 100):
                resident.append(process.memory_info().rss)
            await _request(ctx, program, chance)

    async with anyio.create_task_group() as clients:
        for seed in range(CLIENTS):
            clients.start_soon(client, random.Random(seed))
    with anyio.move_on_after(30):
        while ctx.statistics().live_objects != idle:
            await anyio.sleep(0.01)
    now = ctx.statistics()
    left = sum(now.live_objects.values()) - sum(idle.values())
    return now, max(*resident, process.memory_info().rss) - resident[0], left


async def soak(loop: str, commands: int) -> Soak:
    tasks, threads, objects = _tasks(loop), _threads(), _objects()
    async with APIS[loop].open_context("qpu_sim") as ctx:
        final, growth, left_in_context = await _work(ctx, commands)
    del ctx
    await anyio.sleep(0.1)  # for threads to end
    objects_left = left_in_context + _objects() - objects
    ended = final.commands_completed, final.commands_failed
    return Soak(*ended, growth, objects_left, _tasks(loop) - tasks, _threads() - threads)


def run(commands: int, loop: str = "trio") -> Soak:
    return anyio.run(soak, loop, commands, backend=loop)


if __name__ == "__main__":
    print(run(int(sys.argv[1]), *sys.argv[2:]))
