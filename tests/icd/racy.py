"""Uploads on one queue and computes on another. The argument names the bug, if there is one."""

import sys

import numpy as np
import pyopencl as cl

SOURCE = "kernel void twice(global int *a) { a[get_global_id(0)] *= 2; }"

bug = sys.argv[1:]
context = cl.create_some_context(interactive=False)
transfers, compute = cl.CommandQueue(context), cl.CommandQueue(context)
twice = cl.Program(context, SOURCE).build().twice
data, result = np.arange(16, dtype=np.int32), np.empty(16, np.int32)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, data.nbytes)
uploaded = cl.enqueue_copy(transfers, buffer, data, is_blocking=False)
size = 17 if bug == ["overrun"] else 16
event = twice(compute, (size,), None, buffer, wait_for=[] if bug == ["race"] else [uploaded])
try:
    event.wait()
except cl.Error:
    sys.exit(f"the launch ended with status {event.command_execution_status}")
cl.enqueue_copy(compute, result, buffer)
assert (result == 2 * data).all()
