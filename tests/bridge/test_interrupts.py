"""Ctrl-C at each point of a blocking call leaks no object and no map."""

import gc
import itertools
import random
import signal
import sys
import threading
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pytest

import vc4rt
from tests.bridge.test_sync import until
from vc4rt import sync

TRACED = (str(Path(vc4rt.__file__).parent), threading.__file__)


@pytest.fixture(autouse=True)
def _forget_swallowed_interrupts(monkeypatch):
    """One that strikes a ``__del__`` is only printed, but pytest would keep its frames."""
    monkeypatch.setattr(sys, "unraisablehook", lambda _: None)


def interrupts(action):
    """Run the action many times, each with the interrupt one call or line later.

    The exception is kept while the caller looks, with all its frames, as a notebook keeps it.
    """
    for point in itertools.count():
        steps = itertools.count()

        def trace(frame, event, _, steps=steps, point=point):
            if not frame.f_code.co_filename.startswith(TRACED):
                return None
            if event in ("call", "line") and next(steps) == point:
                raise KeyboardInterrupt
            return trace

        previous, caught = sys.gettrace(), None
        sys.settrace(trace)
        try:
            action()
        except KeyboardInterrupt as interrupt:
            caught = interrupt
        finally:
            sys.settrace(previous)
        if next(steps) <= point:
            assert point > 20
            return
        yield caught


@pytest.fixture
def ctx(backend):
    with sync.open_context(backend) as ctx:
        yield ctx


@pytest.mark.parametrize("fails", [False, True])
def test_a_with_block_never_leaves_its_map(ctx, fails):
    queue, buffer = ctx.create_queue(), ctx.create_buffer(np.zeros(4, "i4"))

    def action():
        try:
            with queue.map(buffer) as array:
                array += 1
                if fails:
                    raise KeyError
        except KeyError:
            pass

    for _ in interrupts(action):
        assert buffer.map_count == 0
        queue.finish()
        assert ctx.statistics().live_objects.get("cl_event") is None


def test_an_exit_stack_leaves_its_map_once_the_interrupt_is_forgotten(ctx):
    queue, buffer = ctx.create_queue(), ctx.create_buffer(16)

    def action():
        with ExitStack() as stack:
            stack.enter_context(queue.map(buffer))

    for interrupt in interrupts(action):
        if interrupt:
            interrupt.__traceback__ = None
        if buffer.map_count:
            gc.collect()
        until(lambda: buffer.map_count == 0)


CALLS = [
    "ctx.create_buffer(16)",
    "ctx.create_buffer(2 << 20)",
    "ctx.create_queue()",
    "ctx.create_user_event()",
    "ctx.build('nothing')",
    "ctx.load(binary)",
    "program.kernels()",
    "buffer.create_sub_buffer(0, 16)",
    "queue.run(kernel, (), 1)",
    "queue.read(buffer)",
    "queue.enqueue_marker()",
]


@pytest.mark.parametrize("call", CALLS)
def test_no_object_is_left_of_an_interrupted_call_or_drop(backend, ctx, call):
    program, queue, buffer = ctx.build("nothing spin"), ctx.create_queue(), ctx.create_buffer(64)
    names = {"ctx": ctx, "program": program, "queue": queue, "buffer": buffer}
    names |= {"kernel": program.kernel("nothing"), "binary": program.binary}
    before = ctx.statistics().live_objects
    for _ in interrupts(lambda: eval(call, names)):
        queue.finish()
        assert ctx.statistics().live_objects == before
        until(lambda: len(backend.device.memories) == len(backend.device.programs) == 1)


def test_a_map_whose_event_never_arrives_is_undone(ctx):
    queue, buffer, events = ctx.create_queue(), ctx.create_buffer(16), []
    for _ in interrupts(lambda: events.append(queue.enqueue_map(buffer))):
        queue.finish()
        assert buffer.map_count == 0


def test_an_interrupted_open_or_close_gives_the_device_back(backend):
    opened = []

    def action():
        with opened.pop():
            pass

    for _ in interrupts(lambda: opened.append(sync.open_context(backend))):
        assert backend.device is None or backend.device.closed
    for interrupt in interrupts(action):
        frames = traceback.extract_tb(interrupt and interrupt.__traceback__)
        if {"__get__", "_enter"} & {frame.name for frame in frames}:
            interrupt.__traceback__ = None  # the block never began, so the last reference closes it
        until(lambda: backend.device.closed)
        opened.append(sync.open_context(backend))


def test_real_signals_at_random_moments(ctx):
    queue, buffer, choose = ctx.create_queue(), ctx.create_buffer(64), random.Random(0)
    armed = False

    def interrupt(*_):
        nonlocal armed
        armed = False
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        for _ in range(500):
            with suppress(KeyboardInterrupt):
                armed = True
                signal.setitimer(signal.ITIMER_REAL, choose.uniform(1e-5, 2e-3))
                while armed:
                    with queue.map(buffer):
                        ctx.create_buffer(16)
            queue.finish()
            assert (buffer.map_count, ctx.statistics().memory_used) == (0, 64)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
