import itertools
from random import Random

import pytest
import trio

import vc4rt
from tests.explorer.rig import explore, failure_of, words
from vc4rt import Status


def outcomes(scenario, **options):
    seen = set()

    async def recording(ctx):
        seen.add(await scenario(ctx))

    return seen, explore(recording, races=False, **options)


async def appends(ctx, queues):
    append, log = (await ctx.build("append")).kernel("append"), await words(ctx)
    events = [queue.enqueue_task(append, (log, n)) for n, queue in enumerate(queues)]
    async with queues[0].map(log, "r", wait_for=events) as array:
        return tuple(array[1 : len(queues) + 1])


async def two_queues(ctx):
    return await appends(ctx, [ctx.create_queue(), ctx.create_queue()])


async def cancel_against_the_device(ctx):
    event = ctx.create_queue().enqueue_fill(await words(ctx), 1)
    await trio.lowlevel.checkpoint()
    seen = event.status
    event.cancel()
    try:
        await event.wait()
    except vc4rt.CommandCancelledError:
        return seen, "cancelled"
    return seen, "ran"


async def two_failures_race(ctx):
    gates = [ctx.create_user_event(), ctx.create_user_event()]
    marker = ctx.create_queue().enqueue_marker(gates)
    gates[0].fail(-100)
    gates[1].fail(-200)
    with pytest.raises(vc4rt.Error) as caught:
        await marker.wait()
    return caught.value.__cause__.code


async def callbacks_race(ctx):
    gate, calls = ctx.create_user_event(), []
    for name in "ab":
        gate.add_callback(lambda *_, name=name: calls.append(name))
    gate.complete()
    await trio.sleep(1)
    return tuple(calls)


@pytest.mark.parametrize("strategy", ["pct", "random", "mixed"])
def test_sampling_runs_an_out_of_order_queue_in_every_order(strategy):
    async def scenario(ctx):
        return await appends(ctx, [ctx.create_queue(out_of_order=True)] * 3)

    seen, done = outcomes(scenario, strategy=strategy, runs=80)
    assert seen == set(itertools.permutations(range(3)))
    assert (done.runs, done.finished) == (80, False)


def test_an_in_order_queue_has_one_order():
    seen, _ = outcomes(lambda ctx: appends(ctx, [ctx.create_queue()] * 3), runs=30)
    assert seen == {(0, 1, 2)}


def test_the_exhaustive_search_says_whether_it_finished():
    seen, done = outcomes(two_queues, strategy="exhaustive")
    assert seen == {(0, 1), (1, 0)}
    assert done.finished
    assert not outcomes(two_queues, strategy="exhaustive", runs=5)[1].finished


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        (callbacks_race, {("a", "b"), ("b", "a")}),
        (two_failures_race, {-100, -200}),
        (
            cancel_against_the_device,
            {(Status.QUEUED, "cancelled"), (Status.QUEUED, "ran")}
            | {(Status.RUNNING, "ran"), (Status.COMPLETE, "ran")},
        ),
    ],
)
def test_the_reduction_loses_no_outcome(scenario, expected):
    seen, done = outcomes(scenario, strategy="exhaustive")
    assert done.finished and seen == expected


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(3, 40))]
)
def test_the_exhaustive_search_finds_just_the_orders_that_a_graph_allows(seed):
    random, commands = Random(seed), range(4)
    out_of_order = [random.random() < 0.4 for _ in range(2)]
    homes = [random.randrange(2) for _ in commands]
    waits = [[a for a in range(b) if random.random() < 0.5] for b in commands]

    async def scenario(ctx):
        append, log = (await ctx.build("append")).kernel("append"), await words(ctx)
        queues, events = [ctx.create_queue(out_of_order=flag) for flag in out_of_order], []
        for n in commands:
            wait_for = [events[a] for a in waits[n]]
            events.append(queues[homes[n]].enqueue_task(append, (log, n), wait_for=wait_for))
        return tuple((await queues[0].read(log, wait_for=events))[1:5])

    edges = [
        (a, b)
        for a, b in itertools.combinations(commands, 2)
        if a in waits[b] or (homes[a] == homes[b] and not out_of_order[homes[a]])
    ]
    seen, done = outcomes(scenario, strategy="exhaustive")
    assert done.finished
    assert seen == {
        order
        for order in itertools.permutations(commands)
        if all(order.index(a) < order.index(b) for a, b in edges)
    }


def test_the_exhaustive_search_tries_each_single_fault():
    async def scenario(ctx):
        try:
            await ctx.create_queue().read(await words(ctx))
        except vc4rt.Error as error:
            return error.code.name

    seen, done = outcomes(scenario, strategy="exhaustive", faults=["allocation", "device_lost"])
    assert done.finished and seen == {None, "MEM_OBJECT_ALLOCATION_FAILURE", "OUT_OF_RESOURCES"}


def test_the_exhaustive_search_cancels_in_every_state():
    seen = set()

    async def scenario(ctx):
        event = ctx.create_queue().enqueue_fill(await words(ctx), 1)
        try:
            await trio.sleep(1)
        except trio.Cancelled:
            seen.add(event.status)
            raise

    assert explore(scenario, strategy="exhaustive", faults=["cancel"]).finished
    assert seen == {Status.QUEUED, Status.RUNNING, Status.COMPLETE}


@pytest.mark.parametrize("strategy", ["pct", "random", "exhaustive"])
def test_a_failure_shrinks_to_one_hold(strategy):
    async def scenario(ctx):
        assert await two_queues(ctx) == (0, 1)

    schedule = failure_of(scenario, strategy=strategy, races=False).schedule
    assert len(schedule.split("-")) == 3


def test_a_bug_that_needs_two_holds_shrinks_to_two():
    async def scenario(ctx):
        assert await appends(ctx, [ctx.create_queue() for _ in range(3)]) != (2, 1, 0)

    assert len(failure_of(scenario, races=False).schedule.split("-")) == 4
