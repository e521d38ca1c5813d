"""The fault that cancels one task, `no_leaks` and `waive_races`."""

import asyncio
from contextlib import suppress

import pytest
import trio

import vc4rt
from tests.explorer.planted import library, task_starter
from tests.explorer.rig import explore, failure_of, replay, words
from tests.runtime.backend import PythonBackend
from vc4rt.testing import Failure, no_leaks, waive_races

both_apis = pytest.mark.parametrize("api", ["trio", "aio"])


class Service:
    def __init__(self, ctx, fixed):
        self.ctx, self.queue, self.fixed, self.inflight = ctx, ctx.create_queue(), fixed, {}

    async def handle(self, key):
        self.inflight[key] = buffer = await words(self.ctx)
        try:
            await self.queue.read(buffer)
            del self.inflight[key]
        finally:
            if self.fixed:
                self.inflight.pop(key, None)


def requests(count, *, fixed):
    async def scenario(ctx):
        service = Service(ctx, fixed)
        async with no_leaks(ctx), task_starter() as start:
            for key in range(count):
                start(service.handle, key)

    return scenario


@both_apis
@pytest.mark.parametrize("fault", ["cancel_task", "cancel"])
def test_the_usual_leak_is_found_and_its_cure_passes(api, fault):
    options = {"api": api, "faults": [fault]}
    failure = failure_of(requests(1, fixed=False), strategy="exhaustive", **options)
    assert failure.kind == "leak" and "buffer 3 is still referred to" in str(failure)
    assert "also raised" not in str(failure)
    with pytest.raises(Failure) as again:
        replay(requests(1, fixed=False), failure.schedule, api=api)
    assert again.value.args == failure.args
    assert failure_of(requests(3, fixed=False), **options).kind == "leak"
    explore(requests(3, fixed=True), runs=40, **options)


@both_apis
@pytest.mark.long
def test_the_cure_passes_a_long_search(api):
    scenario = requests(1, fixed=True)
    assert explore(scenario, api=api, strategy="exhaustive").finished
    assert explore(scenario, api=api, faults=["cancel_task"], runs=1000).runs == 1000


@both_apis
def test_each_task_is_cancelled_in_some_run_and_the_scenario_never(api):
    survivors = set()

    async def scenario(ctx):
        done = []

        async def work(name):
            await ctx.create_queue().read(await words(ctx))
            done.append(name)

        async with task_starter() as start:
            for name in "abc":
                start(work, name)
        await library().sleep(1)
        survivors.add("".join(sorted(done)))

    explore(scenario, api=api, faults=["cancel_task"], runs=40)
    assert survivors >= {"abc", "ab", "ac", "bc"}


def test_a_cancellation_that_escapes_through_gather_is_no_pass():
    def scenario(returned):
        async def gather(ctx):
            service = Service(ctx, fixed=True)
            async with no_leaks(ctx):
                kept = await asyncio.gather(*map(service.handle, "ab"), return_exceptions=returned)
            assert len(kept) == 2  # with their tracebacks

        return gather

    options = {"api": "aio", "faults": ["cancel_task"], "runs": 30}
    assert "return_exceptions=True" in str(failure_of(scenario(False), **options))
    explore(scenario(True), **options)


def test_a_service_that_trio_starts_is_spared():
    async def serve(task_status):
        await trio.sleep(1)
        task_status.started()
        await trio.sleep(1)
        ended.append(True)

    async def scenario(ctx):
        ended.clear()
        async with trio.open_nursery() as nursery:
            await nursery.start(serve)
        assert ended

    ended = []
    explore(scenario, faults=["cancel_task"], runs=10)


async def test_it_works_outside_the_explorer_and_waits_for_commands_and_callbacks():
    async with vc4rt.open_context(PythonBackend()) as ctx:
        older = await words(ctx)
        async with no_leaks(ctx):
            buffer = await words(ctx)
            filled = ctx.create_queue().enqueue_fill(buffer, 1)
            filled.add_callback(lambda *_, kept=buffer: trio.sleep(0.01))
            del buffer, filled
        with pytest.raises(
            AssertionError, match=r"(?s)2 left.*queue \d.*made at.*map \d of buffer"
        ):
            async with no_leaks(ctx):
                queue = ctx.create_queue()
                queue.enqueue_map(older)
        with pytest.raises(KeyError):
            async with no_leaks(ctx):
                {}[(queue := ctx.create_queue())]
        with pytest.raises(TypeError, match="async with no_leaks"), no_leaks(ctx):
            pass
        with pytest.raises(TypeError, match="not Queue"):
            no_leaks(queue)


def test_it_takes_a_blocking_context():
    def scenario(ctx):
        kept = {}
        with no_leaks(ctx):
            kept["key"] = ctx.create_buffer(4)
            ctx.create_queue().read(kept["key"])
            del kept["key"]

    explore(scenario, api="sync", runs=5)
    assert failure_of(scenario, api="sync", faults=["cancel"]).kind == "leak"
    with vc4rt.sync.open_context(PythonBackend()) as ctx:
        scenario(ctx)
        with pytest.raises(AssertionError, match=r"kept = ctx\.create"), no_leaks(ctx):
            kept = ctx.create_buffer(4)
        assert kept.size == 4


@both_apis
def test_a_waiver_covers_one_buffer(api):
    def scenario(waived):
        async def race_on_both(ctx):
            buffers = [await words(ctx), await words(ctx)]
            for buffer in buffers[:waived]:
                waive_races(buffer)
            for buffer in buffers:
                ctx.create_queue().enqueue_fill(buffer, 1)
                ctx.create_queue().enqueue_fill(buffer.create_sub_buffer(0, 16), 2)
            with suppress(TypeError):
                waive_races(ctx)
                raise AssertionError
            with pytest.raises(ValueError, match="is part of buffer"):
                waive_races(buffer.create_sub_buffer(0, 16))

        return race_on_both

    assert "of buffer 3" in str(failure_of(scenario(1), api=api))
    explore(scenario(2), api=api, runs=10)
