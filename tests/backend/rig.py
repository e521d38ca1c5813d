"""Runs kernels through the public API, with numpy arrays in place of buffers."""

import numpy as np
import trio
from vc4rt_qpu_sim import QpuSimulator

import vc4rt


async def launch(ctx, kernel, args, global_size, local_size=None, **options):
    """Return the event, and the arguments as the kernel left them. One array is one buffer."""
    arrays = {id(arg): arg for arg in args if isinstance(arg, np.ndarray) and arg.ndim}
    buffers = {key: await ctx.create_buffer(array) for key, array in arrays.items()}
    queue = ctx.create_queue()
    passed = [buffers.get(id(arg), arg) for arg in args]
    event = await queue.run(kernel, passed, global_size, local_size, **options)
    return event, [
        await queue.read(buffers[id(arg)]) if id(arg) in buffers else arg for arg in args
    ]


def run(source, args, global_size, local_size=None, engine="checked", **options):
    """Run the kernel ``k``. The checked engine fails it for any hazard or stale read."""

    async def main():
        async with vc4rt.open_context(QpuSimulator(engine, memory=16 << 20)) as ctx:
            kernel = (await ctx.build(source)).kernel("k")
            return (await launch(ctx, kernel, args, global_size, local_size, **options))[1]

    return trio.run(main)


def build(source, options=""):
    async def main():
        async with vc4rt.open_context(QpuSimulator("checked", memory=1 << 20)) as ctx:
            return (await ctx.build(source, options)).binary

    return trio.run(main)
