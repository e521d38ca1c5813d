"""Finds a race that ordinary runs hide. Run it with `python` for the report, or with `pytest`."""

import numpy as np
import pytest

from vc4rt.testing import Failure, explore

SOURCE = """
__kernel void twice(__global const float *in, __global float *out) {
    out[get_global_id(0)] = 2 * in[get_global_id(0)];
}
"""


async def pipeline(ctx, wait_for_upload):
    twice = (await ctx.build(SOURCE)).kernel("twice")
    transfers, compute = ctx.create_queue(), ctx.create_queue()
    frame = np.arange(64, dtype=np.float32)
    source = await ctx.create_buffer(np.zeros_like(frame))
    result = await ctx.create_buffer(np.zeros_like(frame))

    uploaded = transfers.enqueue_write(source, frame)
    needs = [uploaded] if wait_for_upload else []
    compute.enqueue_kernel(twice, (source, result), frame.shape, wait_for=needs)
    assert (await compute.read(result) == 2 * frame).all()


async def racy_pipeline(ctx):
    await pipeline(ctx, wait_for_upload=False)


def test_the_explorer_finds_the_race():
    with pytest.raises(Failure, match=r"twice .* is missing wait_for=\[uploaded\]"):
        explore(racy_pipeline)


@pytest.mark.vc4rt_explore(runs=100)
async def test_the_mended_pipeline(vc4rt_context):
    await pipeline(vc4rt_context, wait_for_upload=True)


if __name__ == "__main__":
    try:
        explore(racy_pipeline)
    except Failure as failure:
        print(failure)
