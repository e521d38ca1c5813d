"""Runs small programs whose kernel ``k`` takes one buffer of ints."""

import numpy as np
from vc4rt_qpu_sim import QpuSimulator

import vc4rt.sync


def kernel(body, before=""):
    return f"{before}\nkernel void k(global int *x) {{ int id = get_global_id(0); {body} }}"


def run(program, start, options="", items=1, group=None, engine="fast", **build):
    with vc4rt.sync.open_context(QpuSimulator(engine, memory=4 << 20)) as ctx:
        x, queue = ctx.create_buffer(np.int32(start)), ctx.create_queue()
        built = ctx.build(program, options, **build)
        queue.run(built.kernel("k"), (x,), items, group, timeout=20)
        return queue.read(x).tolist()
