"""Starts the example service on loopback, and plays a crowd of clients against it."""

from __future__ import annotations

import io
import random
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import httpx
import numpy as np
import psutil
import trio
from numpy.typing import NDArray
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from examples.service import FILTERS

HOST = "127.0.0.1"
PATIENCE = 120  # seconds

Pixels = NDArray[np.uint8]


@dataclass(frozen=True)
class Service:
    process: subprocess.Popen[bytes]
    port: int
    log: IO[bytes]

    def client(self) -> httpx.AsyncClient:
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        url = f"http://{HOST}:{self.port}"
        return httpx.AsyncClient(base_url=url, timeout=PATIENCE, limits=limits, trust_env=False)

    async def metrics(self) -> dict[str, float]:
        """A sample's labels follow its name, as in ``filter_responses_total 200``."""
        async with self.client() as client:
            text = (await client.get("/metrics")).raise_for_status().text
        return {
            " ".join([sample.name, *sample.labels.values()]): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        }

    async def begin_upload(self, name: str, png: bytes, sent: int) -> trio.SocketStream:
        stream = await trio.open_tcp_stream(HOST, self.port)
        head = (
            f"POST /filters/{name} HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {len(png)}\r\n\r\n"
        )
        await stream.send_all(head.encode() + png[:sent])
        return stream


@contextmanager
def start_service(loop: str) -> Iterator[Service]:
    """The socket listens from the start, so a first request waits until the service is up."""
    with socket.create_server((HOST, 0), backlog=256) as listener, tempfile.TemporaryFile() as log:
        options = [f"--worker-class={loop}", f"--bind=fd://{listener.fileno()}", "--backlog=256"]
        process = subprocess.Popen(
            [sys.executable, "-m", "hypercorn", "examples/service:app", *options],
            cwd=Path(__file__).parents[1],
            pass_fds=[listener.fileno()],
            stdout=log,
            stderr=log,
        )
        try:
            yield Service(process, listener.getsockname()[1], log)
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE)
            except subprocess.TimeoutExpired:
                for stuck in (*psutil.Process(process.pid).children(recursive=True), process):
                    stuck.kill()
                raise


def to_png(pixels: NDArray[Any]) -> bytes:
    png = io.BytesIO()
    Image.fromarray(pixels).save(png, "PNG", compress_level=0)
    return png.getvalue()


def is_right(response: httpx.Response, name: str, pixels: Pixels) -> bool:
    """Compare with numpy's convolution, bit for bit."""
    if response.status_code != 200:
        return False
    weights, shift = FILTERS[name]
    padded = np.pad(np.atleast_3d(pixels).astype(int), ((1, 1), (1, 1), (0, 0)), "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (0, 1))
    sums = np.tensordot(windows, np.reshape(weights, (3, 3)))
    expected = np.clip(sums >> shift, 0, 255).reshape(pixels.shape)
    return np.array_equal(np.asarray(Image.open(io.BytesIO(response.content))), expected)


@dataclass(frozen=True)
class Load:
    requests: Counter[str]  # "right", "wrong" and "hung up"
    bytes_left: float  # of device memory, over the idle level
    objects_left: float


async def crowd(service: Service, clients: int, requests_each: int, side: int) -> Load:
    """Every tenth request hangs up: in the middle of its upload, or soon after it."""
    requests: Counter[str] = Counter()

    async def visit(client: httpx.AsyncClient, number: int) -> None:
        chance = random.Random(number)
        shape = chance.randint(1, side), chance.randint(1, side), *chance.choice([(), (3,), (4,)])
        pixels = np.random.default_rng(number).integers(0, 256, shape, np.uint8)
        name, png = chance.choice(list(FILTERS)), to_png(pixels)
        if number % 10:
            response = await client.post(f"/filters/{name}", content=png)
            requests["right" if is_right(response, name, pixels) else "wrong"] += 1
        else:
            sent = len(png) // 2 if number % 30 == 0 else len(png)
            async with await service.begin_upload(name, png, sent):
                await trio.sleep(chance.random() ** 2 / 4)
            requests["hung up"] += 1

    async def visit_often(client: httpx.AsyncClient, first: int) -> None:
        for number in range(first, clients * requests_each, clients):
            await visit(client, number)

    def over_idle(now: dict[str, float]) -> list[float]:
        return [now[n] - idle[n] for n in ("vc4rt_memory_used_bytes", "vc4rt_live_objects")]

    idle = await service.metrics()
    async with service.client() as client, trio.open_nursery() as nursery:
        for first in range(clients):
            nursery.start_soon(visit_often, client, first)
    with trio.move_on_after(10):  # the service may not have heard of the last hang-up yet
        while any(over_idle(await service.metrics())):
            await trio.sleep(0.05)
    return Load(requests, *over_idle(await service.metrics()))
