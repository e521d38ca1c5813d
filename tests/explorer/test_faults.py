import pytest
import trio
import trio.testing
from vc4rt_fake_thermal import FakeThermal

import vc4rt
from tests.explorer.rig import explore, failure_of, replay, words
from vc4rt import ErrorCode, Status
from vc4rt.testing import Failure


async def launch(ctx, **options):
    nothing = (await ctx.build("nothing")).kernel("nothing")
    return await ctx.create_queue(profiling=True).run(nothing, (), 1, **options)


async def careless(ctx):
    await words(ctx)
    await launch(ctx)


@pytest.mark.parametrize(
    ("fault", "kind", "code"),
    [
        ("allocation", vc4rt.Error, ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE),
        ("launch", vc4rt.Error, ErrorCode.OUT_OF_RESOURCES),
        ("timeout", vc4rt.DeadlineError, ErrorCode.OUT_OF_RESOURCES),
        ("device_lost", vc4rt.DeviceLostError, ErrorCode.OUT_OF_RESOURCES),
    ],
)
def test_a_fault_that_escapes_fails_the_scenario_and_replays(fault, kind, code):
    failure = failure_of(careless, faults=[fault])
    assert (type(failure.__cause__), failure.__cause__.code) == (kind, code)
    assert failure.schedule.split("-")[1:-1] == [f"{fault}.1"]
    with pytest.raises(Failure) as again:
        replay(careless, failure.schedule)
    assert str(again.value) == str(failure)


def test_a_scenario_that_handles_every_fault_passes():
    errors = set()

    async def scenario(ctx):
        try:
            await careless(ctx)
        except vc4rt.Error as error:
            errors.add((type(error), error.code))

    explore(scenario, runs=80, faults=vc4rt.testing.FAULTS)
    assert len(errors) == 4


def test_cancellation_comes_at_every_wait():
    reached = set()

    async def scenario(ctx):
        queue, passed = ctx.create_queue(), 0
        try:
            buffer = await words(ctx)
            for wait in (lambda: queue.read(buffer), queue.finish, lambda: trio.sleep(1)):
                passed += 1
                await wait()
        except trio.Cancelled:
            reached.add(passed)
            raise

    explore(scenario, runs=100, faults=["cancel"])
    assert reached == {0, 1, 2, 3}


def test_a_timer_wins_only_as_a_fault():
    async def scenario(ctx):
        with trio.fail_after(1):
            await ctx.create_queue().read(await words(ctx))

    explore(scenario, runs=30)
    failure = failure_of(scenario, faults=["timeout"])
    assert isinstance(failure.__cause__, trio.TooSlowError)
    assert "reaches 1 s" in failure.timeline


def test_overheating_makes_the_governor_hold_a_launch():
    seen, sensor = set(), FakeThermal(50)

    async def scenario(ctx):
        event = await launch(ctx)
        seen.add(event.times.start > 1e9)

    explore(scenario, runs=30, faults=["overheat"], governor=vc4rt.Governor(), plugins=[sensor])
    assert seen == {False, True}
    assert sensor.temperature == 50


def test_a_scripted_temperature_follows_virtual_time_in_every_run():
    async def scenario(ctx):
        await launch(ctx)
        assert 20 <= trio.current_time() < 21

    sensor = FakeThermal(90, script=[(20, 40)])
    explore(scenario, runs=3, governor=vc4rt.Governor(interval=0.5), plugins=[sensor])


def test_time_is_virtual():
    async def scenario(ctx):
        gate = ctx.create_user_event()
        await trio.sleep(86_400)
        with pytest.raises(vc4rt.DeadlineError):
            await launch(ctx, wait_for=[gate], timeout=3600)
        assert trio.current_time() == 90_000

    explore(scenario, runs=5)


@pytest.mark.parametrize("pause", [0, 0.01])
def test_a_task_that_polls_starves_nothing(pause):
    async def scenario(ctx):
        gate = ctx.create_user_event()
        event = ctx.create_queue().enqueue_marker([gate])

        async def open_later():
            await trio.sleep(0.02)
            gate.complete()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(open_later)
            while event.status != Status.COMPLETE:
                await trio.sleep(pause)

    explore(scenario, runs=4)


def test_waiting_for_all_tasks_to_block_waits_for_the_held_messages_too():
    async def scenario(ctx):
        event = ctx.create_queue().enqueue_fill(await words(ctx), 1)
        await trio.testing.wait_all_tasks_blocked()
        assert event.status == Status.COMPLETE

    explore(scenario, runs=10)


def test_a_kernel_that_really_never_ends_is_given_up(monkeypatch):
    monkeypatch.setattr("vc4rt.testing.environment._LONGEST_JOB", 0.01)

    async def scenario(ctx):
        await ctx.create_queue().run((await ctx.build("spin")).kernel("spin"), (-1,), 1)

    assert "the explorer runs a kernel in one step" in str(failure_of(scenario))
