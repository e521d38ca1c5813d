"""Check mode between commands."""

import asyncio
import gc
import random
from itertools import count

import numpy as np
import pytest
import trio
from vc4rt_mailbox_hw import MailboxHardware

import vc4rt
import vc4rt.aio
import vc4rt.sync
from tests.hardware.standin import StandIn
from vc4rt.checking.order import Node, Order
from vc4rt.constants import CommandType
from vc4rt.plugins.observations import CommandInfo, Origin
from vc4rt.testing import Failure, explore, waive_races

SOURCE = """
kernel void fill(global int *a, int first, int step) { a[first + step * get_global_id(0)] = 1; }
kernel void count(global int *a) { atomic_inc(a); }
"""


def words(ctx):
    return ctx.create_buffer(np.zeros(32, "i4"))


def on_two_queues(ctx, *commands):
    queues = [ctx.create_queue() for _ in commands]
    for queue, command in zip(queues, commands, strict=True):
        command(queue)
    for queue in queues:
        queue.finish()


def test_a_race_fails_the_later_command_and_leaves_the_context_usable(checked):
    buffer, a, b = words(checked), checked.create_queue(), checked.create_queue()
    filled = a.enqueue_fill(buffer, 1)
    with pytest.raises(vc4rt.CheckError) as caught:
        b.read(buffer)
    assert "race between commands: nothing orders fill_buffer" in str(caught.value)
    assert "filled = a.enqueue_fill(buffer, 1)" in str(caught.value)
    assert "is missing wait_for=[filled]" in str(caught.value)
    assert b.read(buffer, wait_for=[filled]).all()


def test_a_buffer_that_is_still_mapped(checked):
    buffer, queue = words(checked), checked.create_queue()
    with queue.map(buffer), pytest.raises(vc4rt.CheckError, match="still mapped"):
        queue.read(buffer)
    assert not queue.read(buffer).any()


def test_a_map_that_races_fails(checked):
    buffer = words(checked)
    checked.create_queue().enqueue_fill(buffer, 1)
    with pytest.raises(vc4rt.CheckError, match="maps for reading"):
        checked.create_queue().enqueue_map(buffer, "r").wait()


def test_races_can_be_waived(checked):
    waive_races(buffer := words(checked))
    on_two_queues(checked, *(lambda q: q.enqueue_fill(buffer, 1) for _ in range(2)))
    assert checked.create_queue().read(buffer).all()


def test_kernels_race_only_on_the_bytes_that_they_touch(checked):
    program, buffer = checked.build(SOURCE), words(checked)

    def fill(first, step):
        return lambda q: q.enqueue_kernel(program.kernel("fill"), (buffer, first, step), 16)

    def count(queue):
        queue.enqueue_kernel(program.kernel("count"), (buffer,), 16)

    on_two_queues(checked, fill(0, 1), fill(16, 1))
    on_two_queues(checked, fill(0, 2), fill(1, 2))
    on_two_queues(checked, count, count, fill(1, 1), lambda q: q.enqueue_fill(buffer, 0, offset=68))
    with pytest.raises(vc4rt.CheckError, match=r"(?s)writes bytes 0\.\.63.*writes bytes 60\.\.123"):
        on_two_queues(checked, fill(0, 1), fill(15, 1))
    with pytest.raises(vc4rt.CheckError, match=r"atomically writes bytes 0\.\.3"):
        on_two_queues(checked, count, fill(0, 1))


@pytest.mark.parametrize(("second", "races"), [(16, False), (15, True)])
def test_the_explorer_uses_the_bytes_that_kernels_touch(second, races):
    async def scenario(ctx):
        program, buffer = await ctx.build(SOURCE), await words(ctx)
        queues = [ctx.create_queue() for _ in range(4)]
        for queue, first in zip(queues, (0, second), strict=False):
            queue.enqueue_kernel(program.kernel("fill"), (buffer, first, 1), 16)
        counter = await words(ctx)
        for queue in queues[2:]:
            queue.enqueue_kernel(program.kernel("count"), (counter,), 16)
        for queue in queues:
            await queue.finish()

    if races:
        with pytest.raises(Failure, match=r"bytes 60\.\.123"):
            explore(scenario, runs=5)
    else:
        assert explore(scenario, runs=5).runs == 5


def test_an_array_that_changes_under_a_transfer(checked):
    buffer, array = words(checked), np.ones(32, "i4")
    for start in (vc4rt.sync.Queue.enqueue_write, vc4rt.sync.Queue.enqueue_read):
        event = start(checked.create_queue(), buffer, array)
        array[31] += 1
        with pytest.raises(vc4rt.CheckError, match="host changed an array that a pending transfer"):
            event.wait()


def test_what_the_host_may_do_with_a_borrowed_array(checked):
    queue, first, second = checked.create_queue(), words(checked), words(checked)
    array = np.zeros(32, "i4")
    queue.enqueue_fill(first, 7)
    queue.enqueue_read(first, array)
    queue.enqueue_write(second, array)  # which only the read changes
    queue.finish()
    queue.enqueue_write_rect(first, array, region=(4, 4), host_pitches=(8,))
    array[1] = 0  # between the rows
    assert queue.read(first)[:5].tolist() == queue.read(second)[:5].tolist() == [7] * 5


def test_a_transfer_that_nobody_waits_for_still_ends(checked):
    event = checked.create_queue().enqueue_write(words(checked), np.ones(32, "i4"))
    while event.status > 0:
        pass
    assert event.status == 0


def test_a_finding_that_nothing_waits_for_is_a_warning():
    ctx = vc4rt.sync.open_context("qpu_sim", check=True)
    event = ctx.create_queue().enqueue_write(words(ctx), array := np.ones(32, "i4"))
    array[0] = 0
    while event.status > 0:
        pass
    with pytest.warns(RuntimeWarning, match="nothing waited for: the host changed an array"):
        ctx.close()


def test_under_asyncio_by_the_environment(monkeypatch):
    async def main():
        async with vc4rt.aio.open_context("qpu_sim") as ctx:
            buffer = await words(ctx)
            ctx.create_queue().enqueue_fill(buffer, 1)
            await ctx.create_queue().read(buffer)

    monkeypatch.setenv("VC4RT_CHECK", "1")
    with pytest.raises(vc4rt.CheckError, match="nothing orders"):
        asyncio.run(main())


async def test_another_backend_finds_races_and_says_what_it_cannot_see():
    async with vc4rt.open_context(MailboxHardware(system=StandIn()), check=True) as ctx:
        kernel, buffer = (await ctx.build(SOURCE)).kernel("count"), await words(ctx)
        with pytest.warns(RuntimeWarning, match="kernel count is not checked inside"):
            event = await ctx.create_queue().run(kernel, (buffer,), 4)
        assert event.status == 0
        both = [ctx.create_queue().enqueue_kernel(kernel, (buffer,), 4) for _ in range(2)]
        with pytest.raises(vc4rt.DependencyError) as caught:
            await vc4rt.wait_for_events(both)
        assert "nothing orders" in str(caught.value.__cause__)


async def test_a_long_run_keeps_only_its_latest_commands():
    async with vc4rt.open_context("qpu_sim", check=True) as ctx:
        a, b, buffer = ctx.create_queue(out_of_order=True), ctx.create_queue(), await words(ctx)
        for _ in range(300):
            await b.read(buffer, wait_for=[a.enqueue_fill(buffer, 1)])
        await trio.lowlevel.checkpoint()
        gc.collect()
        assert sum(isinstance(each, Node) for each in gc.get_objects()) < 100


@pytest.mark.parametrize("seed", range(40))
def test_the_clocks_agree_with_sets_of_events(seed):
    rng, order, ids = random.Random(seed), Order(), count(10)
    in_order = {1: True, 2: False, 3: False}
    nodes, needs, pasts, host = {}, {}, {}, set()
    for _ in range(150):
        ready = [e for e in nodes if not nodes[e].ended and all(nodes[n].ended for n in needs[e])]
        ended = [e for e in nodes if nodes[e].ended]
        step = rng.choice(["add"] * 3 + ["end"] * 3 * bool(ready) + ["wait"] * bool(ended))
        if step == "add":
            event, queue = next(ids), rng.choice([1, 2, 3])
            kind = rng.choice([CommandType.TASK] * 5 + [CommandType.MARKER, CommandType.BARRIER])
            waits = tuple(rng.sample(list(nodes)[-6:], min(len(nodes), rng.randrange(3))))
            info = CommandInfo(event, kind, "", queue, in_order[queue], waits, (), Origin("", 0))
            own = [e for e in nodes if nodes[e].info.queue == queue]
            barriers = [e for e in own if nodes[e].info.type == CommandType.BARRIER]
            nodes[event], pasts[event] = order.add(info), set(host)
            needs[event] = {*waits, *(own if nodes[event].follows_queue else barriers[-1:])}
        elif step == "end":
            event = rng.choice(ready)
            pasts[event] = pasts[event].union(needs[event], *(pasts[e] for e in needs[event]))
            order.end(event)
            assert {e for e in ended if nodes[event].follows(nodes[e])} == pasts[event]
            assert {e for e in ended if nodes[e].settled} <= pasts[event]
        else:
            order.host_waited(event := rng.choice(ended))
            host |= {event, *pasts[event]}
