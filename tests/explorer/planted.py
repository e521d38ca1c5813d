"""Planted bugs. Each function has its bug unless ``fixed``, and calls ``pad`` before it.

They run under trio and under asyncio.
"""

import asyncio
from collections import namedtuple
from contextlib import asynccontextmanager

import numpy as np
import trio

import vc4rt
from tests.runtime.backend import PythonBackend

Bug = namedtuple("Bug", "body kind says options")
BUGS = {}
ONES = np.ones(16, np.float32)
CACHE = []


def library():
    return trio if trio.lowlevel.in_trio_task() else asyncio


@asynccontextmanager
async def task_starter():
    if library() is trio:
        async with trio.open_nursery() as nursery:
            yield nursery.start_soon
    else:
        async with asyncio.TaskGroup() as group:
            yield lambda function, *args: group.create_task(function(*args))


def planted(kind, says, **options):
    def register(body):
        BUGS[body.__name__] = Bug(body, kind, says, options)

    return register


def prepare(name, *, fixed, padding=0, api="trio"):
    """Return a scenario, and the options to explore it with."""
    bug = BUGS[name]

    async def scenario(ctx):
        try:
            spare = await ctx.create_buffer(4 * padding + 4)
            x, y = await ctx.create_buffer(0 * ONES), await ctx.create_buffer(0 * ONES)
        except vc4rt.Error:
            return

        def pad(queue):
            for index in range(padding):
                queue.enqueue_fill(spare, b"\1", offset=4 * index, size=4)

        await bug.body(ctx, x, y, pad, fixed)

    return scenario, {"backend": PythonBackend(), "api": api, **bug.options}


@planted("race", r"copy_buffer \(event \d+\) is missing wait_for=\[written\]")
async def missing_wait_across_queues(ctx, x, y, pad, fixed):
    a, b = ctx.create_queue(), ctx.create_queue()
    written = a.enqueue_write(x, ONES)
    pad(b)
    b.enqueue_copy(x, y, wait_for=[written] * fixed)
    await b.finish()


@planted("exception", r"assert .*all\(\)", races=False)
async def wrong_answer_from_a_missing_wait(ctx, x, y, pad, fixed):
    a, b = ctx.create_queue(), ctx.create_queue()
    written = a.enqueue_write(x, ONES)
    pad(b)
    assert (await b.read(x, wait_for=[written] * fixed) == 1).all()


@planted("race", "or a barrier before it in this out-of-order queue")
async def out_of_order_queue_without_a_barrier(ctx, x, y, pad, fixed):
    queue = ctx.create_queue(out_of_order=True)
    queue.enqueue_write(x, ONES)
    pad(queue)
    (queue.enqueue_barrier if fixed else queue.enqueue_marker)()
    await queue.read(x)


@planted("race", r"writes bytes 16\.\.47 of buffer \d+, through sub-buffer")
async def overlapping_sub_buffers(ctx, x, y, pad, fixed):
    a, b = ctx.create_queue(), ctx.create_queue()
    a.enqueue_fill(x.create_sub_buffer(0, 32), 1.0)
    pad(b)
    b.enqueue_fill(x.create_sub_buffer(32 if fixed else 16, 32), 2.0)


@planted("race", "a rectangle in bytes")
async def overlapping_rectangles(ctx, x, y, pad, fixed):
    a, b = ctx.create_queue(), ctx.create_queue()
    columns = {"region": (8, 4), "buffer_pitches": (16,)}
    a.enqueue_write_rect(x, ONES, **columns)
    pad(b)
    b.enqueue_write_rect(x, ONES, buffer_origin=(8 if fixed else 4,), **columns)


@planted("race", "uses memory that is still mapped")
async def write_under_a_live_map(ctx, x, y, pad, fixed):
    queue = ctx.create_queue()
    async with queue.map(x, "r"):
        pad(queue)
        queue.enqueue_copy(*((x, y) if fixed else (y, x)))


@planted("race", r"saxpy \(event \d+\) on queue \d+ writes")
async def two_kernels_write_one_buffer(ctx, x, y, pad, fixed):
    saxpy = (await ctx.build("saxpy")).kernel("saxpy")
    a, b = ctx.create_queue(), ctx.create_queue()
    other = await ctx.create_buffer(ONES) if fixed else y
    a.enqueue_kernel(saxpy, (1.0, x, y), 16)
    pad(b)
    b.enqueue_kernel(saxpy, (2.0, x, other), 16)  # both only read x


@planted("race", "nothing orders write_buffer")
async def sleep_in_place_of_a_wait(ctx, x, y, pad, fixed):
    a, b = ctx.create_queue(), ctx.create_queue()
    written = a.enqueue_write(x, ONES)
    await (written.wait() if fixed else library().sleep(10))
    pad(b)
    await b.read(x)


@planted("race", r"user event \d+ is set before write_buffer")
async def gate_set_too_early(ctx, x, y, pad, fixed):
    a, b, gate = ctx.create_queue(), ctx.create_queue(), ctx.create_user_event()
    pad(b)
    read = b.enqueue_read(x, wait_for=[gate])
    written = a.enqueue_write(x, ONES)
    written.add_callback(
        lambda *_: gate.complete(), vc4rt.Status.COMPLETE if fixed else vc4rt.Status.RUNNING
    )
    await read.wait()


@planted("exception", r"assert .*all\(\)")
async def host_array_reused_while_borrowed(ctx, x, y, pad, fixed):
    queue, staging = ctx.create_queue(), ONES.copy()
    written = queue.enqueue_write(x, staging)
    pad(queue)
    await (written.wait() if fixed else library().sleep(0))
    staging[:] = 2
    assert (await queue.read(x) == 1).all()


@planted("exception", r"assert .*all\(\)")
async def lost_update_between_tasks(ctx, x, y, pad, fixed):
    queue, lock = ctx.create_queue(), library().Lock()

    async def increment(after):
        await after.wait()
        async with lock if fixed else library().Lock():
            await queue.write(x, await queue.read(x) + 1)

    slow = ctx.create_queue()
    pad(slow)
    async with task_starter() as start:
        start(increment, queue.enqueue_marker())
        start(increment, slow.enqueue_marker())
    assert (await queue.read(x) == 2).all()


@planted("deadlock", r"for user event \d+, which nobody sets")
async def unset_gate(ctx, x, y, pad, fixed):
    queue, gate = ctx.create_queue(), ctx.create_user_event()
    queue.enqueue_fill(x, 1.0, wait_for=[gate])
    pad(queue)
    if fixed:
        gate.complete()
    await queue.finish()


@planted("deadlock", r"(?s)scenario waits at .*task 2 waits at .*which nobody sets")
async def tasks_wait_for_each_others_gates(ctx, x, y, pad, fixed):
    first, second = ctx.create_user_event(), ctx.create_user_event()
    a, b = ctx.create_queue(), ctx.create_queue()

    async def other():
        await b.read(y, wait_for=[second])
        first.complete()

    async with task_starter() as start:
        start(other)
        pad(a)
        await a.read(x, wait_for=[] if fixed else [first])
        second.complete()


@planted("deadlock", r"nobody flushes queue \d+", strict_flush=True)
async def missing_flush(ctx, x, y, pad, fixed):
    a, b = ctx.create_queue(), ctx.create_queue()
    written = a.enqueue_write(x, ONES)
    if fixed:
        a.flush()
    pad(b)
    await b.read(x, wait_for=[written])


@planted("leak", r"buffer \d+ is still referred to")
async def buffer_kept_in_a_cache(ctx, x, y, pad, fixed):
    pad(ctx.create_queue())
    CACHE[:] = [x]
    if fixed:
        x.release()


@planted("leak", "retained more often than released")
async def retain_without_release(ctx, x, y, pad, fixed):
    x.retain()
    pad(ctx.create_queue())
    if fixed:
        x.release()


@planted("leak", r"map \d+ was never unmapped", faults=["cancel"])
async def map_left_open_on_cancellation(ctx, x, y, pad, fixed):
    queue = ctx.create_queue()
    pad(queue)
    if fixed:
        async with queue.map(x):
            await queue.read(y)
    else:
        mapped = queue.enqueue_map(x)
        await queue.read(y)
        queue.enqueue_unmap(x, mapped.array)


@planted("deadlock", r"(?s)which nobody sets.*the launch fails", faults=["launch"])
async def gate_forgotten_when_a_launch_fails(ctx, x, y, pad, fixed):
    nothing = (await ctx.build("nothing")).kernel("nothing")
    a, b, gate = ctx.create_queue(), ctx.create_queue(), ctx.create_user_event()
    b.enqueue_marker([gate])
    pad(a)
    try:
        await a.run(nothing, (), 1)
        gate.complete()
    except vc4rt.Error:
        if fixed:
            gate.complete()
    await b.finish()
