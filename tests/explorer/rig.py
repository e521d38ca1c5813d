"""The explorer on the plain-Python backend, and a scenario that several tests share."""

import numpy as np
import pytest
import trio

from tests.runtime.backend import PythonBackend
from vc4rt import testing


def explore(scenario, **options):
    return testing.explore(scenario, **{"backend": PythonBackend(), **options})


def replay(scenario, schedule, **options):
    return testing.replay(scenario, schedule, backend=PythonBackend(), **options)


def failure_of(scenario, **options):
    with pytest.raises(testing.Failure) as caught:
        explore(scenario, **options)
    return caught.value


async def words(ctx):
    return await ctx.create_buffer(np.zeros(8, np.int32))


async def many_tasks(ctx, log):
    """Tasks, timers, callbacks and a cancel scope, which trio would wake in no fixed order."""
    queues, go = [ctx.create_queue(), ctx.create_queue(out_of_order=True)], trio.Event()

    async def worker(name):
        await go.wait()
        buffer = await words(ctx)
        event = queues[len(name) % 2].enqueue_fill(buffer, 1, timeout=5)
        event.add_callback(lambda event, _: log.append(f"callback {event.id}"))
        await event.wait()
        log.append(f"{name} ended {event.id}")
        try:
            await trio.sleep(1)
        finally:
            log.append(f"{name} woke")

    with trio.move_on_after(0.5):
        async with trio.open_nursery() as nursery:
            for name in ("ash", "beech", "pine", "walnut"):
                nursery.start_soon(worker, name)
            go.set()
