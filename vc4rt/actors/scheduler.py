"""Every choice of order and timing that the actors leave open, in one replaceable place."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from time import perf_counter_ns
from typing import TypeVar

import outcome
import trio

from vc4rt.actors.mailbox import Endpoint, Message
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Job

T = TypeVar("T")

_INLINE_SECONDS = 0.0005  # short enough for the loop, and a thread hop costs a fifth of it
_SLICE_SECONDS = 0.01


class Scheduler:
    """Delivers at once and uses threads. A test's subclass holds messages and uses none."""

    strict_flush = False  # hold each queue's commands until a flush or a wait, as OpenCL may
    inspects = False  # it looks for races itself, and wants the bytes that kernels really touch

    def send(self, sender: Endpoint, receiver: Endpoint, message: Message) -> None:
        """The one send path. Messages from one sender to one receiver must keep their order."""
        receiver.deliver(message)

    def object_ids(self) -> Iterator[int]:
        """The ids for one context's objects, in rising order."""
        return itertools.count(1)

    def now(self) -> int:
        """The device's clock, in nanoseconds: for profiling, utilisation and heat."""
        return perf_counter_ns()

    async def offload(self, function: Callable[[], T]) -> T:
        """Run something that blocks to its end. Busy threads elsewhere never delay it."""
        unlimited = trio.CapacityLimiter(math.inf)
        try:
            result = await trio.to_thread.run_sync(outcome.capture, function, limiter=unlimited)
        except RuntimeError as cause:
            message = f"the system has no thread to spare: {cause}"
            raise Error(ErrorCode.OUT_OF_HOST_MEMORY, message) from cause
        return result.unwrap()

    def defer(self, pending: Future[object], resume: Callable[[], None]) -> bool:
        """Return False once ``pending`` is done, or else have the loop call ``resume`` then."""
        if pending.done():
            return False
        token = trio.lowlevel.current_trio_token()

        def wake(_: object) -> None:
            with suppress(trio.RunFinishedError):
                token.run_sync_soon(resume)

        pending.add_done_callback(wake)
        return True

    async def advance(self, job: Job, first: bool) -> bool:
        """Run one slice, and return whether the job has ended. Need not be a checkpoint."""
        if first and job.quick:
            return job.advance(_INLINE_SECONDS)
        return await self.offload(lambda: job.advance(_SLICE_SECONDS))
