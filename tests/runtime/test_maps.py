"""Many live maps of one allocation."""

import cProfile
import random

import pytest
import trio

import vc4rt
from tests.runtime.backend import PythonBackend
from tests.runtime.rig import raises


@pytest.mark.parametrize("seed", range(5))
async def test_maps_conflict_exactly_where_a_plain_list_says(rig, ctx, queue, seed):
    choose, whole, live = random.Random(seed), await ctx.create_buffer(256), []
    buffers = [whole, whole.create_sub_buffer(64, 128)]
    for _ in range(600):
        if live and choose.random() < 0.4:
            buffer, array, *_ = live.pop(choose.randrange(len(live)))
            queue.enqueue_unmap(buffer, array)
            continue
        buffer, mode, size = choose.choice(buffers), choose.choice("rrw"), choose.randint(1, 40)
        offset = choose.randint(0, buffer.size - size)
        span = set(range(buffer.offset + offset, buffer.offset + offset + size))
        if any(span & other and "w" in mode + how for _, _, other, how in live):
            with raises("INVALID_OPERATION", "overlaps"):
                queue.enqueue_map(buffer, mode, offset=offset, size=size)
        else:
            event = queue.enqueue_map(buffer, mode, offset=offset, size=size)
            live.append((buffer, event.array, span, mode))
        assert buffer.map_count == sum(entry[0] is buffer for entry in live)


async def map_and_unmap(count, form):
    async with vc4rt.open_context(PythonBackend()) as ctx:
        queue, whole = ctx.create_queue(), await ctx.create_buffer(16 * count)
        maps = []
        for n in range(count):
            if form == "parts":
                buffer, mode, offset = whole.create_sub_buffer(16 * n, 16), "w", 0
            else:
                buffer, mode, offset = whole, form, 16 * n * (form == "w")
            maps.append((buffer, queue.enqueue_map(buffer, mode, offset=offset, size=16).array))
            assert buffer.map_count
        for buffer, array in maps[::2]:
            queue.enqueue_unmap(buffer, array.ctypes.data)
        await queue.finish()


@pytest.mark.parametrize("form", ["r", "w", "parts"])
def test_the_work_for_each_map_is_flat(form):
    def calls_per_map(count):
        profile = cProfile.Profile()
        profile.runcall(trio.run, map_and_unmap, count, form)
        return sum(entry.callcount for entry in profile.getstats()) / count

    assert calls_per_map(1000) < 1.1 * calls_per_map(100)
