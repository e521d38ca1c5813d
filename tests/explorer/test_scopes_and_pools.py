"""Scopes and pools under the explorer: what they order is no race, and no fault defeats them."""

from contextlib import nullcontext, suppress
from functools import partial

import numpy as np
import pytest
import trio

import vc4rt
from tests.runtime.backend import PythonBackend
from vc4rt.testing import FAULTS, Failure, explore


def explored(scenario, runs=40, **options):
    return explore(scenario, backend=PythonBackend(), runs=runs, **options)


@pytest.mark.parametrize("cancelled", [False, True])
def test_the_end_of_a_scope_orders_its_commands(cancelled):
    async def scenario(ctx):
        buffer, first, second = await ctx.create_buffer(4), ctx.create_queue(), ctx.create_queue()
        with suppress(KeyError):
            async with ctx.open_scope():
                first.enqueue_fill(buffer, 1)
                await trio.lowlevel.checkpoint()
                if cancelled:
                    raise KeyError
        async with second.map(buffer) as array:
            assert cancelled or array[0] == 1

    explored(scenario, strict_flush=not cancelled)


@pytest.mark.parametrize("count", [1, 2])
def test_reuse_orders_all_that_the_last_users_commands_did(count):
    async def scenario(ctx):
        pool, shared = await ctx.create_pool(256, count=count), await ctx.create_buffer(128)
        for value in range(3):
            with await pool.acquire() as slot, ctx.create_queue() as queue:
                queue.enqueue_fill(slot, value)
                queue.enqueue_copy(slot.create_sub_buffer(128, 128), shared)

    with pytest.raises(Failure, match="race") if count == 2 else nullcontext():
        explored(scenario)


async def pipeline(scoped, patience, ctx):
    """The first request may be cancelled. Only an injected fault may fail the others."""
    saxpy = (await ctx.build("saxpy")).kernel("saxpy")
    uploads, kernels, downloads = (ctx.create_queue() for _ in range(3))
    pool = await ctx.create_pool((4,), dtype="f4", count=2)

    async def request(number):
        with trio.move_on_after(99 if number else patience):
            async with ctx.open_scope() if scoped else nullcontext():
                with await pool.acquire() as slot:
                    uploaded = uploads.enqueue_write(slot, np.full(4, number, "f4"))
                    ran = kernels.enqueue_kernel(saxpy, (1, slot, slot), 4, wait_for=[uploaded])
                    read = downloads.enqueue_read(slot, wait_for=[ran])
                try:
                    await read.wait()
                finally:
                    if not scoped:
                        ran.cancel()
            assert read.array.tolist() == [2 * number] * 4

    async with trio.open_nursery() as nursery:
        for number in range(3):
            nursery.start_soon(request, number)
    assert not scoped or pool.available == 2


@pytest.mark.parametrize("patience", [0.00005, 0.00015, 0.00025])
def test_a_cancelled_request_fails_no_other(patience):
    explored(partial(pipeline, True, patience), runs=20)


def test_without_a_scope_it_does():
    with pytest.raises(Failure, match="DependencyError"):
        explored(partial(pipeline, False, 0.00005))


@pytest.mark.parametrize("runs", [60, pytest.param(3000, marks=pytest.mark.long)])
def test_no_fault_leaves_a_race_a_leak_or_a_wait(runs):
    async def scenario(ctx):
        try:
            await pipeline(True, 0.00015, ctx)
        except* vc4rt.Error:
            pass

    explored(scenario, runs, faults=FAULTS, governor=vc4rt.Governor())
