"""pyopencl_sum.py, ported to vc4rt.sync. It needs no driver and no loader.

python examples/pyopencl_sum_ported.py
"""

from pathlib import Path

import numpy as np

import vc4rt.sync

ITEMS, GROUP = 4096, 8
source = Path(__file__).with_name("pyopencl_sum.cl").read_text(encoding="utf-8")
values = np.arange(ITEMS, dtype=np.int32)

with vc4rt.sync.open_context() as context:
    queue = context.create_queue()
    kernel = context.build(source).kernel("sum")
    data = context.create_buffer(values)
    total = context.create_buffer(np.zeros(1, np.int32))
    queue.enqueue_kernel(kernel, (data, vc4rt.Local(4 * GROUP), total), (ITEMS,), (GROUP,))
    result = queue.read(total)
    print(f"the sum is {result[0]} on {context.device.name}")
