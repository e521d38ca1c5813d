"""Fills an OpenCL device with a kernel that never ends, and then goes on using the context."""

import sys

import numpy as np
import trio
from vc4rt_host_opencl import device

import vc4rt

SPIN = "kernel void spin(volatile global int *x) { while (!*x); }"
OTHER = "typedef struct { int a; } s; kernel void k(global int *x, s v) { *x = v.a; }"


async def main(name):
    async with vc4rt.open_context("host_opencl") as ctx:
        spin, queue = (await ctx.build(SPIN)).kernel("spin"), ctx.create_queue()
        flag, other, spare = [await ctx.create_buffer(np.ones(1024, np.int32)) for _ in range(3)]
        await queue.run(spin, (flag,), 1 << 20)
        queue.enqueue_fill(flag, 0)
        try:
            await queue.run(spin, (flag,), 1 << 20, timeout=0.3)
        except vc4rt.DeadlineError:
            print("timed-out", flush=True)
        spare.release()
        call = {
            "write": lambda: queue.write(other, np.zeros(1024, np.int32)),
            "read": lambda: queue.read(other),
            "launch": lambda: queue.run(spin, (other,), 1),
            "create_buffer": lambda: ctx.create_buffer(64 << 20),
            "build": lambda: ctx.build(OTHER),
        }.get(name)
        try:
            while call:  # a driver may well serve it, until the device is given up for lost
                with trio.move_on_after(0.05):
                    await call()
                await trio.sleep(0.05)
        except vc4rt.DeviceLostError:
            assert ctx.statistics().device_lost
            print("lost", flush=True)
        while name == "statistics":
            await trio.sleep(0.05)
            if ctx.statistics().device_lost:
                print("lost", flush=True)
                break
    print("closed")


device._GRACE_SECONDS = float(sys.argv[2])
trio.run(main, sys.argv[1])
