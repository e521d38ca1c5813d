"""A scope's commands end together, and fail alone."""

import contextvars
import gc
import random
from contextlib import nullcontext, suppress

import pytest
import trio

import vc4rt
from tests.runtime.backend import PythonBackend
from tests.runtime.rig import SLICE, open_rig, raises, settle
from vc4rt import Status

BOTH_ORDERS = pytest.mark.parametrize("out_of_order", [False, True])


def outside(function, *args, **options):
    """Call it as another request would."""
    return contextvars.Context().run(function, *args, **options)


def is_cancelled(event):
    return isinstance(event.error, vc4rt.CommandCancelledError)


async def test_the_block_ends_when_its_commands_on_all_queues_have(rig, ctx, gate):
    async with ctx.open_scope() as scope:
        ours = [rig.launch("spin", 5), rig.launch("spin", 9, on=ctx.create_queue())]
        theirs = outside(rig.append, 1, wait_for=[gate])
    assert [event.status for event in ours] == [Status.COMPLETE] * 2
    assert theirs.status == Status.QUEUED and not scope.cancelled
    scope.cancel()
    assert not scope.cancelled and rig.count("vc4rt_scope") == 0


@pytest.mark.parametrize("how", ["exception", "cancelled inside", "cancelled at the end", "cancel"])
async def test_its_commands_are_cancelled_together_and_have_ended(rig, ctx, how):
    downloads = ctx.create_queue()
    with trio.move_on_after(3.5 * SLICE), suppress(KeyError):
        async with ctx.open_scope() as scope:
            spinning = rig.launch("spin", -1)
            read = downloads.enqueue_read(rig.log, wait_for=[spinning])
            innocent = [outside(rig.append, 1), outside(downloads.enqueue_read, rig.log)]
            await trio.sleep(1 if how == "cancelled inside" else 1.5 * SLICE)
            if how == "exception":
                raise KeyError
            if how == "cancel":
                scope.cancel()
    assert scope.cancelled and is_cancelled(spinning) and is_cancelled(read)
    await vc4rt.wait_for_events(innocent)
    await downloads.finish()


async def test_a_command_that_joins_a_cancelled_scope_never_runs(rig, ctx):
    async with ctx.open_scope() as scope:
        scope.cancel()
        with pytest.raises(vc4rt.CommandCancelledError):
            await rig.run("append", rig.log, 1)
    await rig.run("append", rig.log, 2)
    assert rig.appended == [2]


@BOTH_ORDERS
async def test_a_failure_spreads_inside_and_not_outside(rig, ctx, out_of_order):
    queue = ctx.create_queue(out_of_order=out_of_order)
    with raises("OUT_OF_RESOURCES", "outside its buffers"):
        async with ctx.open_scope():
            rig.launch("fault", on=queue)
            outside(queue.enqueue_barrier)
            outside(rig.append, 1, on=queue)
            queue.enqueue_barrier()
            ours = rig.append(2, on=queue)
            outside(rig.append, 3, on=queue)
    await queue.finish()
    assert isinstance(ours.error, vc4rt.DependencyError) and sorted(rig.appended) == [1, 3]


async def test_a_command_outside_that_names_a_failed_one_still_fails(rig, ctx):
    with pytest.raises(vc4rt.Error):
        async with ctx.open_scope():
            failed = rig.launch("fault")
    with pytest.raises(vc4rt.DependencyError):
        await rig.append(1, wait_for=[failed]).wait()


async def test_a_cause_that_a_wait_has_reported_is_not_raised_again(rig, ctx):
    async with ctx.open_scope():
        with pytest.raises(vc4rt.DependencyError):
            await ctx.create_queue().read(rig.log, wait_for=[rig.launch("fault")])


async def test_a_second_cause_is_raised(rig, ctx):
    with raises("OUT_OF_RESOURCES", "ZeroDivisionError"):
        async with ctx.open_scope():
            rig.launch("bug", on=ctx.create_queue())
            with pytest.raises(vc4rt.Error):
                await rig.run("fault")
            await rig.run("append", rig.log, 1)
    assert rig.appended == [1]


@BOTH_ORDERS
async def test_finish_reports_the_failures_of_its_own_scope(rig, ctx, out_of_order):
    queue = ctx.create_queue(out_of_order=out_of_order)
    async with ctx.open_scope(), trio.open_nursery() as nursery:
        rig.launch("fault", on=queue)
        outside(nursery.start_soon, queue.finish)
        await settle()
        with raises("OUT_OF_RESOURCES"):
            await queue.finish()
        await queue.finish()


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("waits", [False, True])
async def test_a_failure_outside_reaches_one_scope_and_is_then_reported(rig, ctx, waits, nested):
    """A read in a scope must not quietly return what an earlier kernel failed to write."""
    async with ctx.open_scope() if nested else nullcontext():
        rig.launch("fault")
        with pytest.raises(vc4rt.DependencyError, match="outside its buffers"):
            async with ctx.open_scope():
                read = ctx.create_queue().enqueue_read(rig.log, wait_for=[rig.append(1)])
                if waits:
                    await read.wait()
        async with ctx.open_scope():
            rig.append(2)
        await rig.queue.finish()
    assert rig.appended == [2]


async def test_a_failure_outside_outlasts_a_scope_that_never_saw_it(rig, ctx):
    rig.launch("fault")
    with suppress(KeyError):
        async with ctx.open_scope():
            rig.append(1)
            await settle()
            raise KeyError
    with pytest.raises(vc4rt.DependencyError):
        await rig.queue.read(rig.log)


async def test_an_outer_scope_cancels_an_inner_one_and_is_spared_its_failure(rig, ctx):
    async with ctx.open_scope() as outer:
        with pytest.raises(vc4rt.Error):
            async with ctx.open_scope():
                rig.launch("fault")
                await settle()
        await rig.run("append", rig.log, 1)
        async with ctx.open_scope():
            spinning = rig.launch("spin", -1)
            outer.cancel()
    assert is_cancelled(spinning) and rig.appended == [1]


async def test_tasks_and_callbacks_join_it_until_it_ends(rig, ctx):
    async def later(delay, value):
        await trio.sleep(delay)
        rig.append(value)

    async with trio.open_nursery() as nursery:
        async with ctx.open_scope():
            rig.launch("spin", 3).add_callback(lambda *_: rig.launch("spin", 3))
            rig.launch("spin", 3)
            nursery.start_soon(later, 0, 1)
        assert rig.appended == [1] and rig.queue.pending == 0
        async with ctx.open_scope() as scope:
            scope.cancel()
            nursery.start_soon(later, 1, 2)
    await rig.queue.finish()
    assert rig.appended == [1, 2]


async def test_it_leaves_another_context_alone(rig, ctx):
    async with open_rig() as other, ctx.open_scope() as scope:
        scope.cancel()
        await other.run("nothing")


async def test_on_error_is_in_no_scope(autojump_clock):
    spare, events = None, []
    async with open_rig(on_error=lambda _: events.append(rig.append(1, on=spare))) as rig:
        spare = rig.ctx.create_queue()
        async with rig.ctx.open_scope() as scope:  # its first command starts the device's task
            await rig.run("nothing")
            scope.cancel()
            outside(rig.launch, "fault")
            await settle()
        assert rig.appended == [1]


async def test_a_cancelled_map_is_gone(rig, ctx):
    with trio.move_on_after(1):
        async with ctx.open_scope(), rig.queue.map(rig.log):
            await trio.sleep_forever()
    assert (rig.log.map_count, rig.queue.pending) == (0, 0)


async def test_a_lost_device_ends_it(rig, ctx, gate):
    with pytest.raises(vc4rt.DeviceLostError):
        async with ctx.open_scope():
            rig.append(1, wait_for=[gate])
            outside(rig.launch, "hang", on=ctx.create_queue())
    with pytest.raises(vc4rt.DeviceLostError):
        async with ctx.open_scope():
            pytest.fail("it was entered")


async def test_closing_the_context_ends_it(autojump_clock):
    async def request():
        with raises("INVALID_CONTEXT", "closed"):
            async with rig.ctx.open_scope():
                rig.launch("spin", -1)

    async with trio.open_nursery() as nursery, open_rig() as rig:
        nursery.start_soon(request)
        await settle()


async def test_ended_scopes_leave_nothing_behind(rig, ctx):
    async def requests():
        for _ in range(100):
            with suppress(vc4rt.Error):
                async with ctx.open_scope():
                    rig.launch("fault")
        ctx.statistics()
        gc.collect()
        return sum(str(type(each).__module__).startswith("vc4rt") for each in gc.get_objects())

    assert await requests() >= await requests() - 10


@pytest.mark.parametrize("seed", range(30))
async def test_a_request_fares_as_it_would_with_the_queues_to_itself(autojump_clock, seed):
    async def request(rig, queues, number, outcomes):
        choose, events, raised = random.Random(f"{seed} {number}"), [], []
        try:
            async with rig.ctx.open_scope():
                for _ in range(8):
                    await trio.sleep(choose.random() * SLICE)
                    queue = choose.choice(queues)
                    wait_for = choose.sample(events, min(len(events), choose.randrange(2)))
                    kind = choose.choice(["nothing"] * 4 + ["fault", "barrier"])
                    if kind == "barrier":
                        events.append(queue.enqueue_barrier(wait_for))
                    else:
                        events.append(rig.launch(kind, on=queue, wait_for=wait_for))
        except vc4rt.Error:
            raised.append(True)
        outcomes[number] = [event.status for event in events], raised

    def make_queues(rig):
        return [rig.ctx.create_queue(out_of_order=n == 0) for n in range(3)]

    alone, together = {}, {}
    async with open_rig(PythonBackend()) as rig:
        for number in range(4):
            await request(rig, make_queues(rig), number, alone)
        shared = make_queues(rig)
        async with trio.open_nursery() as nursery:
            for number in range(4):
                nursery.start_soon(request, rig, shared, number, together)
        for queue in shared:
            await queue.finish()
    assert together == alone
