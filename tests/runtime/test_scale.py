"""Long chains take linear work, counted in Python calls, and no deep stack."""

import cProfile

import pytest
import trio

import vc4rt
from tests.runtime.backend import PythonBackend
from tests.runtime.rig import raises


async def run_chain(length, queues, fails):
    async with vc4rt.open_context(PythonBackend()) as ctx:
        made = [ctx.create_queue(out_of_order=out_of_order) for out_of_order in queues]
        last = gate = ctx.create_user_event()
        for n in range(length):
            last = made[n % len(made)].enqueue_marker([last])
        if fails:
            gate.fail(-99)
            with raises(-14) as caught:
                await last.wait()
            assert caught.value.__cause__ is gate.error and len(caught.value.message) < 200
        else:
            gate.complete()
            await last.wait()
            assert ctx.statistics().commands_completed == length


async def test_a_failure_passes_down_100_000_events():
    await run_chain(100_000, [True, True], fails=True)


async def test_dropped_events_do_not_pile_up_until_the_next_call():
    tracker = vc4rt.LiveObjects()
    async with vc4rt.open_context(PythonBackend(), plugins=[tracker]) as ctx:
        queue = ctx.create_queue()
        for _ in range(1000):
            queue.enqueue_marker()
        await queue.finish()
        assert len(tracker.report()) < 300


@pytest.mark.long
@pytest.mark.parametrize("queues", [[False], [True], [False, True]])
async def test_100_000_dependent_events_complete(queues):
    await run_chain(100_000, queues, fails=False)


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("queues", [[False], [True], [False, True]])
def test_the_work_for_each_event_is_flat(queues, fails):
    def calls_per_event(length):
        profile = cProfile.Profile()
        profile.runcall(trio.run, run_chain, length, queues, fails)
        return sum(entry.callcount for entry in profile.getstats()) / length

    assert calls_per_event(1000) < 1.1 * calls_per_event(100)
