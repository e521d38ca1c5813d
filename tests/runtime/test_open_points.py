"""The choices O-1 to O-13 of docs/reference/opencl.md."""

import contextvars
import sys
import weakref

import pytest
import trio

import vc4rt
from tests.runtime.rig import open_rig, raises, settle
from vc4rt import ErrorCode, Status


async def test_o1_a_failed_dependency_ends_a_command_at_once(rig, ctx, gate):
    root = rig.launch("fault")
    middle = rig.append(1, on=ctx.create_queue(), wait_for=[gate, root])
    last = rig.append(2, on=ctx.create_queue(), wait_for=[middle])
    with raises(-14, "outside its buffers", vc4rt.DependencyError) as caught:
        await last.wait()
    assert caught.value.__cause__ is root.error


async def test_o2_a_dependency_that_failed_before_the_enqueue(rig, gate):
    gate.fail(-77)
    await settle()
    with raises(-14) as caught:
        await rig.append(1, wait_for=[gate]).wait()
    assert caught.value.__cause__.code == -77


@pytest.mark.parametrize("pause", [0, 1])
@pytest.mark.parametrize("meet", ["first", "successor", "read", "finish"])
async def test_o3_successors_fail_until_the_failure_is_met(rig, queue, meet, pause):
    first = rig.launch("fault")
    await trio.sleep(pause)
    successor = rig.append(1)
    with pytest.raises(vc4rt.Error, match="outside its buffers"):
        await {
            "first": first.wait,
            "successor": successor.wait,
            "read": lambda: queue.read(rig.log),
            "finish": queue.finish,
        }[meet]()
    rig.append(2)
    await queue.finish()
    assert (successor.status, rig.appended) == (-14, [2])


async def test_o3_nothing_overtakes_running_work(rig, gate):
    running, failing = rig.launch("spin", 9), rig.append(1, wait_for=[gate])
    gate.fail()
    with raises(-14):
        await failing.wait()
    assert running.status > Status.COMPLETE
    await rig.append(2).wait()
    assert running.status == Status.COMPLETE


@pytest.mark.parametrize("through_gate", [False, True])
async def test_o3_meeting_one_failure_does_not_excuse_a_later_one(rig, queue, gate, through_gate):
    """Or else reading again after a timeout would return the buffer that a kernel never wrote."""
    rig.launch("fault", wait_for=[gate])
    with raises("OUT_OF_RESOURCES", kind=vc4rt.DeadlineError):
        await queue.read(rig.log, timeout=1)
    again = queue.enqueue_read(rig.log)
    gate.fail() if through_gate else gate.complete()
    with pytest.raises(vc4rt.Error, match="set to fail" if through_gate else "outside its buffers"):
        await queue.finish()
    assert again.status == -14
    await queue.read(rig.log)


async def test_o3_one_cause_is_met_once(rig, queue, gate):
    events = [rig.append(n, wait_for=[gate]) for n in range(3)]
    gate.fail()
    with raises(-14):
        await events[1].wait()
    rig.append(7)
    await queue.finish()
    assert rig.appended == [7]


async def test_o3_out_of_order_a_failure_spreads_only_through_barriers(rig, ctx):
    queue = ctx.create_queue(out_of_order=True)
    rig.launch("fault", on=queue)
    rig.append(1, on=queue)
    marker, barrier = queue.enqueue_marker(), queue.enqueue_barrier()
    held = rig.append(2, on=queue)
    with raises("OUT_OF_RESOURCES"):
        await queue.finish()
    assert [event.status for event in (marker, barrier, held)] == [-14] * 3
    await rig.append(3, on=queue).wait()
    await queue.enqueue_barrier().wait()
    await queue.finish()
    assert rig.appended == [1, 3]


async def test_o4_the_queue_survives_and_the_context_is_told(autojump_clock):
    errors = []
    async with open_rig(on_error=errors.append) as rig:
        failing = rig.launch("fault")
        rig.append(1)
        with raises("OUT_OF_RESOURCES"):
            await rig.queue.finish()
        await rig.append(2).wait()
        assert (errors, rig.appended) == ([failing.error], [2])


@pytest.mark.parametrize("fails", [False, True])
async def test_o5_callbacks_fire_by_status_and_then_as_registered(rig, gate, fails):
    event, calls = rig.launch("nothing", wait_for=[gate]), []
    for n, status in enumerate([0, 1, 2, 0, 2]):
        event.add_callback(lambda _, status, n=n: calls.append((n, status)), status)
    await settle()
    gate.set_status(-5 if fails else 0)
    await settle()
    statuses = [-14] * 5 if fails else [2, 2, 1, 0, 0]
    assert calls == list(zip([2, 4, 1, 0, 3], statuses, strict=True))


async def test_o6_a_late_callback_fires_once_and_not_inline(rig):
    event, calls = await rig.run("nothing"), []
    event.add_callback(lambda _, status: calls.append(status), Status.RUNNING)
    assert calls == []
    await settle()
    assert calls == [Status.RUNNING]


async def test_o6_waits_do_not_wait_for_callbacks(rig, queue):
    request, seen = contextvars.ContextVar("request"), []

    async def slow(event, status):
        await trio.sleep(0.5)
        await rig.append(2).wait()
        seen.append(request.get())

    request.set("mine")
    rig.append(1).add_callback(slow)
    await queue.finish()
    assert seen == []
    await settle()
    assert (seen, rig.appended) == (["mine"], [1, 2])


async def _exit_later(*_):
    sys.exit()


@pytest.mark.parametrize(
    ("callback", "kind"),
    [
        (lambda *_: 1 / 0, ZeroDivisionError),
        (lambda *_: sys.exit(), SystemExit),
        (_exit_later, SystemExit),
    ],
)
async def test_o6_a_callback_that_raises_is_reported_at_the_close(autojump_clock, callback, kind):
    with pytest.raises(kind):
        async with open_rig() as rig:
            rig.append(1).add_callback(callback)
            await rig.append(2).wait()
    assert rig.appended == [1, 2]


async def test_o7_work_starts_without_a_flush(rig):
    rig.append(1)
    await settle()
    assert rig.appended == [1]


async def test_o8_a_gated_queue_stalls_no_other(rig, ctx, gate):
    rig.append(1, wait_for=[gate])
    await rig.append(2, on=ctx.create_queue()).wait()
    assert rig.appended == [2]


async def test_o9_releasing_under_a_gate_does_not_block(rig, queue, gate):
    event = rig.append(1, wait_for=[gate])
    for held in (queue, rig.log, rig.program):
        held.release()
    gate.complete()
    await event.wait()
    assert rig.appended == [1]


async def test_o10_an_ended_event_keeps_nothing(rig, ctx, queue):
    buffer, data = await ctx.create_buffer(4), (await queue.read(rig.log))[:1].copy()
    events = [queue.enqueue_write(buffer, data), rig.launch("nothing"), queue.enqueue_read(buffer)]
    await vc4rt.wait_for_events(events)
    data = weakref.ref(data)
    del buffer
    await settle()
    assert (len(rig.device.memories), rig.count("cl_kernel"), data()) == (1, 0, None)


@pytest.mark.parametrize("how", ["released", "dropped"])
async def test_o11_giving_up_an_unset_user_event_fails_its_waiters(rig, ctx, how):
    gate = ctx.create_user_event()
    event = rig.append(1, wait_for=[gate])
    if how == "released":
        gate.release()
    del gate
    with raises(-14, f"{how} before it was set"):
        await event.wait()


async def test_o12_an_endless_kernel_ends_at_the_kernel_timeout(autojump_clock):
    async with open_rig(kernel_timeout=1) as rig:
        event = rig.launch("spin", -1)
        with raises(ErrorCode.OUT_OF_RESOURCES, "kernel_timeout of 1 s", vc4rt.DeadlineError):
            await event.wait()
        assert event.counters.instructions == pytest.approx(100, abs=1) and rig.device.jobs == []
        await rig.run("spin", 200, timeout=3)  # its own timeout counts instead


async def test_o13_of_two_maps_at_one_address_the_smaller_goes_first(rig, queue):
    large, small = (queue.enqueue_map(rig.log, "r", size=size).array for size in (16, 8))
    queue.enqueue_unmap(rig.log, large.ctypes.data)
    async with queue.map(rig.log, "w", offset=16):
        with raises("INVALID_OPERATION"):
            queue.enqueue_map(rig.log, "w", offset=8, size=8)
    queue.enqueue_unmap(rig.log, small.ctypes.data)
    assert rig.log.map_count == 0
