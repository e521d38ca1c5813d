"""The example service, started as its docstring says and reached over loopback."""

import io
import re
import signal
import struct
import zlib

import numpy as np
import pytest
import trio
from PIL import Image

from benchmarks.service_load import PATIENCE, crowd, is_right, start_service, to_png
from examples.service import MAX_REQUESTS, MAX_UPLOAD_BYTES

PIXELS = np.random.default_rng(0).integers(0, 256, (21, 35, 3), np.uint8)


@pytest.fixture(scope="module", params=["trio", "asyncio"])
def service(request):
    with start_service(request.param) as service:
        yield service
        service.process.send_signal(signal.SIGTERM if request.param == "trio" else signal.SIGINT)
        assert service.process.wait(PATIENCE) == 0
        service.log.seek(0)
        for entry in re.split(r"^(?=\[\d)", service.log.read().decode(), flags=re.MULTILINE):
            # Hypercorn's trio worker logs the second when a client leaves in mid-answer.
            assert re.fullmatch(r"|.*Running on.*\n", entry) or "BusyResourceError" in entry, entry


async def post(service, content, name="blur"):
    async with service.client() as client:
        return await client.post(f"/filters/{name}", content=content)


async def until(service, condition):
    while not condition(metrics := await service.metrics()):
        await trio.sleep(0.002)
    return metrics


def png_that_claims(width, height):
    png = to_png(PIXELS)
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


async def test_a_crowd_gets_right_answers_and_leaves_nothing_behind(service):
    load = await crowd(service, clients=64, requests_each=2, side=64)
    assert load.requests == {"right": 115, "hung up": 13}
    assert (load.bytes_left, load.objects_left) == (0, 0)
    assert (await service.metrics())["filter_responses_total 200"] >= 115


async def test_a_photo_is_turned_upright_first(service):
    exif, jpeg = Image.Exif(), io.BytesIO()
    exif[274] = 6  # orientation: a quarter turn
    Image.fromarray(PIXELS).save(jpeg, "JPEG", exif=exif)
    response = await post(service, jpeg.getvalue(), "sharpen")
    assert is_right(response, "sharpen", np.rot90(np.asarray(Image.open(jpeg)), -1))


async def test_bad_requests_are_refused_with_the_cause(service):
    for content, name, status, cause in [
        (to_png(PIXELS), "sepia", 404, "blur, edges, sharpen"),
        (b"", "blur", 415, "PNG or JPEG"),
        (to_png(PIXELS)[:200], "blur", 415, "no whole"),
        (to_png(np.zeros((2, 2), np.uint16)), "blur", 415, "8 bits"),
        (png_that_claims(5000, 5000), "blur", 413, "pixels"),
        (png_that_claims(10_000, 10_000), "blur", 413, "pixels"),
        (png_that_claims(10**6, 10**6), "blur", 413, "pixels"),
    ]:
        response = await post(service, content, name)
        assert response.status_code == status and cause in response.text
    assert is_right(await post(service, to_png(PIXELS)), "blur", PIXELS)


async def test_a_large_upload_is_refused_before_it_is_sent(service):
    async with await service.begin_upload("blur", bytes(MAX_UPLOAD_BYTES + 1), 0) as stream:
        assert (await stream.receive_some()).startswith(b"HTTP/1.1 413")


async def test_requests_beyond_the_limit_are_refused_until_others_leave(service):
    png = to_png(PIXELS)
    stalled = [await service.begin_upload("blur", png, 1) for _ in range(MAX_REQUESTS)]
    with trio.fail_after(PATIENCE):
        while (await post(service, png)).status_code != 503:
            stalled.append(await service.begin_upload("blur", png, 1))
        for stream in stalled:
            await stream.aclose()
        while (response := await post(service, png)).status_code == 503:
            pass
    assert is_right(response, "blur", PIXELS)


async def test_hanging_up_cancels_the_kernel(service):
    png = io.BytesIO()
    Image.new("RGB", (4000, 2000)).save(png, "PNG", compress_level=1)
    done, failed = "vc4rt_commands_completed_total", "vc4rt_commands_failed_total"
    before = now = await service.metrics()
    with trio.fail_after(PATIENCE):
        while now[failed] == before[failed]:  # try again if the kernel ended first
            before = now
            async with await service.begin_upload("blur", png.getvalue(), png.tell()):
                await until(
                    service, lambda m, b=before: m["vc4rt_commands_pending"] or m[done] > b[done]
                )
            now = await until(service, lambda m: m["vc4rt_memory_used_bytes"] == 0)
