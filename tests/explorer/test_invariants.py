"""The explorer, turned on the runtime itself."""

import pytest
import trio

import vc4rt
from tests.explorer.graphs import explore_graph
from tests.explorer.rig import explore, words
from vc4rt.actors.device import DeviceActor
from vc4rt.actors.event import EventActor
from vc4rt.actors.messages import Subscribe
from vc4rt.actors.queue import QueueActor
from vc4rt.testing import Failure

ENDINGS = {
    "NoneType",
    "Error",
    "DependencyError",
    "CommandCancelledError",
    "DeadlineError",
    "DeviceLostError",
}


def check_graphs(seeds, runs):
    endings = set()
    for seed in seeds:
        monitor = explore_graph(seed, runs)
        assert monitor.contexts_checked >= runs
        endings |= monitor.endings
    assert endings == ENDINGS


def test_generated_graphs_keep_the_rules():
    check_graphs(range(80), runs=10)


@pytest.mark.long
@pytest.mark.parametrize("part", range(20))
def test_generated_graphs_keep_the_rules_over_100_000_schedules(part):
    check_graphs(range(1000 + part, 3000, 20), runs=50)


def test_a_lost_device_does_not_undo_a_user_event_that_is_set():
    async def scenario(ctx):
        gate, hang = ctx.create_user_event(), (await ctx.build("hang")).kernel("hang")
        ctx.create_queue().enqueue_task(hang, ())
        gate.complete()
        assert gate.status == vc4rt.Status.COMPLETE
        await gate.wait()

    explore(scenario, runs=60)


def test_a_failed_map_does_not_unmap_another_at_its_address():
    async def scenario(ctx):
        buffer, gate = await words(ctx), ctx.create_user_event()

        async def fail_to_map():
            with pytest.raises(vc4rt.DependencyError):
                async with ctx.create_queue().map(buffer, wait_for=[gate]):
                    pass

        async with trio.open_nursery() as nursery:
            nursery.start_soon(fail_to_map)
            await trio.sleep(1)
            gate.fail()
            while buffer.map_count:
                await trio.lowlevel.checkpoint()
            async with ctx.create_queue().map(buffer) as array:
                array += 1

    explore(scenario, runs=60)


def ignore_other_queues(patch, wait_on=QueueActor._wait_on):
    def faulty(self, event, entry):
        if event.done or event.id in self._pending:
            wait_on(self, event, entry)

    patch.setattr(QueueActor, "_wait_on", faulty)


def run_after_a_failure(patch):
    patch.setattr(QueueActor, "_inherit", lambda self, entry, tracker, earlier: None)


def answer_finish_at_once(patch, receive=QueueActor.receive):
    def faulty(self, message):
        receive(self, message)
        while self._drains:
            self._answer(self._drains.popitem()[1])

    patch.setattr(QueueActor, "receive", faulty)


def forget_late_subscribers(patch, receive=EventActor.receive):
    def faulty(self, message):
        if not (self.done and isinstance(message, Subscribe)):
            receive(self, message)

    patch.setattr(EventActor, "receive", faulty)


def crash_on_a_failure(patch, end=DeviceActor._end):
    def faulty(self, command, error):
        if error and not self.done:
            raise KeyError(command.label)
        end(self, command, error)

    patch.setattr(DeviceActor, "_end", faulty)


@pytest.mark.parametrize(
    ("plant", "report"),
    [
        (ignore_other_queues, "I-6 is broken"),
        (run_after_a_failure, "O-3 is broken"),
        (answer_finish_at_once, "I-16 is broken"),
        (forget_late_subscribers, "deadlock: "),
        (crash_on_a_failure, "no actor crashes is broken"),
    ],
)
def test_the_monitors_catch_a_fault_planted_in_an_actor(plant, report, monkeypatch):
    plant(monkeypatch)
    monkeypatch.setattr("vc4rt.testing.shrink._BUDGET", 0)
    with pytest.raises(Failure, match=report):
        check_graphs(range(80), runs=3)


def test_the_news_of_a_lost_device_is_a_message_that_can_be_held():
    endings = set()

    async def scenario(ctx):
        hang = (await ctx.build("hang")).kernel("hang")
        other = ctx.create_queue()
        failing = ctx.create_queue().enqueue_task(hang, ())
        follower = other.enqueue_marker([failing])
        with pytest.raises(vc4rt.Error) as caught:
            await follower.wait()
        endings.add(caught.type)

    explore(scenario, runs=100)
    assert endings == {vc4rt.DeviceLostError, vc4rt.DependencyError}
