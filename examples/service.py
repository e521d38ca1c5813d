"""An HTTP service that filters images on one shared GPU, under trio or under asyncio.

pip install 'starlette>=1.11' hypercorn prometheus-client pillow
hypercorn examples/service:app --worker-class trio      # or asyncio
curl --data-binary @photo.jpg -o edges.png localhost:8000/filters/edges
curl localhost:8000/metrics
"""

import io
import warnings
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import anyio
import numpy as np
import prometheus_client
import sniffio
from PIL import Image, ImageOps
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

import vc4rt
import vc4rt.aio

MAX_UPLOAD_BYTES = 32 << 20
MAX_PIXELS = 16 << 20  # a small file can unpack to gigabytes
MAX_REQUESTS = 128  # being uploaded, waiting or at work
MAX_AT_WORK = 4  # each has its image unpacked in host memory
TIMEOUT_SECONDS = 60  # from the first byte to the answer
HUNG_UP = 499  # nginx's status for it, which only the metrics see

Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.simplefilter("error", Image.DecompressionBombWarning)

# The weights, and the power of two that divides their sum.
FILTERS = {
    "blur": ((1, 2, 1, 2, 4, 2, 1, 2, 1), 4),
    "edges": ((-1, -1, -1, -1, 8, -1, -1, -1, -1), 0),
    "sharpen": ((0, -1, 0, -1, 5, -1, 0, -1, 0), 0),
}


class Gpu:
    """What all requests share. The same code serves both loops."""

    def __init__(self, ctx, program):
        self.ctx = ctx
        self.kernel = program.kernel("convolve")
        self.allocating = anyio.Lock()

    async def convolve(self, pixels, weights, shift):
        height, width, channels = np.atleast_3d(pixels).shape
        row = width * channels
        with ExitStack() as owned:
            # One at a time, or requests that each hold one buffer could starve one another.
            async with self.allocating:
                source = owned.enter_context(await self.ctx.create_buffer(pixels, timeout=10))
                target = owned.enter_context(await self.ctx.create_buffer(source.size, timeout=10))
            # With a queue of its own, a request takes turns with the others and fails alone.
            queue = owned.enter_context(self.ctx.create_queue())
            args = (source, target, row, height, channels, (*weights, *[0] * 7), shift)
            await queue.run(self.kernel, args, (row + -row % 16, height), (16, 1))
            return (await queue.read(target)).reshape(pixels.shape)

    def collect(self):
        """Report to Prometheus."""
        now = self.ctx.statistics()
        counter, gauge = CounterMetricFamily, GaugeMetricFamily
        for family, name, meaning, value in (
            (counter, "commands_completed", "Commands that ended well", now.commands_completed),
            (
                counter,
                "commands_failed",
                "Commands that failed or were cancelled",
                now.commands_failed,
            ),
            (counter, "busy_seconds", "Time that the device has worked", now.busy_seconds),
            (gauge, "commands_pending", "Commands in all queues", sum(now.queue_depths.values())),
            (gauge, "memory_used_bytes", "Device memory in buffers", now.memory_used),
            (gauge, "memory_total_bytes", "Device memory", now.memory_total),
            (gauge, "live_objects", "Objects of all kinds", sum(now.live_objects.values())),
            (gauge, "temperature_celsius", "Temperature of the chip", now.temperature),
            (gauge, "device_lost", "1 if the service needs a restart", now.device_lost),
        ):
            if value is not None:
                yield family(f"vc4rt_{name}", meaning, value=value)


def decode(upload):
    try:
        image = Image.open(io.BytesIO(upload), formats=("PNG", "JPEG"))
        if image.mode.startswith("I"):
            raise HTTPException(415, "the image must have 8 bits to a sample")
        mode = "RGBA" if image.has_transparency_data else "L" if image.mode == "L" else "RGB"
        return np.asarray(ImageOps.exif_transpose(image).convert(mode))
    except (Image.DecompressionBombWarning, Image.DecompressionBombError):
        raise HTTPException(413, f"the image has over {MAX_PIXELS} pixels") from None
    except (OSError, SyntaxError, ValueError):
        raise HTTPException(415, "the upload is no whole PNG or JPEG image") from None


def encode(pixels):
    png = io.BytesIO()
    Image.fromarray(pixels).save(png, "PNG", compress_level=1)
    return png.getvalue()


async def filtered(state, upload, name):
    """Return the response, be it an image or a refusal."""
    try:
        async with state.at_work:
            pixels = await anyio.to_thread.run_sync(decode, upload)
            pixels = await state.gpu.convolve(pixels, *FILTERS[name])
            return Response(await anyio.to_thread.run_sync(encode, pixels), media_type="image/png")
    except HTTPException as refusal:
        return PlainTextResponse(refusal.detail, refusal.status_code)
    except vc4rt.Error as error:
        too_large = error.code == vc4rt.ErrorCode.INVALID_BUFFER_SIZE
        return PlainTextResponse(str(error), 413 if too_large else 503)


async def answer(request):
    if (name := request.path_params["name"]) not in FILTERS:
        return PlainTextResponse(f"the filters are {', '.join(FILTERS)}", 404)
    upload = await request.body()
    response = Response(status_code=HUNG_UP)
    async with anyio.create_task_group() as tasks:

        async def cancel_on_hang_up():
            await request.receive()  # after the body, nothing else can come
            tasks.cancel_scope.cancel()

        tasks.start_soon(cancel_on_hang_up)
        response = await filtered(request.state, upload, name)
        tasks.cancel_scope.cancel()
    return response


async def filter_image(request):
    state = request.state
    try:
        state.admitted.acquire_nowait()
    except anyio.WouldBlock:
        response = PlainTextResponse("too many requests", 503, {"Retry-After": "1"})
    else:
        try:
            with anyio.fail_after(TIMEOUT_SECONDS):
                response = await answer(request)
        except TimeoutError:
            response = PlainTextResponse(f"no answer within {TIMEOUT_SECONDS} s", 503)
        except ClientDisconnect:
            response = Response(status_code=HUNG_UP)
        finally:
            state.admitted.release()
    state.responses.labels(response.status_code).inc()
    return response


async def metrics(request):
    text = prometheus_client.generate_latest(request.state.registry)
    return Response(text, media_type=prometheus_client.CONTENT_TYPE_LATEST)


@asynccontextmanager
async def lifespan(app):
    api = vc4rt.aio if sniffio.current_async_library() == "asyncio" else vc4rt
    source = Path(__file__).with_suffix(".cl")
    async with api.open_context() as ctx:
        gpu = Gpu(ctx, await ctx.build(source.read_bytes(), name=source.name))
        registry = prometheus_client.CollectorRegistry()
        registry.register(gpu)
        yield {
            "gpu": gpu,
            "admitted": anyio.Semaphore(MAX_REQUESTS),
            "at_work": anyio.Semaphore(MAX_AT_WORK),
            "registry": registry,
            "responses": prometheus_client.Counter(
                "filter_responses", "Answers by HTTP status", ["status"], registry=registry
            ),
        }


app = Starlette(
    routes=[Route("/filters/{name}", filter_image, methods=["POST"]), Route("/metrics", metrics)],
    lifespan=lifespan,
    max_body_size=MAX_UPLOAD_BYTES,
)
