"""Code under test that opens a context gets an explored one, or the exploration is an error."""

import asyncio
import threading
from contextlib import suppress
from functools import cache, partial

import numpy as np
import pytest
import trio

import vc4rt
from tests.explorer.rig import explore, failure_of, replay, words
from tests.runtime.backend import PythonBackend
from vc4rt.testing import Failure, ScenarioError


def blocking(fixed, **options):
    with vc4rt.sync.open_context(**options) as ctx:
        buffer = ctx.create_buffer(np.zeros(8, np.int32))
        filled = ctx.create_queue().enqueue_fill(buffer, 1)
        assert ctx.create_queue().read(buffer, wait_for=[filled] * fixed)[0]


async def awaiting(api, fixed):
    async with api.open_context() as ctx:
        buffer = await words(ctx)
        filled = ctx.create_queue().enqueue_fill(buffer, 1)
        assert (await ctx.create_queue().read(buffer, wait_for=[filled] * fixed))[0]


async def block(fixed, ctx):
    ctx.create_queue().enqueue_fill(await words(ctx), 1)
    blocking(fixed)


SCENARIOS = {
    "trio in trio": ("trio", lambda fixed, _: awaiting(vc4rt, fixed)),
    "sync in trio": ("trio", block),
    "sync in a thread of trio": ("trio", lambda fixed, _: trio.to_thread.run_sync(blocking, fixed)),
    "aio in aio": ("aio", lambda fixed, _: awaiting(vc4rt.aio, fixed)),
    "sync in aio": ("aio", block),
    "sync in sync": ("sync", lambda fixed, _: blocking(fixed)),
    "its own backend": ("sync", lambda fixed, _: blocking(fixed, backend=PythonBackend())),
    "its own plugins": ("sync", lambda fixed, _: blocking(fixed, plugins=["live_objects"])),
    "its own device": (
        "sync",
        lambda fixed, _: blocking(fixed, device=vc4rt.Platform(PythonBackend()).device),
    ),
}


@pytest.mark.parametrize(("api", "scenario"), SCENARIOS.values(), ids=SCENARIOS)
def test_its_race_is_found_and_its_orders_are_steered(api, scenario):
    assert failure_of(partial(scenario, False), api=api).kind == "race"
    failure = failure_of(partial(scenario, False), api=api, races=False)
    assert isinstance(failure.__cause__, AssertionError)
    with pytest.raises(Failure) as again:
        replay(partial(scenario, False), failure.schedule, api=api, races=False)
    assert again.value.args == failure.args
    explore(partial(scenario, True), api=api, runs=8)


def test_an_exhaustive_search_covers_blocking_code_in_a_trio_scenario():
    async def scenario(fixed, _):
        blocking(fixed)

    assert explore(partial(scenario, True), strategy="exhaustive").finished
    assert failure_of(partial(scenario, False), strategy="exhaustive", races=False)


def test_a_deadlock_of_blocking_code_in_a_trio_scenario_is_reported():
    async def scenario(_):
        with vc4rt.sync.open_context() as ctx:
            ctx.create_user_event().wait()

    assert "ctx.create_user_event().wait()" in str(failure_of(scenario))


@pytest.mark.parametrize("api", ["trio", "sync"])
def test_a_context_that_is_left_open_still_runs_and_is_checked(api):
    kept = []

    def leave_open(_):
        kept[:] = [ctx := vc4rt.sync.open_context()]
        buffer = ctx.create_buffer(4)
        for _ in range(2):
            ctx.create_queue().enqueue_fill(buffer, 1)
        return trio.sleep(0) if api == "trio" else None

    assert failure_of(leave_open, api=api).kind == "race"


@pytest.mark.parametrize("api", ["trio", "sync"])
def test_a_context_from_before_the_run_is_an_error_even_if_the_scenario_hides_it(api):
    def use(get_context, _):
        with suppress(vc4rt.Error):
            get_context().create_queue().finish()
        return trio.sleep(0) if api == "trio" else None

    with vc4rt.sync.open_context(PythonBackend()) as older:
        for get_context in (lambda: older, cache(vc4rt.sync.open_context)):
            with pytest.raises(ScenarioError, match="opened before this run"):
                explore(partial(use, get_context), api=api)
        explore(words)  # it may stay open, unused
        older.create_queue().finish()


def on_a_thread(function):
    async def scenario(_):
        def run():
            with suppress(Exception):
                function()

        (thread := threading.Thread(target=run)).start()
        thread.join()

    return scenario


def test_an_older_context_on_a_thread_of_its_own_is_an_error():
    with vc4rt.sync.open_context(PythonBackend()) as older:
        buffer, commands = older.create_buffer(4), older.create_queue()
        with pytest.raises(ScenarioError, match="opened before this run"):
            explore(on_a_thread(lambda: commands.read(buffer)))


@pytest.mark.parametrize(
    ("api", "scenario", "message"),
    [
        ("trio", on_a_thread(partial(blocking, True)), "cannot watch it"),
        ("sync", lambda _: trio.run(awaiting, vc4rt, True), "second run of trio"),
        (
            "trio",
            lambda _: trio.to_thread.run_sync(asyncio.run, awaiting(vc4rt.aio, True)),
            "asyncio loop that the explorer does not steer",
        ),
    ],
)
def test_what_cannot_be_watched_is_an_error(api, scenario, message):
    with pytest.raises(ScenarioError, match=message):
        explore(scenario, api=api)
