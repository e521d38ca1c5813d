import contextvars
import copy
import inspect
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import numpy as np
import pytest

import vc4rt
from vc4rt import ErrorCode, Status, sync

PATIENCE = 30
request = contextvars.ContextVar("request")


@pytest.fixture
def ctx(backend):
    with sync.open_context(backend, plugins=["live_objects"]) as ctx:
        yield ctx


@pytest.fixture
def queue(ctx):
    return ctx.create_queue()


@pytest.fixture
def kernel(ctx):
    return ctx.build("saxpy append spin fault").kernel


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_a_kernel_runs_on_the_simulator():
    source = "kernel void scale(float a, global float *x) { x[get_global_id(0)] *= a; }"
    with sync.open_context(backend="qpu_sim") as ctx:
        queue, x = ctx.create_queue(), ctx.create_buffer(np.arange(32, dtype="f4"))
        event = queue.run(ctx.build(source).kernel("scale"), (2.0, x), global_size=32)
        assert queue.read(x).tolist() == list(range(0, 64, 2))
    assert event.counters.instructions > 0


def test_each_object_has_one_handle(ctx, queue, kernel):
    event, buffer = queue.enqueue_marker(), ctx.create_buffer(64)
    assert event.queue is queue and queue.context is ctx
    assert event.get_info("COMMAND_QUEUE") is queue
    assert buffer.create_sub_buffer(0, 16).parent is buffer
    assert {type(each) for each in kernel("spin").program.kernels()} == {sync.Kernel}
    assert isinstance(ctx.create_user_event(), sync.Event)


def test_a_handle_looks_like_its_object(ctx):
    buffer = ctx.create_buffer(np.zeros((2, 3), "i2"))
    assert (buffer.shape, buffer.size, str(buffer)) == ((2, 3), 12, f"buffer {buffer.id}")
    assert repr(buffer) == f"<vc4rt.sync.Buffer {buffer.id} {buffer.dtype} {buffer.shape}>"
    assert {"shape", "map_count", "release"} <= set(dir(buffer))
    assert not hasattr(buffer, "nonsense") and not hasattr(buffer, "_session")
    with pytest.raises(TypeError, match="belongs to its context"):
        copy.copy(buffer)
    with buffer:
        pass
    assert buffer.reference_count == 0


def test_setting_an_attribute_reaches_the_object(ctx, queue, kernel):
    ctx.kernel_timeout = 0.001
    with pytest.raises(vc4rt.DeadlineError):
        queue.run(kernel("spin"), [-1], 1)


@pytest.mark.parametrize("collect", [list, tuple, set, iter, lambda e: dict(enumerate(e)).values()])
def test_handles_are_taken_in_any_collection(ctx, queue, collect):
    gate = ctx.create_user_event()
    event = queue.enqueue_marker(collect([gate]))
    assert event.status == Status.QUEUED
    gate.complete()
    sync.wait_for_events(collect([event, gate]))
    assert event.status == Status.COMPLETE


def test_programs_are_taken_as_headers_and_as_parts(ctx):
    part = ctx.compile("header", headers={"header": ctx.create_program("spin")})
    assert ctx.link([part]).kernel_names == ("spin",)


def test_errors_are_those_of_the_trio_api(ctx, queue, kernel):
    with pytest.raises(vc4rt.BuildError) as failed:
        ctx.build("unknown")
    assert failed.value.log == "the whole log"
    with pytest.raises(vc4rt.Error, match="outside its buffers"):
        queue.run(kernel("fault"), (), 1)
    with pytest.raises(vc4rt.Error, match="callback must be callable"):
        queue.enqueue_marker().add_callback(3)
    with pytest.raises(TypeError, match="ofset"):
        queue.read(ctx.create_buffer(4), ofset=1)
    with pytest.raises(vc4rt.Error, match="profile"):
        sync.open_context(profile="none")


def test_a_map_ends_with_its_block_whatever_happens(ctx, queue):
    buffer = ctx.create_buffer(np.zeros(4, "i4"))
    with queue.map(buffer) as array:
        array[:] = 7
    with pytest.raises(KeyError), queue.map(buffer):
        raise KeyError
    assert buffer.map_count == 0
    assert queue.read(buffer).tolist() == [7] * 4


def test_iterating_an_event_gives_its_statuses(ctx, queue):
    gate = ctx.create_user_event()
    seen = []
    for status in queue.enqueue_marker([gate]):
        seen.append(status)
        if status == Status.QUEUED:
            gate.complete()
    assert seen == [Status.QUEUED, Status.SUBMITTED, Status.RUNNING, Status.COMPLETE]


def test_callbacks_come_in_order_and_may_block(ctx, queue):
    heard, buffer = SimpleQueue(), ctx.create_buffer(np.arange(3))
    gate = ctx.create_user_event()
    event = queue.enqueue_marker([gate])

    def listen():
        request.set("mine")
        event.add_callback(lambda e, s: heard.put((e, s, request.get(), queue.read(buffer).sum())))
        event.add_callback(callback=lambda e, s: heard.put(s), status=Status.RUNNING)

    contextvars.copy_context().run(listen)
    gate.complete()
    assert heard.get(timeout=PATIENCE) == Status.RUNNING
    assert heard.get(timeout=PATIENCE) == (event, Status.COMPLETE, "mine", 3)


def test_the_other_callbacks_get_handles_too(backend):
    heard = SimpleQueue()
    with sync.open_context(backend, on_error=heard.put) as ctx:
        program = ctx.create_program("fault")
        program.build(callback=heard.put)
        assert heard.get(timeout=PATIENCE) is program
        ctx.create_queue().enqueue_task(program.kernel("fault"), ())
        assert heard.get(timeout=PATIENCE).code == ErrorCode.OUT_OF_RESOURCES
        with ctx.create_buffer(4) as buffer:
            buffer.add_destructor_callback(heard.put)
        assert heard.get_nowait() is buffer


def test_a_failed_callback_is_raised_at_the_close(backend):
    ctx = sync.open_context(backend)
    ctx.create_queue().enqueue_marker().add_callback(lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        ctx.close()
    ctx.close()
    assert backend.device.closed


def test_a_stuck_callback_holds_up_neither_the_close_nor_the_others(backend):
    heard, unstuck = SimpleQueue(), threading.Event()
    with sync.open_context(backend) as ctx:
        event = ctx.create_queue().enqueue_marker()
        event.add_callback(lambda *_: unstuck.wait())
        for number in range(3):
            event.add_callback(lambda *_, number=number: heard.put(number))
    try:
        assert [heard.get(timeout=PATIENCE) for _ in range(3)] == [0, 1, 2]
    finally:
        unstuck.set()


def test_an_async_callback_is_refused(queue):
    async def callback(event, status):
        pass

    with pytest.raises(vc4rt.Error, match="cannot be async"):
        queue.enqueue_marker().add_callback(callback)


def test_objects_know_the_line_that_made_them(ctx):
    buffer, line = ctx.create_buffer(4), inspect.currentframe().f_lineno
    (live,) = [live for live in ctx.live_objects() if live.handle is buffer]
    assert live.origin == (__file__, line)


def test_threads_share_a_context(ctx, kernel):
    def work(number):
        queue, log = ctx.create_queue(), ctx.create_buffer(np.zeros(21, "i4"))
        for step in range(20):
            queue.enqueue_task(kernel("append"), (log, number + step))
        return queue.read(log)[1:].tolist()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [list(range(n, n + 20)) for n in range(8)]


def test_closing_wakes_a_thread_that_waits(backend):
    with ThreadPoolExecutor(1) as pool:
        with sync.open_context(backend) as ctx:
            queue = ctx.create_queue()
            running = pool.submit(queue.run, ctx.build("spin").kernel("spin"), [-1], 1)
            until(lambda: backend.device.jobs)
        assert isinstance(running.exception(PATIENCE), vc4rt.CommandCancelledError)
    with pytest.raises(vc4rt.Error, match="closed"):
        queue.enqueue_marker()


def test_ctrl_c_cancels_the_call_and_leaves_the_context_usable(backend, queue, kernel):
    def interrupt():
        until(lambda: backend.device.jobs)
        signal.raise_signal(signal.SIGINT)  # on this thread, which wakes no wait on the main one

    spin, began = kernel("spin"), time.monotonic()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt).start()
            queue.run(spin, [-1], 1, timeout=PATIENCE)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert time.monotonic() < began + PATIENCE
    assert queue.run(spin, [2], 1).status == Status.COMPLETE


def test_dropping_a_handle_frees_its_memory(ctx, queue, no_collector):
    buffer = ctx.create_buffer(1024)
    queue.read(buffer)
    with queue.map(buffer):
        pass
    for fail in (queue.read, queue.enqueue_read):
        try:
            fail(buffer, offset=2048)
        except vc4rt.Error:
            continue
    del buffer
    assert ctx.statistics().memory_used == 0


def test_a_context_closes_once_no_handle_is_left(backend, no_collector):
    queue = sync.open_context(backend).create_queue()
    queue.finish()
    assert not backend.device.closed
    del queue
    until(lambda: backend.device.closed)
