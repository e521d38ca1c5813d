"""A Python host. Its arguments name the scenarios, which end with status 0 if all is well."""

import gc
import sys
import threading
import weakref

import numpy as np
import pyopencl as cl

import vc4rt.sync
from benchmarks.workloads import cases
from benchmarks.workloads.launch import PeerLaunch
from vc4rt import bridge

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
values = np.arange(64, dtype=np.int32)
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
kept = []


def gated_read():
    gate, out = cl.UserEvent(context), np.zeros_like(values)
    return gate, out, cl.enqueue_copy(queue, out, buffer, wait_for=[gate], is_blocking=False)


def cycle(*members):
    """Return a weak reference to garbage that only the collector can free."""
    holder = threading.Event()
    holder.members = (holder, *members)
    return weakref.ref(holder)


def workloads():
    for name in cases.NAMES:
        PeerLaunch(queue.device, cases.make(name)).run()
        print(name)


def wait_with_the_gil_held():
    gate, out, event = gated_read()
    threading.Timer(0.1, gate.set_status, [0]).start()
    del event  # waits
    assert (out == values).all()


def release_during_an_exception():
    try:
        [cl.Buffer(context, 0, 4), {}["key"]]
    except KeyError as error:
        assert error.__context__ is None


def collect_on_the_trio_thread():
    gc.disable()
    mapped, _ = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ, 0, 64, np.int32)
    garbage = cycle(mapped, cl.Buffer.from_int_ptr(buffer.int_ptr))
    del mapped
    before = buffer.reference_count
    bridge.call(gc.collect)
    assert garbage() is None
    assert (buffer.map_count, buffer.reference_count < before) == (0, True)

    gate, out, event = gated_read()
    garbage = cycle(event)
    del event
    bridge.call(gc.collect)  # the event's destructor could not wait here
    assert garbage() is not None
    gate.set_status(0)
    gc.collect()
    assert garbage() is None and (out == values).all()
    gc.enable()


def callback():
    seen, done = np.zeros_like(values), threading.Event()

    def read(status):
        cl.enqueue_copy(queue, seen, buffer)
        done.set()

    cl.enqueue_marker(queue).set_callback(0, read)
    assert done.wait(60) and (seen == values).all()


def beside_the_blocking_api():
    with vc4rt.sync.open_context() as own:
        assert (own.create_queue().read(own.create_buffer(values)) == values).all()
        callback()


def exit_behind_callbacks():
    """PyOpenCL's threads release their events after the callbacks, while Python finalises."""
    gate, done = cl.UserEvent(context), threading.Semaphore(0)
    for _ in range(50):
        cl.enqueue_marker(queue, [gate]).set_callback(0, lambda status: done.release())
    gate.set_status(0)
    assert all(done.acquire(timeout=60) for _ in range(50))


def exit_in_flight():
    source = "__kernel void spin(volatile __global int *p) { while (*p != -1); }"
    kept.append(cl.enqueue_map_buffer(queue, cl.Buffer(context, 0, 4), 1, 0, 1, np.int32))
    kept.append(cl.Program(context, source).build().spin(queue, (1,), None, buffer))
    kept.append(gated_read())


for scenario in sys.argv[1:]:
    globals()[scenario]()
