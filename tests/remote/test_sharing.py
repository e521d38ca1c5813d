"""Several clients on one server: none can harm another."""

import os
import random
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import trio
from vc4rt_remote import Remote, address
from vc4rt_remote.link import Link

import vc4rt
from tests.remote.rig import COUNT, SPIN, until
from vc4rt import compiler, profiles
from vc4rt.plugins.contracts import BuildRequest, CodeLaunch, ProgramInput
from vc4rt.qpu.assembler import assemble
from vc4rt.remote import frames, sockets, values
from vc4rt.testing.contract_rig import finish, open_rig

MOST = 20 << 20  # of the server's 32 MiB
HOG = f"""
import sys, vc4rt.sync, vc4rt_remote
with vc4rt.sync.open_context(vc4rt_remote.Remote(sys.argv[1]), kernel_timeout=None) as ctx:
    x = ctx.create_buffer({MOST}, dtype="i4")
    event = ctx.create_queue().enqueue_kernel(ctx.build({SPIN!r}).kernel("spin"), (x,), 1)
    while not ctx.create_queue().read(x)[1]:
        pass
    print("spinning", flush=True)
    event.wait()
"""


async def test_a_client_that_is_killed_mid_launch_frees_its_memory_and_disturbs_no_other(simulator):
    async with vc4rt.open_context(Remote(simulator.url)) as ctx:
        count, queue = (await ctx.build(COUNT)).kernel("count"), ctx.create_queue()
        x = await ctx.create_buffer(np.zeros(16, np.int32))
        command = [sys.executable, "-c", HOG, simulator.url]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as hog:
            try:
                assert hog.stdout.readline() == b"spinning\n"
                for _ in range(5):  # between the slices of a kernel that never ends
                    await queue.run(count, (x,), 16)
                with pytest.raises(vc4rt.Error, match="the server's clients have left"):
                    await ctx.create_buffer(MOST, timeout=0)
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(lambda: ctx.create_buffer(MOST, timeout=60))
                    await trio.sleep(0.1)
                    events = [queue.enqueue_kernel(count, (x,), 16) for _ in range(20)]
                    hog.kill()
            finally:
                hog.kill()
        await vc4rt.wait_for_events(events)
        assert (await queue.read(x) == 25).all()


class RawClient:
    """It has device 1, memories 2 and 3 of 64 bytes and `MOST`, and program 4 with two kernels."""

    def __init__(self, served, binary):
        self.link = Link(address.parse(served.url, None))
        packed, payload = values.pack_build(
            BuildRequest("build", (ProgramInput("binary", binary),))
        )
        self.ask("open", "default")
        self.ask("allocate", 1, 64)
        self.ask("allocate", 1, MOST)
        self.ask("build", 1, packed, payload=payload)

    def ask(self, verb, *arguments, **options):
        return self.link.result(self.link.request(verb, *arguments, **options))

    def close(self):
        self.link.tell("free", 1)
        if not self.link.lost:
            self.ask("ping")
        self.link.transport.hang_up()


@pytest.fixture(scope="module")
def binary():
    source = ProgramInput("source", (COUNT + SPIN).encode())
    return compiler.build(BuildRequest("build", (source,)), profiles.DEFAULT).binary


def launch(*arguments, kernel="count", size=(1,), local=None, seconds=0.01):
    return "launch", seconds, 4, 0, kernel, arguments, size, local, (0,)


SPAN = "span", 2, 0, 64
NONSENSE = [
    (("reboot",), "malformed"),
    (("allocate", 1), "malformed"),
    (("allocate", 1, -5), "not positive"),
    (("allocate", 2, 64), "no device with the tag 2"),
    (("read", (2, (60, 8))), "leaves its memory"),
    (("read", (2, (-8, 8))), "malformed"),
    (("read", (3, (0, MOST))), "too large"),
    (("write", (2, (0, 8))), "does not fit"),
    (launch(("span", 2, 32, 64)), "leaves its memory"),
    (launch(b"\0\0\0\x10"), "do not fit"),  # an address in place of a buffer
    (launch(SPAN, SPAN), "do not fit"),
    (launch(SPAN, size=(1 << 40,)), "out of range"),
    (launch(SPAN, size=(6,), local=(4,)), "local size"),
    (launch(SPAN, seconds=float("nan")), "time"),
]


@pytest.mark.parametrize(("message", "complaint"), NONSENSE, ids=range(len(NONSENSE)))
def test_nonsense_costs_a_client_its_connection_and_its_memory(
    simulator, binary, message, complaint
):
    with pytest.raises(vc4rt.DeviceLostError, match=f"dismissed this client.*{complaint}"):
        RawClient(simulator, binary).ask(*message)
    with closing(RawClient(simulator, binary)) as next_one:  # which needs that memory
        assert next_one.ask(*launch(SPAN, seconds=1))


def test_memory_cannot_be_freed_under_a_running_kernel(simulator, binary):
    client = RawClient(simulator, binary)
    assert client.ask(*launch(SPAN, kernel="spin"))[0] is False
    client.link.tell("free", 2)
    with pytest.raises(vc4rt.DeviceLostError, match="a launch lost its data"):
        client.ask("ping")


async def test_a_client_cannot_name_the_buffer_of_another(board):
    async with vc4rt.open_context(Remote(board.url)) as ctx:
        x = await ctx.create_buffer(np.arange(16))
        stranger = Link(address.parse(board.url, None))
        stranger.tell("free", tag := x._state.memory._tag)
        with pytest.raises(vc4rt.DeviceLostError, match=f"no memory with the tag {tag}"):
            stranger.result(stranger.request("write", (tag, (0, 4)), payload=b"oops"))
        assert (await ctx.create_queue().read(x) == np.arange(16)).all()


async def test_a_kernel_that_hangs_the_gpu_loses_the_device_only_for_its_own_client(board):
    async with vc4rt.open_context(Remote(board.url)) as ctx:
        count, x = (await ctx.build(COUNT)).kernel("count"), await ctx.create_buffer(np.int32([1]))
        with open_rig(Remote(board.url, timeout=61)) as other:
            launch = CodeLaunch(assemble("sacq 0\nnop; end\nnop\nnop"), ((),), ())
            with pytest.raises(vc4rt.DeviceLostError, match="a new context will work"):
                finish(other.hook.vc4rt_launch_code(device=other.device, launch=launch))
        await (queue := ctx.create_queue()).run(count, (x,), 1)
        assert await queue.read(x) == 2


async def test_garbled_requests_disturb_no_other_client(simulator, binary):
    def garbled(value, rng):
        if rng.random() < 0.1:
            return rng.choice([None, -1, 0, 3, 1 << 63, 0.5, "x", b"", (), {}, ((),)])
        return tuple(garbled(each, rng) for each in value) if isinstance(value, tuple) else value

    requests = [launch(SPAN), ("copy", (2, (0, 8, 2, 1, 16, 0)), (3, (0, 16))), ("open", "vc4cl")]
    async with vc4rt.open_context(Remote(simulator.url)) as ctx:
        x, refused = await ctx.create_buffer(np.arange(16)), 0
        for seed in range(40):
            verb, *arguments = (rng := random.Random(seed)).choice(requests)
            with closing(RawClient(simulator, binary)) as client:
                try:
                    client.ask(verb, *(garbled(each, rng) for each in arguments))
                except vc4rt.Error:
                    refused += 1
        assert 5 < refused < 40
        assert (await ctx.create_queue().read(x) == np.arange(16)).all()


async def test_a_client_that_stops_reading_holds_up_no_other(simulator):
    asks = [("open", 1, "default"), ("allocate", 2, 1, 1 << 19)]
    asks += [("read", tag, (2, (0, 1 << 19))) for tag in range(3, 20)]
    with sockets.connect(simulator.path) as deaf:
        deaf.sendall(frames.greeting() + b"".join(frames.head(ask, 0, 99) for ask in asks))
        async with vc4rt.open_context(Remote(simulator.url)) as ctx:
            x, queue = await ctx.create_buffer(np.int32([1])), ctx.create_queue()
            await queue.run((await ctx.build(COUNT)).kernel("count"), (x,), 1)
            assert await queue.read(x) == 2


WORKER = """
import os, numpy as np, vc4rt
from contextlib import asynccontextmanager
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

@asynccontextmanager
async def lifespan(app):
    async with vc4rt.aio.open_context() as ctx:
        yield {"ctx": ctx, "count": (await ctx.build(%r)).kernel("count")}

async def count(request):
    ctx, first = request.state.ctx, request.path_params["first"]
    data = first + np.arange(32, dtype=np.int32)
    with ctx.create_queue() as queue, await ctx.create_buffer(data) as x:
        await queue.run(request.state.count, (x,), 32)
        return JSONResponse([os.getpid(), ctx.device.name, (await queue.read(x)).tolist()])

app = Starlette(routes=[Route("/{first:int}", count)], lifespan=lifespan)
"""


@pytest.mark.long
def test_four_uvicorn_workers_share_one_board(board, tmp_path):
    import httpx

    (tmp_path / "worker.py").write_text(WORKER % COUNT)
    log, workers = tmp_path / "log", set()
    env = os.environ | {"VC4RT_BACKEND": "remote", "VC4RT_REMOTE": board.url}
    with socket.create_server(("127.0.0.1", 0)) as listener, log.open("wb") as output:
        options = ["--workers", "4", "--fd", str(listener.fileno()), "--no-access-log"]
        command = [sys.executable, "-m", "uvicorn", "worker:app", *options]
        command += "--timeout-worker-healthcheck", "60"
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"

        def ask(first):
            worker, device, answer = httpx.get(f"{url}/{first}", timeout=60, trust_env=False).json()
            assert answer == list(range(first + 1, first + 33)) and "BCM2835" in device
            return worker

        with subprocess.Popen(
            command, cwd=tmp_path, env=env, stderr=output, pass_fds=[listener.fileno()]
        ) as uvicorn:
            try:
                until(lambda: len(re.findall("startup complete", log.read_text())) == 4, 180)
                with ThreadPoolExecutor(16) as threads:
                    until(lambda: workers.update(threads.map(ask, range(100))) or len(workers) == 4)
            finally:
                uvicorn.terminate()
