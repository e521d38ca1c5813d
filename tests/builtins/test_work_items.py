"""The work-item functions, in every dimension and one beyond."""

import numpy as np
import pytest

import vc4rt

SOURCE = """kernel void test(global uint8 *out, uint d) {
    size_t item = 0;
    for (int axis = 2; axis >= 0; axis--)
        item = item * get_global_size(axis) + get_global_id(axis) - get_global_offset(axis);
    BARRIER
    out[item] = (uint8)(get_work_dim(), get_global_size(d), get_local_size(d), get_num_groups(d),
        get_global_offset(d), get_global_id(d), get_group_id(d), get_local_id(d));
}"""


@pytest.mark.parametrize("barrier", ["", "barrier(CLK_LOCAL_MEM_FENCE);"])
async def test_each_work_item_learns_its_place(barrier):
    async with vc4rt.open_context("qpu_sim") as ctx:
        kernel = (await ctx.build(SOURCE.replace("BARRIER", barrier))).kernel("test")
        queue = ctx.create_queue()
        for dimensions in (1, 2, 3):
            sizes = [row[:dimensions] for row in ((35, 6, 4), (7, 3, 2), (1000, 0, 5))]
            indices = np.indices(sizes[0][::-1])[::-1].reshape(dimensions, -1)
            out = await ctx.create_buffer(np.zeros((indices.shape[1], 8), np.uint32))
            for d in range(4):
                await queue.run(kernel, (out, d), *sizes[:2], global_offset=sizes[2])
                whole, local, offset = [row[d] for row in sizes] if d < dimensions else (1, 1, 0)
                index = indices[d] if d < dimensions else 0 * indices[0]
                fixed = (dimensions, whole, local, whole // local, offset)
                expected = np.broadcast_arrays(*fixed, index + offset, *divmod(index, local))
                np.testing.assert_array_equal((await queue.read(out)).T, expected)
