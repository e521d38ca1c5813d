"""`vc4rt serve` runs in a second process, and is reached over a Unix socket.

The tiny launch is that of `runtime`, on a local simulator and on the server's, which take turns.
Transfers are of 64 MiB. They take turns with two processes that only send and receive the same
arrays over a socket with the same settings. Each of these figures is a median.

For its memory, a server with no compiler drives `mailbox_hw`, and a client runs each workload at
`small`. Then four clients do so at once. Each figure is the server's peak resident memory, less
that of a bare interpreter. With no Pi, the tests' stand-in plays the firmware, and its simulator
counts too. So does its device memory, of which each client takes a block of 4 MiB.
"""

from __future__ import annotations

import socket
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from statistics import median

import numpy as np
import trio
from vc4rt_remote import Remote

import vc4rt
from benchmarks.board import peak_mib
from benchmarks.runtime import MIB, TRANSFER_BYTES, TRIPS, TURNS, resident_bytes, timed, tiny_launch
from benchmarks.section import Figure, Options, check, step
from benchmarks.workloads import cases
from benchmarks.workloads.launch import Launch
from tests.remote.rig import BOARD, serving
from vc4rt.remote.sockets import widen

_BARE_PEER = f"""
import socket, numpy
stream, data = socket.socket(fileno=0), numpy.ones({TRANSFER_BYTES}, numpy.uint8)
while wish := stream.recv(1):
    if wish == b"w":
        stream.recv_into(data, len(data), socket.MSG_WAITALL)
        stream.send(b".")
    else:
        stream.sendall(data)
"""


def measure(options: Options) -> Iterator[Figure]:
    with serving() as served:
        step("round trips")
        yield trio.run(_round_trips, served.url)
        step("transfers")
        yield from trio.run(_transfers, served.url)
    with serving("mailbox_hw", command=BOARD) as served:
        bare = peak_mib("")
        for clients, title, goal in ((1, "one client", 60), (4, "four clients", None)):
            step(f"the workloads, with {title}")
            trio.run(_workloads, served.url, clients)
            peak = resident_bytes(served.process.pid) / MIB
            name, note = (
                f"Memory that the server adds, {title}",
                f"{peak:.0f} MiB against {bare:.0f}",
            )
            yield Figure(name, peak - bare, "MiB", at_most=goal, note=note)


async def _round_trips(url: str) -> Figure:
    async with vc4rt.open_context("qpu_sim") as local, vc4rt.open_context(Remote(url)) as remote:
        sides = [(*await tiny_launch(ctx), list[float]()) for ctx in (local, remote)]
        for queue, kernel, x, times in sides * TURNS:
            enqueue = partial(queue.enqueue_kernel, kernel, (x,), (1,))
            times += [await timed(lambda go=enqueue: go().wait()) for _ in range(TRIPS)]
        for queue, _, x, _ in sides:
            check((await queue.read(x))[0] == TURNS * TRIPS, "the tiny kernel's count")
    here, there = (median(times) * 1e6 for *_, times in sides)
    title, note = "Enqueue and await, over a local one", f"{there:.0f} us against {here:.0f} us"
    return Figure(title, there / here, "x", at_most=3, note=note)


async def _transfers(url: str) -> list[Figure]:
    data = np.random.default_rng(0).integers(0, 256, TRANSFER_BYTES, np.uint8)
    out, spare = np.ones_like(data), np.ones_like(data)
    stream, far_end = socket.socketpair()
    widen(stream)
    widen(far_end)

    async def bare_write() -> None:
        stream.send(b"w")
        stream.sendall(data)
        stream.recv(1)

    async def bare_read() -> None:
        stream.send(b"r")
        stream.recv_into(spare, len(spare), socket.MSG_WAITALL)

    figures = []
    with subprocess.Popen([sys.executable, "-c", _BARE_PEER], stdin=far_end), far_end, stream:
        async with vc4rt.open_context(Remote(url)) as ctx:
            queue, buffer = ctx.create_queue(), await ctx.create_buffer(out)
            for name, bare, action in (
                ("write", bare_write, partial(queue.write, buffer, data)),
                ("read", bare_read, partial(queue.read, buffer, out)),
            ):
                turns = [(await timed(bare), await timed(action)) for _ in range(15)]
                theirs, ours = map(median, zip(*turns, strict=True))
                title = f"Large {name}, over the bare socket's speed"
                note = f"{TRANSFER_BYTES / ours / 1e9:.1f} GB/s"
                figures.append(Figure(title, theirs / ours, "x", at_least=0.5, note=note))
    check(np.array_equal(out, data) and np.array_equal(spare, data), "the transferred bytes")
    return figures


async def _workloads(url: str, clients: int) -> None:
    async def client(timeout: float) -> None:
        async with vc4rt.open_context(Remote(url, timeout=timeout), kernel_timeout=None) as ctx:
            for name in cases.NAMES:
                await (await Launch.prepare(ctx, cases.make(name))).run()

    async with trio.open_nursery() as nursery:
        for index in range(clients):
            nursery.start_soon(client, 60 + index)  # backends with equal settings share a link
