"""A race-free kernel gives the same bits and counts on any number of threads."""

import numpy as np
import pytest
from vc4rt_qpu_sim import QpuSimulator

import vc4rt

ITEMS = 1 << 14
SOURCE = """
kernel void mixed(global float *sums, global uchar *bytes, global uint *bins) {
    local float shared[32];
    uint i = get_global_id(0), l = get_local_id(0), h = i;
    float x = 0;
    for (int n = 0; n < 200 + i % 61; n++) {
        h = h * 1664525 + 1013904223;
        x += rsqrt(1.0f + (h >> 8));
    }
    shared[l] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
    sums[i] = x - shared[31 - l];
    bytes[i] = h >> 24;
    if (l == 0)
        atomic_add(&bins[h >> 30], h);
}
"""


async def outcome(threads):
    async with vc4rt.open_context(QpuSimulator("fast", threads=threads)) as ctx:
        program, queue = await ctx.build(SOURCE), ctx.create_queue()
        arrays = np.zeros(ITEMS, "f4"), np.zeros(ITEMS, "u1"), np.zeros(4, "u4")
        buffers = [await ctx.create_buffer(array) for array in arrays]
        counters = (await queue.run(program.kernel("mixed"), buffers, (ITEMS,), (32,))).counters
        results = [await queue.read(buffer) for buffer in buffers]
    assert all(result.any() for result in results)
    return (
        [result.tobytes() for result in results],
        counters.instructions,
        counters.estimated_seconds,
    )


@pytest.mark.parametrize("threads", [2, 5, 12])
async def test_results_do_not_depend_on_the_thread_count(threads):
    assert await outcome(threads) == await outcome(1)
