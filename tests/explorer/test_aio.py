"""Scenarios for asyncio."""

import asyncio
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial

import anyio.to_thread
import fastapi
import httpx
import numpy as np
import pytest

import vc4rt
from tests.explorer import rig
from tests.explorer.rig import words
from vc4rt.testing import FAULTS, Failure, ScenarioError

explore, failure_of = partial(rig.explore, api="aio"), partial(rig.failure_of, api="aio")


def test_time_is_virtual_and_equal_sleeps_end_in_order():
    async def scenario(ctx):
        assert isinstance(ctx, vc4rt.aio.Context)
        loop, woke = asyncio.get_running_loop(), []

        async def sleep(number):
            await asyncio.sleep(86400 * 365)
            woke.append(number)

        await asyncio.gather(*map(sleep, range(9)))
        assert woke == [*range(9)] and loop.time() == pytest.approx(86400 * 365)
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(60):
                await ctx.create_user_event().wait()
        assert await asyncio.wait_for(words(ctx), 1)

    explore(scenario, runs=5)


def test_tasks_that_are_ready_keep_their_order_and_commands_do_not():
    starts, ends = set(), set()

    async def scenario(ctx):
        started, done = [], asyncio.Queue()

        async def work(name):
            started.append(name)
            await ctx.create_queue().read(await words(ctx))
            await done.put(name)

        async with asyncio.TaskGroup() as group:
            for name in "abc":
                group.create_task(work(name))
        starts.add("".join(started))
        ends.add("".join([await done.get() for _ in "abc"]))

    explore(scenario, runs=40)
    assert starts == {"abc"} and len(ends) == 6


def test_a_task_group_cancels_its_tasks_in_the_same_order_in_every_run():
    orders = set()

    async def scenario(ctx):
        order = []

        async def wait(number):
            try:
                await asyncio.sleep(9)
            finally:
                order.append(number)

        with pytest.raises(TimeoutError):
            async with asyncio.timeout(1), asyncio.TaskGroup() as group:
                for number in range(20):
                    group.create_task(wait(number))
        orders.add(tuple(order))

    explore(scenario, runs=5)
    assert len(orders) == 1


def test_a_task_that_spins_starves_neither_commands_nor_timers():
    async def scenario(ctx):
        filled = ctx.create_queue().enqueue_fill(await words(ctx), 1)
        timer = asyncio.create_task(asyncio.sleep(0.001))
        while filled.status or not timer.done():
            await asyncio.sleep(0)

    explore(scenario, runs=5)


def test_a_deadlock_among_asyncio_locks_names_each_task():
    async def scenario(ctx):
        one, other = asyncio.Lock(), asyncio.Lock()

        async def take(first, second):
            async with first:
                await words(ctx)
                async with second:
                    pass

        await asyncio.gather(take(one, other), take(other, one))

    failure = failure_of(scenario)
    assert failure.kind == "deadlock"
    assert str(failure).count("async with second:") == 2 and "task 3 waits" in str(failure)


@pytest.mark.parametrize("kept", [False, True])
def test_an_exception_that_no_task_retrieves_is_a_failure(kept):
    tasks = []

    async def fail():
        raise KeyError("lost")

    async def scenario(ctx):
        tasks.extend([asyncio.create_task(fail())] * kept)
        await asyncio.sleep(1)

    assert isinstance(failure_of(scenario).__cause__, KeyError)


def test_what_the_scenario_leaves_running_is_cancelled_but_its_callbacks_run():
    log = []

    async def tick():
        while True:
            await asyncio.sleep(1)

    async def callback(event, status):
        await asyncio.sleep(0.1)
        log.append(status)

    async def scenario(ctx):
        log.append(asyncio.create_task(tick()))
        ctx.create_queue().enqueue_marker().add_callback(callback)

    explore(scenario, runs=1)
    assert log[0].cancelled() and log[1] == vc4rt.Status.COMPLETE


def test_a_buffer_is_free_once_a_cancelled_run_has_returned():
    async def scenario(ctx):
        kernel = (await ctx.build("kernel void k(global int *x) { *x = 7; }")).kernel("k")
        buffer = await words(ctx)
        try:
            async with asyncio.timeout(0.00005):
                await ctx.create_queue().run(kernel, (buffer,), 1)
        except TimeoutError:
            pass
        await (queue := ctx.create_queue()).write(buffer, np.int32([1]))
        await asyncio.sleep(1)
        assert (await queue.read(buffer))[0] == 1

    explore(scenario, runs=30, backend="qpu_sim", faults=["timeout"], kernel_timeout=None)


def test_every_fault_is_survived_by_a_scenario_that_handles_errors():
    seen = set()

    async def scenario(ctx):
        try:
            async with asyncio.timeout(5):
                nothing, queue = (await ctx.build("nothing")).kernel("nothing"), ctx.create_queue()
                await asyncio.gather(queue.run(nothing, (), 1), words(ctx))
        except BaseException as error:
            seen.add(type(error))
            if not isinstance(error, vc4rt.Error | TimeoutError):
                raise

    explore(scenario, runs=100, faults=FAULTS, governor=vc4rt.Governor())
    assert seen >= {vc4rt.Error, vc4rt.DeviceLostError, TimeoutError, asyncio.CancelledError}


def test_an_exhaustive_search_finishes_and_sees_both_orders():
    seen = set()

    async def scenario(ctx):
        buffer = await words(ctx)
        ctx.create_queue().enqueue_fill(buffer, 1)
        seen.add((await ctx.create_queue().read(buffer))[0])

    assert explore(scenario, strategy="exhaustive", races=False).finished
    assert seen == {0, 1}


def service(*, fixed):
    """It opens its own context, and has a plain handler and a plain dependency."""

    @asynccontextmanager
    async def lifespan(app):
        async with vc4rt.aio.open_context() as app.state.ctx:
            yield

    app = fastapi.FastAPI(lifespan=lifespan)

    def queues():
        yield app.state.ctx.create_queue(), app.state.ctx.create_queue()

    @app.get("/plain")
    def plain():
        time.sleep(60)
        return app.state.ctx.create_queue().id

    @app.get("/fill/{value}")
    async def fill(value: int, both=fastapi.Depends(queues)):  # noqa: B008
        buffer = await words(app.state.ctx)
        filled = both[0].enqueue_fill(buffer, value)
        return int((await both[1].read(buffer, wait_for=[filled] * fixed))[0])

    async def scenario(_):
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test")
        async with lifespan(app), client:
            paths = ("/fill/1", "/plain", "/fill/2")
            one, _, two = await asyncio.gather(*map(client.get, paths))
        assert (one.json(), two.json()) == (1, 2)

    return scenario


def test_an_asgi_client_drives_an_application_with_a_context_and_threads_of_its_own():
    asyncio.run(anyio.to_thread.run_sync(int))  # leaves an idle thread in anyio's pool
    failure = failure_of(service(fixed=False))
    assert failure.kind == "race" and "filled = both[0].enqueue_fill" in str(failure)
    with pytest.raises(Failure) as again:
        rig.replay(service(fixed=False), failure.schedule, api="aio")
    assert str(again.value) == str(failure)
    explore(service(fixed=True), runs=10)


def test_blocking_code_in_a_thread_is_explored_too():
    def racy():
        with vc4rt.sync.open_context() as ctx:
            buffer = ctx.create_buffer(4)
            ctx.create_queue().enqueue_fill(buffer, 1)
            ctx.create_queue().read(buffer)

    assert failure_of(lambda ctx: asyncio.to_thread(racy)).kind == "race"


def test_a_wait_for_a_socket_is_refused_even_if_the_scenario_hides_it():
    async def scenario(ctx):
        one, other = socket.socketpair()
        with one, other:
            one.setblocking(False)
            await asyncio.gather(
                asyncio.get_running_loop().sock_recv(one, 1), return_exceptions=True
            )

    with pytest.raises(ScenarioError, match="waits for a socket"):
        explore(scenario)


def test_a_thread_pool_from_before_the_run_is_refused():
    async def scenario(ctx):
        await asyncio.get_running_loop().run_in_executor(pool, int)

    with (
        ThreadPoolExecutor() as pool,
        pytest.raises(ScenarioError, match="thread pool from before"),
    ):
        explore(scenario)


def test_exploring_inside_asyncio_is_refused():
    async def main():
        explore(words)

    with pytest.raises(RuntimeError, match="call it from a plain function"):
        asyncio.run(main())
