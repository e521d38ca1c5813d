"""Which failures spread along a queue, and which `finish` reports."""

import gc
import random
from contextlib import suppress

import pytest

import vc4rt
from tests.runtime.rig import raises, settle
from vc4rt.actors.failures import Failure, FailureTracker
from vc4rt.errors import failure_after


def error():
    return vc4rt.Error(-5, "it failed")


def test_a_failed_fence_spreads_until_it_is_reported():
    tracker = FailureTracker(in_order=True)
    failure = tracker.record(1, 0, error())
    tracker.fence_failed(failure)
    before = tracker.epoch
    tracker.report(failure)
    assert tracker.behind_fences(before) is failure
    assert tracker.behind_fences(tracker.epoch) is None


def test_a_cancelled_command_neither_spreads_nor_is_reported():
    tracker = FailureTracker(in_order=False)
    tracker.fence_failed(tracker.record(1, 0, vc4rt.CommandCancelledError(-59, "cancelled")))
    assert tracker.behind_fences(0) is tracker.before_marker(2, 0) is None
    assert tracker.unreported(2, 0) == []


def test_only_a_new_cause_spreads_past_a_report():
    tracker, cause = FailureTracker(in_order=False), error()
    tracker.report(tracker.record(1, 0, cause))
    tracker.record(2, 0, failure_after(cause, "it did not run"))
    assert tracker.before_marker(9, tracker.epoch) is None
    new = tracker.record(3, 0, error())
    assert tracker.before_marker(9, tracker.epoch) is new
    assert tracker.before_marker(3, tracker.epoch) is None


def test_in_order_a_successor_reports_only_the_cause_that_it_inherited():
    for inherits in (True, False):
        tracker = FailureTracker(in_order=True)
        tracker.fence_failed(first := tracker.record(1, 0, error()))
        cause = first.error if inherits else error()
        tracker.report(tracker.record(2, 0, failure_after(cause, "it did not run")))
        assert tracker.unreported(3, tracker.epoch) == ([] if inherits else [first])


@pytest.mark.parametrize("seed", range(20))
def test_forgetting_changes_no_answer(seed):
    """The model is a list that forgets nothing."""
    choose, tracker, model, waitable = random.Random(seed), FailureTracker(False), [], []
    for event in range(1, 2000):
        model.append(failure := tracker.record(event, tracker.epoch, error()))
        waitable.append(failure)
        while waitable and choose.random() < 0.48:
            failure = waitable.pop(choose.randrange(len(waitable)))
            if choose.random() < 0.5:
                tracker.report(failure)
                model = [other for other in model if other is not failure]
            tracker.event_deleted(failure)
        if choose.random() < 0.005:
            owed = tracker.unreported(event + 1, tracker.epoch)
            assert owed[:1] == model[:1]
            for failure in owed:
                tracker.report(failure)
            assert all(failure.last_epoch < tracker.epoch for failure in model)
            model = []


def fail_one(ctx, queue, code=-5):
    gate = ctx.create_user_event()
    event = queue.enqueue_marker([gate])
    gate.fail(code)
    return event


@pytest.mark.parametrize("waited", [True, False])
async def test_finish_raises_the_first_failure_behind_any_number_of_others(rig, ctx, waited):
    queue = ctx.create_queue(out_of_order=True)
    fail_one(ctx, queue, -77)
    await settle()
    for _ in range(600):
        event = fail_one(ctx, queue)
        if waited:
            with raises(-14):
                await event.wait()
    with raises(-14) as caught:
        await queue.finish()
    assert caught.value.__cause__.code == -77
    await queue.finish()
    await queue.enqueue_marker().wait()


async def test_a_marker_inherits_a_failure_behind_any_number_of_later_ones(rig, ctx, gate):
    queue = ctx.create_queue(out_of_order=True)
    fail_one(ctx, queue, -77)
    queue.enqueue_marker([gate])
    marker = queue.enqueue_marker()
    for _ in range(600):
        with raises(-14):
            await fail_one(ctx, queue).wait()
    gate.complete()
    with raises(-14) as caught:
        await marker.wait()
    assert caught.value.__cause__.code == -77


@pytest.mark.parametrize("out_of_order", [True, False])
async def test_a_queue_that_nobody_finishes_does_not_grow(rig, ctx, out_of_order):
    queue = ctx.create_queue(out_of_order=out_of_order)
    for _ in range(2000):
        fail_one(ctx, queue)
        with suppress(vc4rt.Error):
            await queue.enqueue_marker().wait()
    assert sum(type(each) is Failure for each in gc.get_objects()) < 2000
