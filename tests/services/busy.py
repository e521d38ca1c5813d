"""A program that is ended from outside: ``python busy.py FLAVOUR ACTIVITY``.

It prints "ready" once its activity has begun, and "closed" when the device has been given back.
"""

import asyncio
import os
import sys
import threading

import psutil
import trio
from vc4rt_qpu_sim import QpuSimulator

import vc4rt
from vc4rt import aio, sync

ENDLESS = (
    "kernel void endless(global uint *x) { uint n = *x; while (n != 1) n = n * 7 + 2; *x = n; }"
)
FLAVOUR, ACTIVITY = sys.argv[1:]
ready = threading.Event()


def say(word):
    os.write(1, f"{word}\n".encode())


class Telling(QpuSimulator):
    def open_machine(self):
        machine = super().open_machine()
        close = machine.close
        machine.close = lambda: (close(), say("closed"))
        return machine

    @vc4rt.hookimpl
    def vc4rt_slice_ended(self):
        ready.set()


def announce():
    while not ready.wait(0.005) and not (ACTIVITY == "build" and psutil.Process().children()):
        pass
    say("ready")


def source():
    """For a build, one that no cache holds and that keeps the compiler busy."""
    if ACTIVITY != "build":
        return ENDLESS
    body = "*x = sin(*x) + pow(*x, x[1]);" * 3000
    return f"{ENDLESS} kernel void slow(global float *x) {{ {body} }}"


async def work(api):
    async with api.open_context(Telling()) as ctx:
        endless = (await ctx.build(source())).kernel("endless")
        await ctx.create_queue().run(endless, [await ctx.create_buffer(4)], 1)


def work_blocking():
    with sync.open_context(Telling()) as ctx:
        ctx.create_queue().run(ctx.build(source()).kernel("endless"), [ctx.create_buffer(4)], 1)


def walk_away():
    """Close nothing, and leave a kernel running and a callback due."""
    global ctx
    ctx = sync.open_context(Telling())
    endless = ctx.build(source()).kernel("endless")
    event = ctx.create_queue().enqueue_task(endless, [ctx.create_buffer(4)])
    event.add_callback(lambda event, _: say(type(event.error).__name__))
    announce()


def fork():
    with sync.open_context(Telling()) as ctx:
        buffer, queue = ctx.create_buffer(b"parent"), ctx.create_queue()
        if not (child := os.fork()):
            for use in (queue.finish, queue.enqueue_marker):
                try:
                    use()
                except vc4rt.Error as error:
                    say(error.message)
            with sync.open_context("qpu_sim") as own:
                say(bytes(own.create_queue().read(own.create_buffer(b"child"))).decode())
            sys.exit(3)  # through the parent's `with`, and the exit handlers
        say(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        say(bytes(queue.read(buffer)).decode())


if ACTIVITY == "exit":
    walk_away()
elif ACTIVITY == "fork":
    fork()
else:
    threading.Thread(target=announce, daemon=True).start()
    try:
        if FLAVOUR == "trio":
            trio.run(work, vc4rt)
        elif FLAVOUR == "asyncio":
            asyncio.run(work(aio))
        else:
            work_blocking()
    except KeyboardInterrupt:
        say("interrupted")
