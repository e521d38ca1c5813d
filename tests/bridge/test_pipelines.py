"""Scopes and pools on shared queues, in each of the three APIs."""

import asyncio
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import trio

import vc4rt
from tests.bridge.test_aio import cancel, under_asyncio, until
from tests.bridge.test_interrupts import _forget_swallowed_interrupts, interrupts  # noqa: F401
from tests.bridge.test_sync import until as sync_until
from vc4rt import aio, sync

REQUESTS = 400
DOOMED = set(random.Random(0).sample(range(REQUESTS), REQUESTS // 2))


class Pipeline:
    """Squares a number on three queues that all requests share."""

    def __init__(self, ctx, program, pool):
        self.ctx, self.pool = ctx, pool
        self.saxpy, self.spin = program.kernels()
        self.queues = [ctx.create_queue() for _ in range(3)]
        self.choose, self.answers = random.Random(1), {}

    def submit(self, slot, number, stop):
        """A doomed request is stopped at once, in the middle of a kernel, or after a command."""
        uploads, kernels, downloads = self.queues
        stage = self.choose.randrange(4) if number in DOOMED else None
        uploaded = uploads.enqueue_write(slot, np.full(4, number, "f4"))
        if stage in (0, 1):  # so that no cancellation comes too late
            spinning = kernels.enqueue_kernel(self.spin, (-1,), 1)
        ran = kernels.enqueue_kernel(self.saxpy, (number - 1, slot, slot), 4, wait_for=[uploaded])
        read = downloads.enqueue_read(slot, wait_for=[ran])
        if stage == 0:
            stop()
        elif stage == 1:
            spinning.add_callback(lambda *_: stop(), vc4rt.Status.RUNNING)
        elif stage is not None:
            self.choose.choice([uploaded, ran, read]).add_callback(lambda *_: stop())
        return read

    async def request(self, number, stop):
        async with self.ctx.open_scope():
            with await self.pool.acquire() as slot:
                read = self.submit(slot, number, stop)
        self.answers[number] = read.array[0]

    def check(self):
        assert {*self.answers} >= {*range(REQUESTS)} - DOOMED
        assert all(answer == number**2 for number, answer in self.answers.items())
        assert self.ctx.statistics().commands_failed > 200
        assert self.pool.available == 4 and not any(queue.pending for queue in self.queues)


async def make_pipeline(ctx):
    return Pipeline(
        ctx, await ctx.build("saxpy spin"), await ctx.create_pool((4,), count=4, dtype="f4")
    )


async def test_under_trio_cancelled_requests_fail_no_other(backend):
    async def request(number):
        with trio.CancelScope() as scope:
            await pipeline.request(number, scope.cancel)

    async with vc4rt.open_context(backend) as ctx:
        pipeline = await make_pipeline(ctx)
        async with trio.open_nursery() as nursery:
            for number in range(REQUESTS):
                nursery.start_soon(request, number)
        pipeline.check()


@under_asyncio
async def test_under_asyncio_cancelled_requests_fail_no_other(backend):
    async def request(number):
        await pipeline.request(number, asyncio.current_task().cancel)

    async with aio.open_context(backend) as ctx:
        pipeline = await make_pipeline(ctx)
        async with asyncio.TaskGroup() as group:
            for number in range(REQUESTS):
                group.create_task(request(number))
        pipeline.check()


def test_on_threads_cancelled_requests_fail_no_other(backend):
    def request(number):
        with ctx.open_scope() as scope, pipeline.pool.acquire() as slot:
            read = pipeline.submit(slot, number, scope.cancel)
        if not scope.cancelled:
            pipeline.answers[number] = read.array[0]

    with sync.open_context(backend) as ctx, ThreadPoolExecutor(8) as threads:
        pipeline = Pipeline(
            ctx, ctx.build("saxpy spin"), ctx.create_pool((4,), count=4, dtype="f4")
        )
        list(threads.map(request, range(REQUESTS)))
        pipeline.check()


@pytest.mark.parametrize("turns", range(0, 60, 4))
@under_asyncio
async def test_a_task_that_is_cancelled_again_and_again_leaves_nothing(backend, turns):
    async def request():
        async with ctx.open_scope():
            with await pool.acquire() as slot:
                queue.enqueue_kernel(spin, (-1,), 1)
                queue.enqueue_read(slot)

    async with aio.open_context(backend) as ctx:
        queue, spin = ctx.create_queue(), (await ctx.build("spin")).kernel("spin")
        pool, task = await ctx.create_pool(4, count=1), asyncio.create_task(request())
        for _ in range(turns):
            await asyncio.sleep(1e-9)
        while task.cancel():
            await asyncio.sleep(0)
        assert (queue.pending, pool.available) == (0, 1)
        assert "vc4rt_scope" not in ctx.statistics().live_objects


@under_asyncio
async def test_under_asyncio_a_child_task_joins_it_and_a_sibling_does_not(backend):
    async def launch(slices):
        events.append(queue.enqueue_kernel(spin, (slices,), 1))

    async def request():
        async with ctx.open_scope():
            await asyncio.create_task(launch(-1))

    async with aio.open_context(backend) as ctx:
        queue, spin, events = ctx.create_queue(), (await ctx.build("spin")).kernel("spin"), []
        task = asyncio.create_task(request())
        await until(lambda: events)
        await launch(1)
        await cancel(task)
        assert isinstance(events[0].error, vc4rt.CommandCancelledError)
        await events[1].wait()


def test_another_thread_is_outside_it_and_may_cancel_it(backend):
    def other():
        events.append(queue.enqueue_marker())
        scope.cancel()

    with sync.open_context(backend) as ctx:
        queue, spin = ctx.create_queue(), ctx.build("spin").kernel("spin")
        with ctx.open_scope() as scope:
            events = [queue.enqueue_kernel(spin, (-1,), 1)]
            threading.Thread(target=other).start()
        assert isinstance(events[0].error, vc4rt.CommandCancelledError)
        events[1].wait()


@pytest.mark.parametrize("fails", [False, True])
def test_ctrl_c_at_any_point_ends_the_scope_and_returns_the_buffer(backend, fails):
    def action():
        with suppress(KeyError), ctx.open_scope(), pool.acquire() as slot:
            queue.enqueue_read(slot, wait_for=[gate] if fails else None)
            if fails:
                raise KeyError

    with sync.open_context(backend) as ctx:
        queue, gate, pool = ctx.create_queue(), ctx.create_user_event(), ctx.create_pool(4, count=1)
        for interrupt in interrupts(action):
            assert queue.pending == 0 and "vc4rt_scope" not in ctx.statistics().live_objects
            if interrupt:
                interrupt.__traceback__ = interrupt.__context__ = None  # frames keep the buffer
            sync_until(lambda: pool.available == 1)
            queue.enqueue_marker().wait()
