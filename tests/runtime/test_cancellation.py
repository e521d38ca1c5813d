"""Cancellation, deadlines, closing and a lost device."""

import gc

import numpy as np
import pytest
import trio

import vc4rt
from tests.runtime.backend import PythonBackend
from tests.runtime.rig import SLICE, VirtualScheduler, open_rig, raises, settle
from vc4rt import BuildStatus, Status
from vc4rt.actors.messages import Enqueue


async def test_cancelling_a_wait_leaves_the_command_alone(rig, queue):
    event = rig.launch("spin", 20)
    for wait in (event.wait, queue.finish, lambda: vc4rt.wait_for_events([event])):
        with trio.move_on_after(SLICE) as scope:
            await wait()
        assert scope.cancelled_caught
    await event.wait()
    assert event.counters.instructions == 20


async def test_a_cancelled_command_never_runs_and_its_queue_goes_on(rig, ctx, queue):
    rig.append(1)
    event = rig.append(2)
    dependent = rig.append(3, on=ctx.create_queue(), wait_for=[event])
    rig.append(4)
    event.cancel()
    await queue.finish()
    with raises("INVALID_OPERATION", "cancelled", vc4rt.CommandCancelledError):
        await event.wait()
    assert (dependent.error.__cause__, rig.appended) == (event.error, [1, 4])


async def test_a_running_command_stops_at_its_next_slice(rig):
    event = rig.launch("spin", -1)
    await trio.sleep(4.5 * SLICE)
    event.cancel()
    await rig.append(1).wait()
    assert (event.counters.instructions, rig.device.jobs) == (5, [])


async def test_a_command_that_waits_for_the_device_can_be_cancelled(rig, ctx):
    queue = ctx.create_queue(out_of_order=True)
    rig.launch("spin", -1, on=queue)
    event = rig.append(1, on=queue)
    await settle()
    assert event.status == Status.SUBMITTED
    event.cancel()
    await settle()
    assert isinstance(event.error, vc4rt.CommandCancelledError)


async def test_cancelling_an_awaitable_call_cancels_its_command(rig, queue, gate):
    async def enter_map():
        async with queue.map(rig.log, wait_for=[gate]):
            pytest.fail("the map was entered")

    for call in (
        lambda: rig.run("spin", -1),
        lambda: queue.write(rig.log, np.ones(2, np.int32), wait_for=[gate]),
        lambda: queue.read(rig.log, wait_for=[gate]),
        enter_map,
    ):
        with trio.move_on_after(1):
            await call()
    gate.complete()
    await rig.append(7).wait()
    await queue.finish()
    assert (rig.appended, rig.log.map_count, rig.count("cl_event")) == ([7], 0, 1)


async def test_a_cancelled_read_no_longer_touches_its_array(rig, queue):
    await queue.write(rig.log, np.ones(64, np.int32))
    out = np.zeros(64, np.int32)
    with trio.move_on_after(SLICE / 2):
        await queue.read(rig.log, out)
    out[:] = 5
    await settle()
    assert (out == 5).all()


async def test_an_exception_in_a_map_still_unmaps(autojump_clock):
    async with open_rig(PythonBackend(shared=False)) as rig:
        with pytest.raises(KeyError):
            async with rig.queue.map(rig.log) as view:
                view[:2] = 1
                raise KeyError
        await rig.queue.finish()
        assert (rig.appended, rig.log.map_count) == ([1], 0)


@pytest.mark.parametrize("running", [False, True])
async def test_a_deadline_counts_from_the_enqueue(rig, gate, running):
    began = trio.current_time()
    with raises("OUT_OF_RESOURCES", "timeout of 2 s", vc4rt.DeadlineError):
        await rig.run("spin", -1, wait_for=[] if running else [gate], timeout=2)
    assert trio.current_time() - began == pytest.approx(2, abs=2 * SLICE)
    await rig.run("nothing", timeout=2)


async def test_a_deadline_that_was_kept_leaves_no_task(rig):
    def tasks(task):
        return 1 + sum(tasks(t) for nursery in task.child_nurseries for t in nursery.child_tasks)

    await rig.run("nothing")
    await settle()
    before = tasks(trio.lowlevel.current_root_task())
    await rig.run("nothing", timeout=1000)
    await settle()
    assert tasks(trio.lowlevel.current_root_task()) == before


async def test_a_lost_device_fails_all_that_is_pending(rig, ctx, queue, gate):
    pending = [
        gate,
        rig.launch("spin", -1, on=ctx.create_queue()),
        rig.append(1, on=ctx.create_queue(), wait_for=[gate]),
        rig.launch("hang"),
    ]
    with raises("OUT_OF_RESOURCES", "firmware", vc4rt.DeviceLostError):
        await queue.finish()
    await settle()
    assert all("the firmware timed out" in str(event.error) for event in pending)
    for call in (queue.enqueue_marker, ctx.create_queue, ctx.create_user_event):
        with raises("OUT_OF_RESOURCES", "lost: the firmware", vc4rt.DeviceLostError):
            call()
    assert ctx.statistics().device_lost and rig.device.jobs == []


async def test_an_actor_that_crashes_leaves_nobody_waiting(autojump_clock):
    class Corrupting(VirtualScheduler):
        def send(self, sender, receiver, message):
            receiver.deliver(Enqueue(None) if isinstance(message, Enqueue) else message)

    async with open_rig(scheduler=Corrupting()) as rig:
        with raises("OUT_OF_RESOURCES", "queue . crashed", vc4rt.DeviceLostError):
            await rig.run("nothing")
        with pytest.raises(vc4rt.DeviceLostError):
            await rig.queue.finish()


@pytest.mark.parametrize("how", ["return", "raise", "cancel"])
async def test_closing_ends_everything(autojump_clock, how):
    calls = []
    with trio.CancelScope() as scope:
        try:
            async with open_rig() as rig:
                gate = rig.ctx.create_user_event()
                events = [gate, rig.launch("spin", -1), rig.append(1, wait_for=[gate])]
                events[1].add_callback(lambda _, status: calls.append(status))
                events[1].add_callback(lambda *_: trio.sleep_forever())
                rig.log.add_destructor_callback(calls.append)
                await settle()
                if how == "raise":
                    raise KeyError
                if how == "cancel":
                    scope.cancel()
                    await trio.sleep_forever()
        except KeyError:  # in no group
            assert how == "raise"
    device = rig.device
    assert device.closed and device.jobs == device.memories == device.programs == []
    assert calls == [vc4rt.ErrorCode.INVALID_CONTEXT, rig.log]
    for event in events:
        with pytest.raises(vc4rt.Error, match="context was closed"):
            await event.wait()
    with raises("INVALID_COMMAND_QUEUE", "closed"):
        rig.queue.enqueue_marker()
    rig.log.release()


async def test_closing_wakes_the_tasks_that_wait(autojump_clock, nursery):
    errors = []

    async def attempt(call):
        with pytest.raises(vc4rt.Error, match="closed") as caught:
            await call()
        errors.append(caught.value)

    async with open_rig() as rig:
        queue = rig.ctx.create_queue(max_pending=1)
        event = rig.launch("spin", -1, on=queue)
        calls = [event.wait, queue.finish, lambda: rig.ctx.create_buffer(64 << 20, timeout=1e9)]
        calls += [lambda: queue.read(rig.log)] * 3
        for call in calls:
            nursery.start_soon(attempt, call)
        await settle()
    await settle()
    assert len(errors) == len(calls)


@pytest.mark.parametrize("how", ["cancel", "close"])
async def test_a_build_can_be_given_up(how):
    backend = PythonBackend()
    async with vc4rt.open_context(backend) as ctx, trio.open_nursery() as nursery:
        program = ctx.create_program("nothing")
        if how == "cancel":
            nursery.start_soon(program.build, "-slow")
        else:
            await program.build("-slow", callback=lambda _: None)
        await trio.to_thread.run_sync(backend.building.wait)
        assert program.build_status == BuildStatus.IN_PROGRESS
        with raises("INVALID_OPERATION", "being built"):
            await program.build()
        nursery.cancel_scope.cancel()
    assert program.build_status != BuildStatus.SUCCESS and backend.device.programs == []


@pytest.mark.parametrize("slow", ["build", "allocation"])
async def test_what_a_cancelled_call_was_making_is_freed(autojump_clock, slow):
    class Slow(VirtualScheduler):
        async def offload(self, function):
            result = function()
            await trio.sleep(SLICE)
            return result

    async with open_rig(scheduler=Slow()) as rig:
        with trio.move_on_after(SLICE / 2):
            await (rig.ctx.build("nothing") if slow == "build" else rig.ctx.create_buffer(2 << 20))
        assert len(rig.device.programs) + len(rig.device.memories) == 3
        await settle()
        assert len(rig.device.programs) == len(rig.device.memories) == rig.count("cl_program") == 1


async def test_random_cancellation_failure_and_dropped_handles_leave_nothing(rig, ctx):
    random = np.random.default_rng(1)
    queues = [ctx.create_queue(out_of_order=bool(n % 2), max_pending=8) for n in range(4)]
    events = [await rig.run("nothing")]

    async def request():
        queue = queues[random.integers(4)]
        name, *args = [["spin", 3], ["fault"], ["nothing"]][random.integers(3)]
        with trio.move_on_after(random.random() * 20 * SLICE):
            try:
                buffer = await ctx.create_buffer(16)
                async with queue.map(buffer, wait_for=events[-1:]):
                    timeout = random.random() * 30 * SLICE
                    events.append(rig.launch(name, *args, on=queue, timeout=timeout))
                await queue.read(buffer)
            except vc4rt.Error:
                events[random.integers(len(events))].cancel()
                events.append(await rig.run("nothing"))

    before = ctx.statistics()
    async with trio.open_nursery() as nursery:
        for _ in range(400):
            nursery.start_soon(request)
            await trio.sleep(random.random() * 6 * SLICE)
    await settle()
    del events[1:]
    gc.collect()
    after = ctx.statistics()
    assert after.commands_failed > 100 and after.commands_completed > 100
    assert (after.live_objects, after.memory_used) == (before.live_objects, before.memory_used)
    assert after.queue_depths == before.queue_depths and rig.device.jobs == []
