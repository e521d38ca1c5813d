"""The FastAPI example: its own tests under the explorer, and crowds on a real loop."""

import asyncio
import random
import time
from contextlib import suppress

import pytest

from examples import test_pipeline as example
from examples.pipeline import SLOTS, Pipeline, make_app
from examples.test_pipeline import check_one_frame, explore_crowd, serving
from tests.bridge.test_aio import under_asyncio, until
from vc4rt.testing import Failure

test_the_service = example.test_the_service
test_a_planted_bug_is_found = example.test_a_planted_bug_is_found


@pytest.mark.long
def test_the_service_passes_a_thousand_runs():
    assert explore_crowd(Pipeline, runs=1000).runs == 1000


@pytest.mark.long
@pytest.mark.parametrize("seed", range(1, 11))
@pytest.mark.parametrize("bug", example.BUGS)
def test_a_planted_bug_is_found_from_any_seed(bug, seed):
    with pytest.raises(Failure, match=f"^{example.BUGS[bug]}"):
        explore_crowd(bug, runs=200, seed=seed)


@under_asyncio
async def test_with_half_of_400_requests_cancelled_no_other_fails():
    shape, choose, latency, answered = (48, 64), random.Random(0), 0.01, set()
    doomed, waiting = set(choose.sample(range(400), 200)), list(range(400))

    async def visit_often():
        nonlocal latency
        while waiting:
            number, start = waiting.pop(), time.perf_counter()
            with suppress(TimeoutError):
                async with asyncio.timeout(choose.random() * latency if number in doomed else None):
                    await check_one_frame(client, number, shape)
                answered.add(number)
                latency = time.perf_counter() - start

    async with serving(shape=shape) as (client, pipeline):
        await check_one_frame(client, 0, shape)
        await asyncio.gather(*[visit_often() for _ in range(6)])
        assert answered >= {*range(400)} - doomed and len(answered) < 350
        assert pipeline.frames.available == pipeline.results.available == SLOTS


@under_asyncio
async def test_a_frame_of_the_wrong_size_is_refused():
    async with serving() as (client, _):
        for size, status in [(0, 422), (63, 422), (65, 413)]:
            response = await client.post("/edges", content=bytes(size))
            assert response.status_code == status and "64 bytes" in response.text


@under_asyncio
async def test_hanging_up_cancels_the_commands():
    app, messages = make_app(example.SHAPE), asyncio.Queue()
    request = {"type": "http", "method": "POST", "path": "/edges"}
    messages.put_nowait({"type": "http.request", "body": bytes(64)})
    async with app.router.lifespan_context(app):
        pipeline = app.state.pipeline
        gate = pipeline.ctx.create_user_event()
        pipeline.kernels.enqueue_barrier([gate])
        request |= {"headers": [], "query_string": b""}
        handler = asyncio.create_task(app(request, messages.get, asyncio.Queue().put))
        await until(lambda: pipeline.downloads.pending)
        messages.put_nowait({"type": "http.disconnect"})
        await asyncio.wait_for(handler, 5)
        assert pipeline.downloads.pending == 0 and pipeline.results.available == SLOTS
        gate.complete()
