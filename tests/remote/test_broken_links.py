"""A link that breaks or stalls gives an error, and never a hang."""

import gc
import os
import shlex
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import trio
from vc4rt_remote import Remote

import vc4rt
import vc4rt.sync
from tests.remote.rig import COUNT, SPIN, VC4RT, serving, until
from vc4rt.remote import frames, sockets


@pytest.mark.parametrize("transport", ["unix", pytest.param("ssh", marks=pytest.mark.long)])
async def test_killing_the_server_fails_each_pending_event(transport, ssh):
    with serving() as served:
        backend = Remote(served.url if transport == "unix" else f"ssh://pi{served.path}")
        async with vc4rt.open_context(backend) as busy, vc4rt.open_context(backend) as idle:
            spin, x = (await busy.build(SPIN)).kernel("spin"), await busy.create_buffer(8)
            queues = [busy.create_queue() for _ in range(3)]
            events = [queue.enqueue_kernel(spin, (x,), 1) for queue in queues * 2]
            events.append(queues[0].enqueue_read(x, np.empty(8, np.uint8)))
            events.append(
                idle.create_queue().enqueue_marker(wait_for=[gate := idle.create_user_event()])
            )
            await trio.sleep(0.1)
            served.process.kill()
            with trio.fail_after(30):  # the timeout for silence is longer
                for event in (*events, gate):
                    with pytest.raises(vc4rt.DeviceLostError, match=r"the link to .* is broken"):
                        await event.wait()
            assert busy.statistics().device_lost and idle.device.temperature is None
        served.process.wait()
        if transport == "unix":  # a new server takes over the stale socket, and a new context works
            with serving(path=served.path) as again:
                async with vc4rt.open_context(backend) as ctx:
                    assert await ctx.create_queue().read(await ctx.create_buffer(b"\7")) == 7
                again.process.kill()


@contextmanager
def stalled(served):
    served.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, served.process.pid, os.WSTOPPED)  # its threads stop a moment later
    try:
        yield
    finally:
        served.process.send_signal(signal.SIGCONT)


async def test_on_a_stalled_link_every_call_can_be_cancelled_and_nothing_is_lost(simulator):
    """A call that blocked the loop, or ignored its cancellation, would lose the device."""
    backend, data = Remote(simulator.url), np.arange(1 << 20, dtype=np.int32)

    async def open_another(timeout):
        async with vc4rt.open_context(Remote(simulator.url, timeout=timeout)):
            pass

    async with vc4rt.open_context(backend) as ctx:
        count = (await ctx.build(COUNT)).kernel("count")
        x, scratch = await ctx.create_buffer(data), await ctx.create_buffer(data)
        out = np.zeros_like(data)
        calls = [
            lambda: ctx.create_queue().run(count, (scratch,), 1),
            lambda: ctx.create_queue().write(scratch, data),
            lambda: ctx.create_queue().read(x, out),
            lambda: ctx.create_buffer(64),
            lambda: ctx.build(COUNT),
            lambda: open_another(60),  # on the same link
            lambda: open_another(61),  # on a new one
        ]
        with stalled(simulator):
            for call in calls:
                with trio.move_on_after(0.05) as scope:
                    await call()
                assert scope.cancelled_caught
            scratch.release()
            assert ctx.statistics().temperature == 45
        assert (await ctx.create_queue().read(x) == data).all() and not out.any()


async def test_a_context_closes_on_a_stalled_link(simulator):
    backend = Remote(simulator.url)
    try:
        async with vc4rt.open_context(backend) as ctx:
            simulator.process.send_signal(signal.SIGSTOP)
            with trio.move_on_after(0.05):
                await ctx.create_buffer(np.ones(1 << 20))
        assert not backend._shared.link.lost
    finally:
        simulator.process.send_signal(signal.SIGCONT)


async def test_a_silent_server_is_a_lost_device(simulator):
    async with vc4rt.open_context(Remote(simulator.url, timeout=2)) as ctx:
        x = await ctx.create_buffer(4)
        with stalled(simulator), pytest.raises(vc4rt.DeviceLostError, match="silent for 2 s"):
            await ctx.create_queue().read(x)


async def test_a_forked_child_leaves_the_link_to_its_parent(simulator):
    async with vc4rt.open_context(backend := Remote(simulator.url)) as ctx:
        x = await ctx.create_buffer(b"\7")
        if not (child := os.fork()):
            try:
                backend._shared.link.transport.hang_up()  # as its finaliser would
                os._exit(0 if vc4rt.Platform(backend).device.temperature == 45 else 1)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        assert await ctx.create_queue().read(x) == 7


@pytest.mark.long
def test_a_context_that_is_left_open_closes_in_order_at_exit(simulator, monkeypatch):
    monkeypatch.setenv("VC4RT_REMOTE", simulator.url)
    script = f"""
import logging, vc4rt.sync
logging.basicConfig()
ctx = vc4rt.sync.open_context("remote")
ctx.create_queue().enqueue_kernel(ctx.build({SPIN!r}).kernel("spin"), (ctx.create_buffer(8),), 1)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0 and "device_lost" not in done.stderr, done.stderr


def test_what_ssh_said_at_login_is_not_blamed_later(ssh, monkeypatch):
    command = shlex.join([*map(str, VC4RT), "serve", "--stdio"])
    monkeypatch.setenv("VC4RT_REMOTE_COMMAND", f"echo Welcome >&2; {command}")
    with serving() as served, vc4rt.sync.open_context(Remote(f"ssh://pi{served.path}")) as ctx:
        served.process.kill()
        served.process.wait()
        with pytest.raises(vc4rt.DeviceLostError, match="is broken: the server has closed it"):
            ctx.create_queue().read(ctx.create_buffer(8))


def test_ssh_outlives_ctrl_c_and_ends_once_nothing_uses_it(ssh, simulator):
    platform = vc4rt.Platform(Remote(f"ssh://pi{simulator.path}"))
    assert platform.device.name == "VideoCore IV (simulated)"
    process = platform.backend._shared.link.transport._ssh
    process.send_signal(signal.SIGINT)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.3)
    del platform
    gc.collect()
    until(lambda: process.returncode is not None)


@pytest.mark.parametrize(
    ("says", "complaint"),
    [
        (b"vc4rt 9.0 protocol 2\n", "is vc4rt 9.0 with protocol 2, and this is .* with protocol 1"),
        (b"HTTP/1.1 400\r\n", "the server is not vc4rt"),
        (b"", "the server hung up"),
        (frames.greeting() + b"\xff" * 8, "the server has sent nonsense"),
        (frames.greeting() + frames.head("hm", 0, 9), "the server has sent nonsense"),
    ],
    ids=["version", "stranger", "mute", "size", "shape"],
)
def test_a_server_that_is_not_ours(says, complaint, tmp_path, monkeypatch):
    def answer():
        with listener.accept()[0] as stream:
            stream.sendall(says)
            stream.shutdown(socket.SHUT_WR)
            stream.recv(99)

    monkeypatch.chdir(tmp_path)
    with sockets.listen(type(tmp_path)("s"), None) as listener:
        threading.Thread(target=answer, daemon=True).start()
        with pytest.raises(vc4rt.Error, match=complaint) as caught:
            _ = vc4rt.Platform(Remote("unix://s")).device
    assert caught.value.code == vc4rt.ErrorCode.DEVICE_NOT_AVAILABLE


def test_the_server_dismisses_a_client_of_another_version(simulator):
    with sockets.connect(simulator.path) as stream, stream.makefile("rb") as reader:
        stream.sendall(b"vc4rt 9.0 protocol 2\n")
        assert b"the client is vc4rt 9.0 with protocol 2" in reader.read()
