"""The rules I-1 to I-31 of docs/reference/opencl.md."""

import numpy as np
import pytest
import trio

import vc4rt
from tests.runtime.rig import VirtualScheduler, open_rig, raises, settle
from vc4rt import BuildStatus, CommandType, MapFlags, MemFlags, Status


async def test_i1_first_statuses(rig, gate):
    assert rig.launch("nothing").status == Status.QUEUED
    assert (gate.status, gate.command_type, gate.queue) == (2, CommandType.USER, None)


async def test_i2_status_only_falls(rig):
    event = rig.launch("spin", 3)
    assert [status async for status in event] == [3, 2, 1, 0]
    event.cancel()
    await settle()
    assert [status async for status in event] == [Status.COMPLETE]


async def test_i2_a_failure_is_final(rig, gate):
    event, seen = rig.launch("nothing", wait_for=[gate]), []
    gate.fail(-99)
    with raises(-14):
        async for status in event:
            seen.append(status)
    event.cancel()
    await settle()
    assert (seen, event.status) == ([Status.QUEUED], -14)


async def test_i3_only_a_good_enqueue_makes_an_event(rig, queue):
    with raises("INVALID_EVENT_WAIT_LIST"):
        rig.append(1, wait_for=[None])
    assert (rig.count("cl_event"), queue.pending) == (0, 0)
    first, second = rig.append(2), rig.append(3)
    assert first is not second and first.reference_count == 1
    await queue.finish()
    assert rig.appended == [2, 3]


async def test_i4_wait_lists_are_checked(queue, gate):
    released = queue.enqueue_marker()
    released.release()
    for wait_for in ([released], [queue], gate):
        with raises("INVALID_EVENT_WAIT_LIST", "wait_for"):
            queue.enqueue_marker(wait_for)
    async with open_rig() as other:
        with raises("INVALID_CONTEXT", "another context"):
            other.queue.enqueue_marker([gate])


async def test_i5_the_wait_list_is_copied(rig, gate):
    events = [gate, gate]
    event = rig.append(1, wait_for=events)
    events.clear()
    await settle()
    assert event.status == Status.QUEUED
    gate.complete()
    await event.wait()


async def test_i6_nothing_runs_before_its_whole_wait_list(rig, ctx, gate):
    second = ctx.create_user_event()
    event = rig.append(1, wait_for=[gate, second])
    gate.complete()
    await settle()
    assert event.status == Status.QUEUED
    second.fail()
    await settle()
    assert (event.status, rig.appended) == (-14, [])


async def test_i7_a_user_event_is_set_once(queue, gate):
    with raises("INVALID_VALUE"):
        gate.set_status(Status.RUNNING)
    gate.complete()
    assert gate.status == Status.COMPLETE
    with raises("INVALID_OPERATION"):
        gate.fail()
    assert not hasattr(queue.enqueue_marker(), "set_status")


async def test_i8_a_failed_user_event_ends_all_that_wait(rig, ctx, gate):
    events = [rig.append(n, on=ctx.create_queue(), wait_for=[gate]) for n in range(3)]
    gate.fail(-1234)
    await settle()
    assert (gate.status, [event.status for event in events]) == (-1234, [-14] * 3)
    assert rig.appended == []


async def test_i9_wait_for_events_waits_for_all(rig, ctx):
    failing, slow = rig.launch("fault"), rig.launch("spin", 9, on=ctx.create_queue())
    with raises(-14) as caught:
        await vc4rt.wait_for_events([failing, slow])
    assert slow.status == Status.COMPLETE and caught.value.__cause__ is failing.error
    await vc4rt.wait_for_events([slow])
    async with open_rig() as other:
        with raises("INVALID_CONTEXT"):
            await vc4rt.wait_for_events([slow, other.queue.enqueue_marker()])


async def test_i10_blocking_calls_report_a_failed_wait_list(rig, queue, gate):
    gate.fail()
    with raises(-14):
        await queue.read(rig.log, wait_for=[gate])
    with raises(-14):
        await queue.write(rig.log, b"1234", wait_for=[gate])
    with raises(-14):
        async with queue.map(rig.log, wait_for=[gate]):
            pytest.fail("the map was entered")
    assert rig.log.map_count == 0
    await queue.finish()


async def test_i11_host_memory_is_borrowed_until_the_end(ctx, queue, gate):
    data = np.ones(4, np.int32)
    buffer = await ctx.create_buffer(data)
    await queue.write(buffer, data)
    data[:] = 2
    assert (await queue.read(buffer)).tolist() == [1] * 4
    queue.enqueue_write(buffer, data + 1, wait_for=[gate])  # only the command holds this array
    reading = queue.enqueue_read(buffer, data)
    gate.complete()
    await reading.wait()
    assert data.tolist() == [3] * 4


async def test_i12_an_in_order_queue_runs_one_at_a_time(rig, queue, gate):
    events = [rig.append(1, wait_for=[gate]), rig.launch("spin", 5), rig.append(2)]
    await settle()
    assert [event.status for event in events] == [Status.QUEUED] * 3
    gate.complete()
    assert (await queue.read(rig.log))[:3].tolist() == [2, 1, 2]


@pytest.mark.parametrize(("profile", "order"), [("default", [2, 1]), ("vc4cl", [1, 2])])
async def test_i13_only_wait_lists_order_an_out_of_order_queue(autojump_clock, profile, order):
    async with open_rig(profile=profile) as rig:
        queue, gate = rig.ctx.create_queue(out_of_order=True), rig.ctx.create_user_event()
        rig.append(1, on=queue, wait_for=[gate])
        rig.append(2, on=queue)
        await settle()
        gate.complete()
        await queue.finish()
        assert rig.appended == order


@pytest.mark.parametrize(("kind", "early"), [("marker", [2]), ("barrier", [])])
@pytest.mark.parametrize("listed", [False, True])
async def test_i14_markers_and_barriers(rig, ctx, gate, kind, early, listed):
    queue, other = ctx.create_queue(out_of_order=True), ctx.create_user_event()
    rig.launch("nothing", on=queue, wait_for=[other if listed else gate])
    event = getattr(queue, f"enqueue_{kind}")([gate] if listed else [])
    rig.append(2, on=queue)
    await settle()
    assert (event.status, rig.appended) == (Status.QUEUED, early)
    gate.complete()
    await settle()
    assert (event.status, rig.appended) == (Status.COMPLETE, [2])


@pytest.mark.parametrize("how", ["flush", "release", "finish", "wait", "read", "wait_for_events"])
async def test_i15_what_flushes(autojump_clock, how):
    scheduler = VirtualScheduler()
    scheduler.strict_flush = True
    async with open_rig(scheduler=scheduler) as rig:
        event = rig.append(1)
        await settle()
        assert rig.appended == []
        if waiting := {
            "flush": rig.queue.flush,
            "release": rig.queue.release,
            "finish": rig.queue.finish,
            "wait": event.wait,
            "read": lambda: rig.queue.read(rig.log),
            "wait_for_events": lambda: vc4rt.wait_for_events([event]),
        }[how]():
            await waiting
        await settle()
        assert rig.appended == [1]


@pytest.mark.parametrize("out_of_order", [False, True])
async def test_i16_finish_covers_earlier_commands_only(rig, ctx, gate, nursery, out_of_order):
    queue = ctx.create_queue(out_of_order=out_of_order)
    events = [rig.launch("spin", slices, on=queue) for slices in (9, 1)]

    async def enqueue_later():
        events.append(rig.append(1, on=queue, wait_for=[gate]))

    nursery.start_soon(enqueue_later)
    await queue.finish()
    assert [event.status for event in events] == [0, 0, Status.QUEUED]


async def test_i17_events_order_work_across_queues(rig, ctx):
    rig.launch("spin", 9)
    await rig.append(2, on=ctx.create_queue(), wait_for=[rig.append(1)]).wait()
    assert rig.appended == [1, 2]


async def test_i18_profiling(rig, ctx, gate):
    queue = ctx.create_queue(profiling=True)
    event = rig.launch("spin", 3, on=queue, wait_for=[gate])
    for unavailable in (event, gate, await rig.run("nothing")):
        with raises("PROFILING_INFO_NOT_AVAILABLE"):
            unavailable.get_profiling_info("START")
    marker, failing = queue.enqueue_marker(), rig.launch("fault", on=queue)
    gate.complete()
    await settle()
    times = event.times
    assert times.queued < times.submit <= times.start < times.end <= marker.times.start
    assert times.end - times.start == pytest.approx(30e6, rel=1e-3)
    with raises("PROFILING_INFO_NOT_AVAILABLE"):
        failing.get_profiling_info("END")


async def test_i19_callbacks_fire_as_their_status_is_reached(rig):
    event, calls = rig.launch("spin", -1), []
    for status in (Status.SUBMITTED, Status.RUNNING, Status.COMPLETE):
        event.add_callback(lambda *call: calls.append(call), status)
    await settle()
    assert calls == [(event, Status.SUBMITTED), (event, Status.RUNNING)]


async def test_i20_a_callback_hears_of_a_failure(rig):
    calls = []
    rig.launch("fault").add_callback(lambda _, status: calls.append(status))
    await settle()
    assert calls == [vc4rt.ErrorCode.OUT_OF_RESOURCES]


async def test_i21_callbacks_run_before_deletion_and_may_enqueue(rig, queue):
    types = []

    def callback(event, status):
        types.append(event.get_info("COMMAND_TYPE"))
        rig.append(2)
        queue.flush()

    with rig.append(1) as event:
        event.add_callback(callback)
    await settle()
    assert (types, rig.appended, rig.count("cl_event")) == ([CommandType.NDRANGE_KERNEL], [1, 2], 0)


async def test_i22_a_map_shows_current_contents(rig, ctx, queue):
    host = np.zeros(8, np.int32)
    buffer = await ctx.create_buffer(host, MemFlags.USE_HOST_PTR)
    rig.launch("append", buffer, 7)
    async with queue.map(buffer, "r", offset=4, size=4) as view:
        assert view.tolist() == [7] and view.ctypes.data == host.ctypes.data + 4
    async with queue.map(buffer, MapFlags.WRITE_INVALIDATE_REGION) as view:
        view[:] = 5
    assert (await queue.read(buffer)).tolist() == [5] * 8
    with raises("INVALID_VALUE"):
        queue.enqueue_map(buffer, MapFlags.WRITE_INVALIDATE_REGION | MapFlags.READ)


async def test_i23_maps_are_counted_and_only_reads_overlap(rig, queue):
    buffer, part = rig.log, rig.log.create_sub_buffer(16, 16)
    async with queue.map(buffer, "r"), queue.map(buffer, "r", offset=4):
        assert buffer.map_count == 2
        with raises("INVALID_OPERATION", "overlaps"):
            queue.enqueue_map(buffer, "w")
    async with queue.map(part, "w") as view, queue.map(buffer, "w", size=16):
        with raises("INVALID_OPERATION", "overlaps"):
            queue.enqueue_map(buffer, "w", offset=28)
    assert buffer.map_count == part.map_count == 0
    with raises("INVALID_VALUE"):
        queue.enqueue_unmap(part, view)


async def test_i24_a_sub_buffer_views_its_parent(ctx, queue):
    flags = MemFlags.READ_ONLY | MemFlags.HOST_WRITE_ONLY | MemFlags.ALLOC_HOST_PTR
    narrow = await ctx.create_buffer(64, flags)
    assert narrow.create_sub_buffer(16, 16).flags == flags
    assert MemFlags.HOST_NO_ACCESS in narrow.create_sub_buffer(0, 1, MemFlags.HOST_NO_ACCESS).flags
    for wider in (MemFlags.READ_WRITE, MemFlags.WRITE_ONLY, MemFlags.HOST_READ_ONLY):
        with raises("INVALID_VALUE", "widen"):
            narrow.create_sub_buffer(0, 16, wider)
    parent = await ctx.create_buffer(32)
    await queue.write(parent.create_sub_buffer(16, 8), b"ab", offset=1)
    assert (await queue.read(parent)).tobytes() == bytes(17) + b"ab" + bytes(13)


async def test_i25_arguments_are_copied(rig, queue, gate):
    kernel, value = rig.program.kernel("append"), np.array([1], np.int32)
    kernel.set_args(rig.log, value)
    value[0] = 9
    queue.enqueue_task(kernel, wait_for=[gate])
    kernel.set_arg(1, 2)
    queue.enqueue_task(kernel)
    kernel.set_arg(1, 3)
    gate.complete()
    await queue.finish()
    assert rig.appended == [1, 2]
    rig.log.release()
    assert rig.device.memories == []
    with raises("INVALID_MEM_OBJECT", "released"):
        queue.enqueue_task(kernel)


async def test_i26_a_released_event_still_orders_its_waiters(rig, ctx, gate):
    with rig.append(1, wait_for=[gate]) as first:
        rig.append(2, on=ctx.create_queue(), wait_for=[first]).release()
    await settle()
    assert rig.count("cl_event") == 3
    gate.complete()
    await settle()
    assert (rig.count("cl_event"), rig.appended) == (1, [1, 2])


async def test_i27_commands_and_sub_buffers_keep_a_buffer(rig, ctx, queue, gate):
    with await ctx.create_buffer(b"abcd") as buffer:
        part = buffer.create_sub_buffer(0, 2)
    reading = queue.enqueue_read(part, wait_for=[gate])
    part.release()
    await settle()
    assert len(rig.device.memories) == 2
    gate.complete()
    await reading.wait()
    assert (reading.array.tobytes(), len(rig.device.memories)) == (b"ab", 1)


async def test_i28_destructors_run_newest_first(rig):
    calls = []
    for n in range(3):
        rig.log.add_destructor_callback(lambda _, n=n: calls.append((n, len(rig.device.memories))))
    rig.log.retain()
    rig.log.release()
    assert calls == []
    rig.log.release()
    assert (calls, rig.device.memories) == ([(2, 1), (1, 1), (0, 1)], [])


async def test_i29_work_and_children_keep_their_owners(rig, ctx, queue, gate):
    kernel = rig.program.kernel("append")
    event = queue.enqueue_task(kernel, (rig.log, 1), wait_for=[gate])
    for owner in (ctx, queue, rig.program, kernel, rig.log, event):
        owner.release()
    await settle()
    assert len(ctx.statistics().live_objects) == 6
    gate.complete()
    gate.release()
    await ctx.wait_released()
    assert (rig.appended, rig.device.programs, ctx.statistics().live_objects) == ([1], [], {})


async def test_i30_a_program_with_kernels_is_not_rebuilt(ctx):
    program = await ctx.build("nothing")
    with program.kernel("nothing"), raises("INVALID_OPERATION", "has kernels"):
        await program.build()
    await program.build("-again")
    assert program.options == "-again"


async def test_i30_a_released_kernels_launch_keeps_the_old_build(rig, queue, gate):
    with rig.program.kernel("append") as kernel:
        queue.enqueue_task(kernel, (rig.log, 1), wait_for=[gate])
    await rig.program.build()
    gate.complete()
    await rig.append(2).wait()
    rig.program.release()
    await settle()
    assert (rig.appended, rig.count("cl_program"), rig.device.programs) == ([1, 2], 0, [])


@pytest.mark.parametrize(("source", "status"), [("nothing", "SUCCESS"), ("rubbish", "ERROR")])
async def test_i30_a_build_callback_always_fires(ctx, source, status):
    calls = []
    program = ctx.create_program(source)
    await program.build(callback=lambda program: calls.append(program.build_status))
    await settle()
    assert calls == [BuildStatus[status]]
    assert isinstance(program.error, vc4rt.BuildError) == (status == "ERROR")


async def test_i31_other_threads_go_through_the_loop():
    async with open_rig() as rig:

        def work(value):
            with raises("INVALID_OPERATION", "vc4rt.sync"):
                rig.queue.enqueue_marker()
            trio.from_thread.run(rig.run, "append", rig.log, value)

        async with trio.open_nursery() as nursery:
            for value in range(8):
                nursery.start_soon(trio.to_thread.run_sync, work, value)
        assert sorted(rig.appended) == list(range(8))
