"""Many requests on one device: fairness, back-pressure, heat and statistics."""

import pytest
import trio
from vc4rt_fake_thermal import FakeThermal

import vc4rt
from tests.runtime.backend import PythonBackend
from tests.runtime.rig import SLICE, open_rig, raises, settle
from vc4rt import Status


async def test_a_short_kernel_overtakes_a_long_one(rig, ctx):
    long = rig.launch("spin", 1000)
    await trio.sleep(10.5 * SLICE)
    began = trio.current_time()
    await rig.run("nothing", on=ctx.create_queue())
    assert trio.current_time() - began == pytest.approx(1.5 * SLICE)
    assert long.status == Status.RUNNING


async def test_a_deep_queue_gets_no_more_turns_than_a_shallow_one(rig, ctx):
    deep, shallow = ctx.create_queue(out_of_order=True), ctx.create_queue(out_of_order=True)
    for value, queue in [(1, deep)] * 20 + [(2, shallow)] * 3:
        rig.append(value, on=queue)
    await shallow.finish()
    assert len(rig.appended) <= 8


async def test_a_failed_request_does_not_disturb_its_neighbours(rig, ctx):
    neighbour = rig.launch("spin", 9, on=ctx.create_queue())
    for name in ("fault", "bug"):
        with raises("OUT_OF_RESOURCES"):
            await rig.run(name)
    await neighbour.wait()


async def test_a_full_queue_refuses_an_enqueue_and_holds_awaitable_calls_in_turn(rig, ctx, gate):
    queue = ctx.create_queue(max_pending=2)
    rig.append(0, on=queue, wait_for=[gate])
    rig.append(1, on=queue)
    with raises("OUT_OF_RESOURCES", "max_pending of 2"):
        queue.enqueue_marker()

    async def request(value):
        with trio.move_on_after(1.5 if value == 3 else 100):
            if value == 4:
                with raises("INVALID_ARG_VALUE"):
                    await rig.run("append", rig.log, "no number", on=queue)
            else:
                await rig.run("append", rig.log, value, on=queue)

    async with trio.open_nursery() as nursery:
        for value in range(2, 8):
            nursery.start_soon(request, value)
            await settle()
        assert queue.pending == 2
        gate.complete()
    assert rig.appended == [0, 1, 2, 5, 6, 7]


@pytest.mark.parametrize("shared", [False, True])
async def test_a_new_buffer_waits_for_memory(autojump_clock, shared):
    async with open_rig(PythonBackend(memory=2048, shared=shared)) as rig:
        first = await rig.ctx.create_buffer(1024)
        with raises("MEM_OBJECT_ALLOCATION_FAILURE", "1024 bytes, and 768 are free"):
            await rig.ctx.create_buffer(1024, timeout=0)
        rig.launch("spin", 50)
        event = rig.queue.enqueue_fill(first, 1)
        del first
        await rig.ctx.create_buffer(1024)
        assert event.status == Status.COMPLETE


async def test_the_governor_holds_launches_between_its_two_temperatures(autojump_clock):
    thermal = FakeThermal(75, script=[(10, 81), (20, 75), (30, 69)])
    async with open_rig(plugins=[thermal], governor=vc4rt.Governor(80, 70)) as rig:
        began = trio.current_time()
        await rig.run("nothing")
        await trio.sleep(10)
        held, cancelled = rig.append(1), rig.append(2, on=rig.ctx.create_queue())
        await rig.ctx.create_queue().read(rig.log)  # transfers make no heat
        cancelled.cancel()
        await trio.sleep(15)
        assert rig.ctx.statistics().throttled and cancelled.status < 0
        await held.wait()
        assert trio.current_time() - began == pytest.approx(30, abs=0.2)
        assert not rig.ctx.statistics().throttled


@pytest.mark.parametrize("governor", [None, vc4rt.Governor(60, 50, interval=SLICE)])
async def test_the_governor_caps_the_heat_of_a_long_kernel(autojump_clock, governor):
    thermal = FakeThermal(40, heating=20, half_life=5)
    async with open_rig(plugins=[thermal], governor=governor, kernel_timeout=4) as rig:
        event, hottest = rig.launch("spin", 300), 0
        while event.status > Status.COMPLETE:
            hottest = max(hottest, rig.ctx.device.temperature)
            await trio.sleep(0.05)
        await event.wait()  # time spent held does not count toward the kernel_timeout
        assert 59 < hottest < 61 if governor else hottest > 85


async def test_a_sensor_that_fails_holds_nothing(autojump_clock):
    class Broken:
        @vc4rt.hookimpl
        def vc4rt_temperature(self):
            raise vc4rt.Error(-5, "no reading")

    async with open_rig(plugins=[Broken()], governor=vc4rt.Governor(0, 0)) as rig:
        await rig.run("nothing", timeout=1)
        assert rig.ctx.statistics().temperature is None


async def test_fake_thermal_cools_on_the_clock(autojump_clock):
    async with open_rig(plugins=[FakeThermal(40.9, heating=1000, half_life=2)]) as rig:
        device = rig.ctx.device
        assert device.get_info(0x40F3) == 40
        await rig.run("nothing")
        assert device.temperature == pytest.approx(50.9)
        await trio.sleep(2)
        assert device.temperature == pytest.approx(45.9)


async def test_statistics(rig, ctx, queue, gate):
    await rig.run("spin", 100)
    rig.launch("fault")
    await settle()
    queue.enqueue_marker([gate])
    assert ctx.statistics() == vc4rt.Statistics(
        queue_depths={queue.id: 1},
        memory_used=256,
        memory_total=64 << 20,
        live_objects={
            "cl_context": 1,
            "cl_program": 1,
            "cl_command_queue": 1,
            "cl_mem": 1,
            "cl_event": 2,
        },
        commands_completed=1,
        commands_failed=1,
        busy_seconds=pytest.approx(1.01),
        utilisation=pytest.approx(1.01 / 2),
        temperature=None,
        throttled=False,
        device_lost=False,
    )
