"""A pool lends a buffer again only when its last command has ended."""

import numpy as np
import pytest
import trio

import vc4rt
from tests.runtime.backend import PythonBackend
from tests.runtime.rig import SLICE, open_rig, raises, settle

SHORT = "MEM_OBJECT_ALLOCATION_FAILURE"


async def test_its_buffers_are_as_create_buffer_makes_them(rig, ctx, queue):
    before = ctx.statistics().memory_used
    with await ctx.create_pool(np.eye(2, dtype="f4"), vc4rt.MemFlags.READ_ONLY, count=2) as pool:
        assert (pool.count, pool.available, ctx.statistics().memory_used) == (2, 2, before + 32)
        first, second = await pool.acquire(), await pool.acquire()
        await queue.write(first, np.ones(4, "f4"))
        assert (await queue.read(second)).tolist() == [[1, 0], [0, 1]]
        assert vc4rt.MemFlags.READ_ONLY in first.flags and pool.available == 0
    assert (await queue.read(first)).sum() == 4  # a loan outlasts the pool's release
    del first, second
    assert ctx.statistics().memory_used == before


@pytest.mark.parametrize("user", ["command", "sub-buffer", "retain"])
async def test_a_released_buffer_stays_out_while_anything_uses_it(rig, ctx, queue, gate, user):
    pool = await ctx.create_pool(256, count=1)
    with await pool.acquire() as buffer:
        if user == "command":
            queue.enqueue_fill(buffer, 7, wait_for=[gate])
            end = gate.complete
        elif user == "sub-buffer":
            end = buffer.create_sub_buffer(128, 1).release
        else:
            buffer.retain()
            end = buffer.release
    with raises(SHORT, "stayed in use for 1 s"):
        await pool.acquire(timeout=1)
    end()
    assert (await queue.read(await pool.acquire()))[0] == (7 if user == "command" else 0)


async def test_a_cancelled_kernel_keeps_its_buffer_to_the_end_of_its_slice(rig, ctx):
    pool = await ctx.create_pool((8,), count=1, dtype="i4")
    with trio.move_on_after(SLICE / 2), await pool.acquire() as buffer:
        await rig.run("append", buffer, 1)
    assert pool.available == 0 and rig.queue.pending == 1
    await pool.acquire()
    assert rig.queue.pending == 0


async def test_the_last_borrower_cannot_touch_the_next_ones_data(rig, ctx, queue):
    pool = await ctx.create_pool(4, count=1)
    with await pool.acquire() as stale:
        mapped = queue.enqueue_map(stale)
        await mapped.wait()
    async with queue.map(await pool.acquire()):
        assert not mapped.array.flags.writeable
        with raises("INVALID_MEM_OBJECT", "released"):
            queue.enqueue_fill(stale, 1)


async def test_waiters_take_turns_and_a_cancelled_one_takes_nothing(rig, ctx):
    pool, served = await ctx.create_pool(4, count=1), []

    async def borrow(number):
        await trio.sleep(number / 100)
        with trio.move_on_after(0.5 if number % 2 else 99):
            await pool.acquire()  # dropping it is enough
            served.append(number)

    async with trio.open_nursery() as nursery:
        with await pool.acquire(timeout=0):
            for number in range(6):
                nursery.start_soon(borrow, number)
            await trio.sleep(1)
    assert served == [0, 2, 4] and pool.available == 1


@pytest.mark.parametrize("end", ["released", "closed", "lost"])
async def test_every_waiter_hears_of_its_end(autojump_clock, end):
    async def borrow():
        with pytest.raises(vc4rt.Error, match=end):
            await pool.acquire()

    async with trio.open_nursery() as nursery, open_rig() as rig:
        pool = await rig.ctx.create_pool(4, count=1)
        held = await pool.acquire()
        for _ in range(3):
            nursery.start_soon(borrow)
        await settle()
        if end == "released":
            pool.release()
            with raises("INVALID_MEM_OBJECT"):
                pool.retain()
        elif end == "lost":
            rig.launch("hang")
            await settle()
            held.release()
        await settle()
    assert rig.device.memories == []


async def test_it_takes_all_of_its_memory_or_none(autojump_clock):
    async with open_rig(PythonBackend(memory=1024)) as rig:
        with raises(SHORT):
            await rig.ctx.create_pool(256, count=4)
        with trio.move_on_after(0.1):
            await rig.ctx.create_pool(256, count=4)
        assert rig.ctx.statistics().memory_used == rig.log.size and len(rig.device.memories) == 1
