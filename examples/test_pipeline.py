"""Tests pipeline.py under the explorer, which tries other orders and cancels requests at any step.

pip install fastapi httpx pytest
python -m pytest examples/test_pipeline.py
"""

import asyncio
from contextlib import asynccontextmanager
from functools import partial
from itertools import cycle

import httpx
import numpy as np
import pytest

from examples.pipeline import SLOTS, Pipeline, make_app
from vc4rt.testing import Failure, explore, no_leaks

SHAPE = (4, 16)


@asynccontextmanager
async def serving(pipeline_class=Pipeline, shape=SHAPE):
    app = make_app(shape, pipeline_class)
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test")
    async with app.router.lifespan_context(app), client:
        yield client, app.state.pipeline


async def check_one_frame(client, seed, shape=SHAPE):
    frame = np.random.default_rng(seed).integers(0, 256, shape, np.uint8)
    response = await client.post("/edges", content=frame.tobytes())
    assert response.status_code == 200, response.text
    padded = np.pad(frame.astype(int), (0, 1), "edge")
    edges = abs(padded[:-1, 1:] - frame) + abs(padded[1:, :-1] - frame)
    assert response.content == edges.clip(0, 255).astype(np.uint8).tobytes()


async def crowd(pipeline_class, _ctx):
    """More requests than slots. Each one that is not cancelled must get its own right answer."""
    async with serving(pipeline_class) as (client, pipeline):
        async with no_leaks(pipeline.ctx), asyncio.TaskGroup() as requests:
            for seed in range(SLOTS + 1):
                requests.create_task(check_one_frame(client, seed))
        assert pipeline.frames.available == pipeline.results.available == SLOTS


def explore_crowd(pipeline_class, runs, seed=0):
    scenario = partial(crowd, pipeline_class)
    return explore(scenario, api="aio", faults=["cancel_task"], runs=runs, seed=seed)


def test_the_service():
    assert explore_crowd(Pipeline, runs=50).runs == 50


class MissingWaitFor(Pipeline):
    async def process(self, frame):
        async with self.ctx.open_scope():
            with await self.frames.acquire() as source, await self.results.acquire() as target:
                self.uploads.enqueue_write(source, frame)
                computed = self.kernels.enqueue_kernel(self.kernel, (source, target), SHAPE[::-1])
                read = self.downloads.enqueue_read(target, wait_for=[computed])
        return read.array


class ReusedSlot(Pipeline):
    """Takes two buffers in turn, and trusts that the request before last is done with its own."""

    @classmethod
    async def open(cls, ctx, shape):
        pipeline = await super().open(ctx, shape)
        pipeline.slots = cycle([await ctx.create_buffer(shape) for _ in range(SLOTS)])
        return pipeline

    async def process(self, frame):
        async with self.ctx.open_scope():
            source = next(self.slots)
            uploaded = self.uploads.enqueue_write(source, frame)
            with await self.results.acquire() as target:
                computed = self.kernels.enqueue_kernel(
                    self.kernel, (source, target), SHAPE[::-1], wait_for=[uploaded]
                )
                read = self.downloads.enqueue_read(target, wait_for=[computed])
        return read.array


class LeakOnCancellation(Pipeline):
    """Keeps a table of the frames in flight, and has no ``finally`` to take one out."""

    def __init__(self, *args):
        super().__init__(*args)
        self.inflight = {}

    async def process(self, frame):
        key = object()
        async with self.ctx.open_scope():
            source = self.inflight[key] = await self.ctx.create_buffer(frame)
            with await self.results.acquire() as target:
                computed = self.kernels.enqueue_kernel(self.kernel, (source, target), SHAPE[::-1])
                read = self.downloads.enqueue_read(target, wait_for=[computed])
        del self.inflight[key]
        return read.array


BUGS = {MissingWaitFor: "race", ReusedSlot: "race", LeakOnCancellation: "leak"}


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_found(bug):
    with pytest.raises(Failure) as caught:
        explore_crowd(bug, runs=200)
    print(caught.value)  # pytest -s shows the report
    assert caught.value.kind == BUGS[bug]
