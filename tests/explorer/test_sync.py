"""Scenarios that are plain functions, with their threads and callbacks."""

import asyncio
import queue
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial

import numpy as np
import pytest

import vc4rt
from tests.explorer import rig
from tests.explorer.rig import words
from vc4rt.testing import FAULTS, Failure, ScenarioError
from vc4rt.testing.guests import guest

explore, failure_of = partial(rig.explore, api="sync"), partial(rig.failure_of, api="sync")
ZEROS = np.zeros(8, np.int32)


def fill_and_read(ctx, fixed=False):
    buffer = ctx.create_buffer(ZEROS)
    filled = ctx.create_queue().enqueue_fill(buffer, 1)
    assert ctx.create_queue().read(buffer, wait_for=[filled] * fixed).tolist() == [1] * 8


@pytest.mark.parametrize(("races", "kind"), [(True, "race"), (False, "exception")])
def test_a_missing_wait_is_found_shrunk_and_replayed(races, kind):
    failure = failure_of(fill_and_read, races=races)
    assert failure.kind == kind and len(failure.schedule) < 30
    assert "filled = ctx.create_queue().enqueue_fill(buffer, 1)" in failure.timeline
    with pytest.raises(Failure) as again:
        rig.replay(fill_and_read, failure.schedule, api="sync", races=races)
    assert again.value.args == failure.args
    assert explore(partial(fill_and_read, fixed=True), strategy="exhaustive").finished


def test_a_deadlock_names_the_line_and_the_gate():
    def scenario(ctx):
        gate, commands = ctx.create_user_event(), ctx.create_queue()
        commands.enqueue_marker([gate])
        commands.finish()

    report = str(failure_of(scenario))
    assert report.count("scenario waits at") == 1
    assert "commands.finish()" in report and "which nobody sets" in report


def test_it_runs_on_the_callers_thread_in_virtual_time_and_leaves_no_trace():
    def scenario(ctx):
        assert threading.get_ident() == caller and isinstance(ctx, vc4rt.sync.Context)
        time.sleep(3600)
        with pytest.raises(queue.Empty):
            queue.Queue().get(timeout=3600)
        assert not threading.Event().wait(3600) and time.monotonic() == 3 * 3600

    def state():
        return threading.Lock, threading.Thread.start, time.sleep, set(threading.enumerate())

    caller, before = threading.get_ident(), state()
    explore(scenario, runs=3)
    assert state()[:3] == before[:3] and state()[3] <= before[3]


@pytest.mark.parametrize("pause", [None, 0, 0.01])
def test_polling_lets_commands_run(pause):
    def scenario(ctx):
        filled = ctx.create_queue().enqueue_fill(ctx.create_buffer(ZEROS), 1)
        while filled.status:
            if pause is not None:
                time.sleep(pause)

    explore(scenario, runs=5)


def test_endless_polling_is_a_deadlock():
    def scenario(ctx):
        gate = ctx.create_user_event()
        while gate.status:
            pass

    assert "max_steps=200" in str(failure_of(scenario, max_steps=200))


def test_a_callback_may_come_before_the_next_line_or_after_the_wait():
    seen = set()

    def scenario(ctx):
        log, called = [], threading.Event()
        marker = ctx.create_queue().enqueue_marker()
        marker.add_callback(lambda *_: (log.append("callback"), called.set()))
        log.append("next line")
        marker.wait()
        log.append("waited")
        called.wait()
        seen.add(log.index("callback"))

    explore(scenario, runs=60)
    assert seen == {0, 1, 2}


def counting(lock):
    def scenario(ctx):
        buffer, commands, guard = ctx.create_buffer(ZEROS), ctx.create_queue(), lock()

        def increment(_):
            with guard:
                commands.write(buffer, commands.read(buffer) + 1)

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(increment, range(2)))
        assert commands.read(buffer)[0] == 2

    return scenario


def test_threads_are_interleaved_and_their_locks_work():
    assert "[0] == 2" in str(failure_of(counting(nullcontext)))
    explore(counting(lambda: threading.Lock()), runs=15)
    explore(counting(lambda: threading.RLock()), runs=15)


def test_an_exception_in_a_thread_is_a_failure():
    def scenario(ctx):
        (thread := threading.Thread(target={}.popitem)).start()
        thread.join()
        assert not thread.is_alive()

    assert isinstance(failure_of(scenario).__cause__, KeyError)


def test_a_lock_from_before_the_run_is_refused(monkeypatch):
    monkeypatch.setattr(guest, "_TURN_SECONDS", 1.0)
    lock = threading.Lock()
    with pytest.raises(ScenarioError, match=r"(?s)kept the turn.*with guard:.*before this run"):
        explore(counting(lambda: lock))


def test_cancellation_is_an_interrupt_of_a_wait():
    def scenario(ctx, cleans_up):
        commands, buffer = ctx.create_queue(), ctx.create_buffer(ZEROS)
        mapped = commands.enqueue_map(buffer)
        try:
            mapped.wait()
        except KeyboardInterrupt:
            if not cleans_up:
                raise
        commands.enqueue_unmap(buffer, mapped.array)

    assert failure_of(partial(scenario, cleans_up=False), faults=["cancel"]).kind == "leak"
    explore(partial(scenario, cleans_up=True), faults=["cancel"], runs=30)


def test_every_fault_is_survived_by_a_scenario_that_handles_errors():
    def scenario(ctx):
        with suppress(vc4rt.Error):
            ctx.create_queue().run(ctx.build("nothing").kernel("nothing"), (), 1, timeout=5)
            fill_and_read(ctx, fixed=True)

    explore(scenario, runs=60, faults=FAULTS, governor=vc4rt.Governor())


def test_a_buffer_is_free_once_an_interrupted_run_has_returned():
    def scenario(ctx):
        kernel = ctx.build("kernel void k(global int *x) { *x = 7; }").kernel("k")
        buffer = ctx.create_buffer(ZEROS)
        with suppress(KeyboardInterrupt):
            ctx.create_queue().run(kernel, (buffer,), 1)
        (commands := ctx.create_queue()).write(buffer, np.int32([1]))
        time.sleep(1)
        assert commands.read(buffer)[0] == 1

    explore(scenario, runs=60, backend="qpu_sim", faults=["cancel"])


def test_a_scenario_may_run_asyncio_itself():
    async def main():
        async with vc4rt.aio.open_context() as ctx:
            buffer = await words(ctx)
            await asyncio.gather(*(ctx.create_queue().write(buffer, ZEROS) for _ in range(2)))

    assert failure_of(lambda ctx: asyncio.run(main())).kind == "race"


@pytest.mark.parametrize("from_hook", [False, True])
def test_ctrl_c_ends_the_exploration(from_hook):
    def interrupt():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    class Hook:
        @vc4rt.hookimpl
        def vc4rt_command_enqueued(self):
            time.sleep(0.05)  # until the scenario's thread is blocked
            interrupt()

    def scenario(ctx):
        if not from_hook:
            interrupt()
        ctx.create_queue().enqueue_marker().wait()

    with pytest.raises(KeyboardInterrupt):
        explore(scenario, plugins=[Hook()])
    explore(partial(fill_and_read, fixed=True), runs=2)


@pytest.mark.parametrize(
    ("scenario", "options", "kind", "message"),
    [
        (words, {}, TypeError, "must be a plain function"),
        (lambda: None, {}, TypeError, "takes a context"),
        (fill_and_read, {"api": "asyncio"}, ValueError, "there are trio, aio, sync"),
        (lambda ctx: None, {"api": "aio"}, TypeError, "did you mean api=.sync"),
        (fill_and_read, {"kernel_timeout": -1}, vc4rt.Error, "kernel_timeout"),
        (lambda ctx: explore(fill_and_read), {}, Failure, "that is no scenario"),
    ],
)
def test_a_misuse_is_named(scenario, options, kind, message):
    with pytest.raises(kind, match=message):
        explore(scenario, **options)
