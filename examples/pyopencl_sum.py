"""Sum an array with PyOpenCL, which reaches vc4rt through the driver.

vc4rt icd install --dir vendors
OCL_ICD_VENDORS=$PWD/vendors python examples/pyopencl_sum.py

pyopencl_sum_ported.py is the same program on vc4rt.sync.
"""

from pathlib import Path

import numpy as np
import pyopencl as cl

ITEMS, GROUP = 4096, 8
source = Path(__file__).with_suffix(".cl").read_text(encoding="utf-8")
values = np.arange(ITEMS, dtype=np.int32)

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
kernel = cl.Program(context, source).build().sum
data = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
total = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.zeros(1, np.int32))
kernel(queue, (ITEMS,), (GROUP,), data, cl.LocalMemory(4 * GROUP), total)
result = np.empty(1, np.int32)
cl.enqueue_copy(queue, result, total)
print(f"the sum is {result[0]} on {queue.device.name}")
