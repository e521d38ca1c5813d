"""A FastAPI service that finds the edges in video frames, through a double-buffered pipeline.

pip install fastapi uvicorn
uvicorn examples.pipeline:app --limit-concurrency 128
head -c 76800 /dev/urandom | curl --data-binary @- -o edges.raw localhost:8000/edges

A frame is 240 rows of 320 gray bytes, and so is the answer. All requests share three queues, and
take turns with two buffers for frames and two for results. test_pipeline.py tests it.
"""

import asyncio
from contextlib import asynccontextmanager

import numpy as np
from fastapi import FastAPI, HTTPException, Request, Response
from starlette.requests import ClientDisconnect

import vc4rt

SLOTS = 2  # so that one frame can be on its way while another is computed
TIMEOUT_SECONDS = 10  # from the first byte to the answer

SOURCE = """
// How much each pixel differs from its neighbours to the right and below.
kernel void edges(global const uchar *restrict frame, global uchar *restrict result)
{
    uint x = get_global_id(0), width = get_global_size(0);
    uint y = get_global_id(1), height = get_global_size(1);
    uchar here = frame[y * width + x];
    uchar right = frame[y * width + min(x + 1, width - 1)];
    uchar below = frame[min(y + 1, height - 1) * width + x];
    result[y * width + x] = add_sat(abs_diff(here, right), abs_diff(here, below));
}
"""


class Pipeline:
    """What all requests share."""

    def __init__(self, ctx, kernel, frames, results):
        self.ctx, self.kernel, self.frames, self.results = ctx, kernel, frames, results
        self.uploads = ctx.create_queue()
        self.kernels = ctx.create_queue()
        self.downloads = ctx.create_queue()

    @classmethod
    async def open(cls, ctx, shape):
        kernel = (await ctx.build(SOURCE)).kernel("edges")
        frames = await ctx.create_pool(shape, dtype=np.uint8, count=SLOTS)
        results = await ctx.create_pool(shape, dtype=np.uint8, count=SLOTS)
        return cls(ctx, kernel, frames, results)

    async def process(self, frame):
        # If this request is cancelled or fails, its commands end and no other request notices.
        async with self.ctx.open_scope():
            # A buffer goes back to its pool only when its last command has ended.
            with await self.frames.acquire() as source:
                uploaded = self.uploads.enqueue_write(source, frame)
                with await self.results.acquire() as target:
                    computed = self.kernels.enqueue_kernel(
                        self.kernel, (source, target), frame.shape[::-1], wait_for=[uploaded]
                    )
                    read = self.downloads.enqueue_read(target, wait_for=[computed])
        return read.array


async def read_frame(request, shape):
    size, body = shape[0] * shape[1], bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > size:
            raise HTTPException(413, f"a frame has only {size} bytes")
    if len(body) < size:
        raise HTTPException(422, f"a frame has {size} bytes, not {len(body)}")
    return np.frombuffer(body, np.uint8).reshape(shape)


@asynccontextmanager
async def ending_on_hang_up(request, deadline):
    """FastAPI lets a handler run on when its client has gone, so bring its deadline forward."""

    async def watch():
        await request.receive()  # after the body, only the hang-up can come
        if not deadline.expired():
            deadline.reschedule(0)

    watcher = asyncio.create_task(watch())
    try:
        yield
    finally:
        watcher.cancel()


def make_app(shape=(240, 320), pipeline_class=Pipeline):
    @asynccontextmanager
    async def lifespan(app):
        async with vc4rt.aio.open_context() as ctx:
            app.state.pipeline = await pipeline_class.open(ctx, shape)
            yield
            del app.state.pipeline

    app = FastAPI(lifespan=lifespan)

    @app.post("/edges")
    async def edges(request: Request) -> Response:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS) as deadline:
                frame = await read_frame(request, shape)
                async with ending_on_hang_up(request, deadline):
                    result = await app.state.pipeline.process(frame)
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(503, f"no answer within {TIMEOUT_SECONDS} s") from None
        except vc4rt.Error as error:
            raise HTTPException(503, str(error)) from None
        return Response(result.tobytes(), media_type="application/octet-stream")

    return app


app = make_app()
