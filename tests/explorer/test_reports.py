import asyncio
import pickle
import signal

import pytest
import trio

import vc4rt
from tests.explorer.rig import explore, failure_of, words


def test_a_deadlock_names_the_whole_chain_with_its_lines():
    async def scenario(ctx):
        a, b, gate = ctx.create_queue(), ctx.create_queue(), ctx.create_user_event()
        a.enqueue_barrier([gate])
        await b.read(await words(ctx), wait_for=[a.enqueue_marker()])

    lines = str(failure_of(scenario)).split("\n\n")[0].splitlines()
    assert [line.split(" test_reports.py:")[0].strip() for line in lines] == [
        "deadlock: nothing can move",
        "scenario waits at",
        "for read_buffer (event 8), which waits:",
        "for marker (event 7), which waits:",
        "for barrier (event 5), which waits:",
        "for user event 4, which nobody sets:",
    ]
    assert lines[4].endswith("a.enqueue_barrier([gate])")


def test_a_gate_that_the_scenario_walks_away_from_is_named():
    async def scenario(ctx):
        gate = ctx.create_user_event()
        ctx.create_queue().enqueue_marker([gate])

    failure = failure_of(scenario)
    assert failure.kind == "deadlock"
    assert "for user event 2, which nobody sets" in str(failure)


@pytest.mark.parametrize("ending", ["release", "fail", "cancel"])
def test_a_gate_that_is_ended_on_purpose_is_no_deadlock(ending):
    async def scenario(ctx):
        gate = ctx.create_user_event()
        marker = ctx.create_queue().enqueue_marker([gate])
        marker.cancel() if ending == "cancel" else getattr(gate, ending)()

    explore(scenario, runs=10)


def test_polling_for_ever_ends_at_max_steps_with_the_chain():
    async def scenario(ctx):
        gate = ctx.create_user_event()
        event = ctx.create_queue().enqueue_marker([gate])
        while event.status:
            await trio.sleep(1)

    report = str(failure_of(scenario, max_steps=200))
    assert "has not ended after max_steps=200" in report
    assert "which nobody sets" in report


@pytest.mark.parametrize("spins", [False, True])
def test_even_a_shielded_task_that_never_ends_does_not_hang_the_test(spins):
    async def stubborn():
        with trio.CancelScope(shield=True):
            while True:
                await (trio.sleep(0) if spins else trio.sleep_forever())

    async def scenario(ctx):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(stubborn)

    assert "task 2 waits at" in str(failure_of(scenario, max_steps=100))


def test_a_race_is_reported_ahead_of_the_wrong_answer_that_it_caused():
    async def scenario(ctx):
        a, b, buffer = ctx.create_queue(), ctx.create_queue(), await words(ctx)
        for _ in range(30):
            a.enqueue_marker()
        a.enqueue_fill(buffer, 1)
        assert (await b.read(buffer)).all()

    failure = failure_of(scenario)
    assert failure.kind == "race"
    assert isinstance(failure.__cause__, AssertionError)
    assert "The scenario also raised AssertionError" in str(failure)
    assert "\n ...\n" in str(failure) and "enqueues fill_buffer" in str(failure)
    assert failure.timeline.count("enqueues marker") == 30


def test_a_command_that_never_ran_races_with_nothing():
    async def scenario(ctx):
        gate, buffer = ctx.create_user_event(), await words(ctx)
        ctx.create_queue().enqueue_fill(buffer, 1, wait_for=[gate])
        gate.fail()
        await ctx.create_queue().read(buffer)

    explore(scenario, runs=20)


def test_a_write_that_was_cancelled_is_over_when_its_call_is():
    async def scenario(ctx):
        buffer = await words(ctx)
        with trio.move_on_after(1):
            await ctx.create_queue().write(buffer, bytes(32))
        await ctx.create_queue().read(buffer)

    explore(scenario, runs=100, faults=["timeout"])


def test_an_unmap_must_be_waited_for():
    async def scenario(ctx):
        a, b, buffer = ctx.create_queue(), ctx.create_queue(), await words(ctx)
        mapped = a.enqueue_map(buffer, "w")
        await mapped.wait()
        unmapped = a.enqueue_unmap(buffer, mapped.array)
        await b.read(buffer)
        await unmapped.wait()

    assert "is missing wait_for=[unmapped]" in str(failure_of(scenario))


def test_garbage_in_a_cycle_is_no_leak_and_the_check_can_be_turned_off():
    kept = []

    async def cycle(ctx):
        objects = [await words(ctx)]
        objects.append(objects)

    async def keeper(ctx):
        kept.append(await words(ctx))

    explore(cycle, runs=2)
    explore(keeper, runs=2, leaks=False)
    assert failure_of(keeper).kind == "leak"


def test_an_error_in_a_callback_or_a_child_task_is_a_failure():
    async def in_callback(ctx):
        ctx.create_queue().enqueue_marker().add_callback(lambda *_: 1 / 0)

    async def child():
        pytest.fail("in a child")

    async def in_child(ctx):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(child)

    assert "ZeroDivisionError" in str(failure_of(in_callback))
    assert 'pytest.fail("in a child")' in str(failure_of(in_child))


def test_awaiting_another_library_gets_trios_own_message():
    assert "asyncio" in str(failure_of(lambda ctx: asyncio.sleep(0)))


def test_a_failure_can_be_pickled():
    failure = failure_of(lambda ctx: trio.sleep_forever())
    copy = pickle.loads(pickle.dumps(failure))
    assert (str(copy), copy.kind, copy.schedule) == (str(failure), "deadlock", failure.schedule)


def test_a_skip_is_no_failure():
    async def scenario(ctx):
        pytest.skip()

    with pytest.raises(pytest.skip.Exception):
        explore(scenario)


@pytest.mark.parametrize("inside_the_runtime", [False, True])
def test_ctrl_c_ends_the_exploration(inside_the_runtime):
    class Interrupter:
        @vc4rt.hookimpl
        def vc4rt_command_ended(self):
            signal.raise_signal(signal.SIGINT)

    async def scenario(ctx):
        await ctx.create_queue().enqueue_marker().wait()
        if not inside_the_runtime:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        explore(scenario, plugins=[Interrupter()] * inside_the_runtime)


def reuse_after_cancelling(reuse, *, earlier=False):
    async def scenario(ctx):
        kernel, buffer = (await ctx.build("append")).kernel("append"), await words(ctx)
        queue = ctx.create_queue()
        if earlier:
            queue.enqueue_fill(buffer, 0)
        with trio.move_on_after(0.00005):
            await queue.run(kernel, (buffer, 1), 1)
        await reuse(ctx.create_queue(), buffer)
        await trio.sleep(1)

    return scenario


async def write_to(queue, buffer):
    await queue.write(buffer, bytes(4))


def test_a_cancelled_command_precedes_the_devices_later_work():
    assert explore(reuse_after_cancelling(write_to), runs=200).runs == 200


def test_cancelling_orders_neither_a_map_nor_the_commands_before():
    async def map_it(queue, buffer):
        async with queue.map(buffer):
            pass

    assert failure_of(reuse_after_cancelling(map_it)).kind == "race"
    assert failure_of(reuse_after_cancelling(write_to, earlier=True)).kind == "race"
