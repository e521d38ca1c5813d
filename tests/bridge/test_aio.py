import asyncio
import contextvars
import functools
import random
import threading
from contextlib import suppress

import numpy as np
import pytest

import vc4rt
from tests.runtime.backend import PythonBackend
from vc4rt import ErrorCode, Status, aio, hookimpl

PATIENCE = 30
request = contextvars.ContextVar("request")


def under_asyncio(test):
    @functools.wraps(test)
    def run(**fixtures):
        async def main():
            complaints = []
            asyncio.get_running_loop().set_exception_handler(lambda _, c: complaints.append(c))
            async with asyncio.timeout(PATIENCE):
                await test(**fixtures)
            assert not complaints
            assert asyncio.all_tasks() == {asyncio.current_task()}

        asyncio.run(main())

    return run


async def until(condition):
    while not condition():
        await asyncio.sleep(0.001)


async def cancel(task):
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


@under_asyncio
async def test_a_kernel_runs_on_the_simulator():
    source = "kernel void scale(float a, global float *x) { x[get_global_id(0)] *= a; }"
    async with aio.open_context(backend="qpu_sim") as ctx:
        queue, x = ctx.create_queue(), await ctx.create_buffer(np.arange(32, dtype="f4"))
        gate, scale = ctx.create_user_event(), (await ctx.build(source)).kernel("scale")
        event = queue.enqueue_kernel(scale, (2.0, x), global_size=32, wait_for=[gate])
        gate.complete()
        await aio.wait_for_events([event])
        assert (await queue.read(x)).tolist() == list(range(0, 64, 2))
    assert isinstance(event, aio.Event) and event.counters.instructions > 0


@under_asyncio
async def test_cancelling_a_wait_leaves_the_command_alone(backend):
    async with aio.open_context(backend) as ctx:
        gate = ctx.create_user_event()
        event = ctx.create_queue().enqueue_marker([gate])
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(event.wait(), 0.001)
        gate.complete()
        await event.wait()


@under_asyncio
async def test_cancelling_run_stops_a_running_command_and_the_queue_survives(backend):
    async with aio.open_context(backend) as ctx:
        queue, spin = ctx.create_queue(), (await ctx.build("spin")).kernel("spin")
        task = asyncio.create_task(queue.run(spin, [-1], 1))
        await until(lambda: backend.device.jobs)
        await cancel(task)
        assert (await queue.run(spin, [2], 1)).status == Status.COMPLETE


@under_asyncio
async def test_cancelling_run_keeps_a_queued_command_from_running(backend):
    async with aio.open_context(backend) as ctx:
        queue, append = ctx.create_queue(), (await ctx.build("append")).kernel("append")
        log, gate = await ctx.create_buffer(np.zeros(2, "i4")), ctx.create_user_event()
        task = asyncio.create_task(queue.run(append, (log, 5), 1, wait_for=[gate]))
        await until(lambda: queue.pending)
        await cancel(task)
        gate.complete()
        assert (await queue.read(log)).tolist() == [0, 0]


@under_asyncio
async def test_cancelling_a_build_stops_it(backend):
    async with aio.open_context(backend) as ctx:
        task = asyncio.create_task(ctx.build("spin", "-slow"))
        await until(backend.building.is_set)
        await cancel(task)
        assert ctx.statistics().live_objects == {"cl_context": 1}


@under_asyncio
async def test_a_cancelled_read_returns_only_when_it_has_left_the_callers_memory(backend):
    copying, go_on = threading.Event(), threading.Event()
    async with aio.open_context(backend) as ctx:
        buffer = await ctx.create_buffer(16 << 20)
        backend.device.memories[0].read = lambda *_: (copying.set(), go_on.wait())
        task = asyncio.create_task(ctx.create_queue().read(buffer, bytearray(16 << 20)))
        await until(copying.is_set)
        for _ in range(3):
            task.cancel()
            await asyncio.sleep(0.001)
        early = task.done()
        go_on.set()
        await cancel(task)
        assert not early


@under_asyncio
async def test_cancelling_the_owner_closes_the_context(backend):
    async def owner():
        async with aio.open_context(backend) as ctx:
            await ctx.create_queue().run((await ctx.build("spin")).kernel("spin"), [-1], 1)

    task = asyncio.create_task(owner())
    await until(lambda: backend.device and backend.device.jobs)
    while not task.done():  # again and again, as a cancel scope of anyio does
        task.cancel()
        await asyncio.sleep(0)
    assert task.cancelled()
    assert backend.device.closed and not backend.device.jobs


@under_asyncio
async def test_cancelling_the_opening_leaves_no_device_open():
    opening, go_on = threading.Event(), threading.Event()

    class Slow(PythonBackend):
        @hookimpl
        def vc4rt_open_device(self):
            opening.set()
            go_on.wait()
            return super().vc4rt_open_device()

    backend = Slow()
    task = asyncio.create_task(aio.open_context(backend).__aenter__())
    await until(opening.is_set)
    task.cancel()
    await asyncio.sleep(0)
    go_on.set()
    await cancel(task)
    assert backend.device.closed


@under_asyncio
async def test_one_task_may_open_and_another_close(backend):
    manager = aio.open_context(backend)
    ctx = await asyncio.create_task(manager.__aenter__())
    await ctx.create_queue().finish()
    await asyncio.create_task(manager.__aexit__(None, None, None))
    assert backend.device.closed


@under_asyncio
async def test_the_bodys_exception_comes_out_as_it_is(backend):
    with pytest.raises(KeyError):
        async with aio.open_context(backend):
            raise KeyError
    assert backend.device.closed


@under_asyncio
async def test_a_map_ends_with_its_block_whatever_happens(backend):
    async with aio.open_context(backend) as ctx:
        queue, buffer = ctx.create_queue(), await ctx.create_buffer(np.zeros(4, "i4"))
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(None) as limit, queue.map(buffer) as array:
                array[:] = 7
                limit.reschedule(0)
                await asyncio.sleep(PATIENCE)
        assert buffer.map_count == 0
        assert (await queue.read(buffer)).tolist() == [7] * 4


@under_asyncio
async def test_iterating_an_event_gives_its_statuses_and_then_its_failure(backend):
    async with aio.open_context(backend) as ctx:
        gate, seen = ctx.create_user_event(), []
        with pytest.raises(vc4rt.Error, match="set to fail"):
            async for status in ctx.create_queue().enqueue_marker([gate]):
                seen.append(status)
                gate.fail()
        assert seen == [Status.QUEUED]


@under_asyncio
async def test_a_full_queue_holds_back_the_awaitable_calls(backend):
    async with aio.open_context(backend) as ctx:
        queue, gate = ctx.create_queue(max_pending=1), ctx.create_user_event()
        buffer = await ctx.create_buffer(b"abc")
        queue.enqueue_marker([gate])
        with pytest.raises(vc4rt.Error, match="is full"):
            queue.enqueue_marker()
        reads = asyncio.gather(*[queue.read(buffer) for _ in range(5)])
        await asyncio.sleep(0.001)
        gate.complete()
        assert [bytes(array) for array in await reads] == [b"abc"] * 5


@under_asyncio
async def test_hooks_and_callbacks_see_the_callers_context_variables(backend):
    seen = []

    class Watcher:
        @hookimpl
        def vc4rt_command_enqueued(self):
            seen.append(("hook", request.get()))

    async def handle(ctx, name):
        request.set(name)
        event = ctx.create_queue().enqueue_marker()
        event.add_callback(lambda *_: seen.append(("callback", request.get())))

    async with aio.open_context(backend, plugins=[Watcher()]) as ctx:
        await asyncio.gather(handle(ctx, "a"), handle(ctx, "b"))
    assert sorted(seen) == [("callback", "a"), ("callback", "b"), ("hook", "a"), ("hook", "b")]


@under_asyncio
async def test_every_callback_runs_on_the_users_loop(backend):
    heard, loop = asyncio.Queue(), asyncio.get_running_loop()

    def plain(*args):
        assert asyncio.get_running_loop() is loop
        heard.put_nowait(args)

    async def awaiting(*args):
        await asyncio.sleep(0)
        plain(*args)

    async with aio.open_context(backend, on_error=awaiting) as ctx:
        program = ctx.create_program("fault")
        await program.build(callback=awaiting)
        assert await heard.get() == (program,)
        event = ctx.create_queue().enqueue_task(program.kernel("fault"), ())
        assert await heard.get() == (event.error,)
        await asyncio.to_thread(event.add_callback, plain)
        assert await heard.get() == (event, ErrorCode.OUT_OF_RESOURCES)
        with await ctx.create_buffer(4) as buffer:
            buffer.add_destructor_callback(plain)
        assert await heard.get() == (buffer,)


@under_asyncio
async def test_closing_cancels_a_stuck_callback_and_raises_a_failed_one(backend):
    cancelled = asyncio.Event()

    async def stuck(*_):
        try:
            await asyncio.sleep(PATIENCE)
        finally:
            cancelled.set()

    with pytest.raises(ZeroDivisionError):
        async with aio.open_context(backend) as ctx:
            event = ctx.create_queue().enqueue_marker()
            event.add_callback(stuck)
            event.add_callback(lambda *_: 1 / 0)
    await cancelled.wait()


@under_asyncio
async def test_cancellation_at_any_moment_leaks_nothing(backend, no_collector):
    chance = random.Random(1)

    async def handle(ctx, saxpy):
        queue = ctx.create_queue()
        x = await ctx.create_buffer(np.ones(8, "f4"))
        await queue.run(saxpy, (2.0, x, x), 8)
        async with queue.map(x) as array:
            assert array.tolist() == [3] * 8

    async with aio.open_context(backend) as ctx:
        saxpy = (await ctx.build("saxpy")).kernel("saxpy")
        idle = ctx.statistics().live_objects
        for _ in range(200):
            with suppress(TimeoutError):
                async with asyncio.timeout(chance.random() ** 3 * 0.005):
                    await handle(ctx, saxpy)
        await until(lambda: ctx.statistics().live_objects == idle)
        assert not backend.device.memories


def test_loops_come_and_go(backend):
    async def main():
        async with aio.open_context(backend) as ctx:
            return await ctx.create_queue().read(await ctx.create_buffer(b"x"))

    assert [bytes(asyncio.run(main())) for _ in range(3)] == [b"x"] * 3


async def test_under_trio_it_names_the_right_function(backend):
    with pytest.raises(vc4rt.Error, match=r"under trio, use vc4rt\.open_context"):
        await aio.open_context(backend).__aenter__()


def test_the_end_of_the_loop_closes_a_context_that_was_never_left(backend, caplog):
    manager = aio.open_context(backend)
    asyncio.run(manager.__aenter__())
    assert backend.device.closed and not caplog.records
