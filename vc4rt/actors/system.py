"""One context's actors, and what they share."""

from __future__ import annotations

import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

import outcome
import pluggy
import trio

from vc4rt import log
from vc4rt.actors.mailbox import HOST, Endpoint
from vc4rt.actors.messages import Halt
from vc4rt.actors.scheduler import Scheduler
from vc4rt.errors import DeviceLostError, Error, ErrorCode

T = TypeVar("T")

_context_ids = itertools.count(1)


class System:
    """The actors' supervisor. It carries their messages, and knows when all their work is over."""

    device: Endpoint  # the device's actor, which sets this

    def __init__(self, nursery: trio.Nursery, scheduler: Scheduler, hook: pluggy.HookRelay) -> None:
        self.id = next(_context_ids)  # for logs only: it differs from run to run
        self.nursery = nursery
        self.scheduler = scheduler
        self.send = scheduler.send
        self.now = scheduler.now
        self.hook = hook
        self.watches_slices = bool(hook.vc4rt_slice_ended.get_hookimpls())
        self.endpoint_ids = itertools.count(1)  # of waiters and callbacks
        self.unfinished: dict[int, Endpoint] = {}
        self.lost: Error | None = None
        self.fault: BaseException | None = None  # the first from a callback or an observer
        self._tasks = 0
        self._settled: trio.Event | None = None

    @trio.lowlevel.enable_ki_protection
    def notify(self, observer: Callable[..., object], /, **arguments: object) -> None:
        try:
            observer(**arguments)
        except BaseException as fault:  # even SystemExit, which must not take an actor with it
            self.record_fault(fault)

    def record_fault(self, fault: BaseException) -> None:
        log.error("callback_failed", context=self.id, exc_info=fault)
        self.fault = self.fault or fault

    def lose(self, sender: Endpoint, error: Error) -> None:
        if self.lost is None:
            self.lost = error
            log.error("device_lost", context=self.id, error=str(error))
            self.send(sender, self.device, Halt(error))

    def crash(self, actor: Endpoint, cause: Exception) -> None:
        error = DeviceLostError(ErrorCode.OUT_OF_RESOURCES, f"{actor.name} crashed: {cause!r}")
        error.__cause__ = cause
        self.lose(actor, error)

    async def offload(
        self, function: Callable[[], T], discard: Callable[[T], object] = lambda _: None
    ) -> T:
        """Run off the loop. If the caller is cancelled, it goes on and its result is discarded."""
        await trio.lowlevel.checkpoint_if_cancelled()
        results: list[outcome.Outcome[T]] = []
        finished = trio.Event()

        def discard_results() -> None:
            if results and isinstance(result := results.pop(), outcome.Value):
                self.notify(lambda: discard(result.value))

        async def run() -> None:
            results.append(await outcome.acapture(self.scheduler.offload, function))
            if finished.is_set():
                discard_results()
            finished.set()
            self.task_ended()

        self.task_started()
        self.nursery.start_soon(run, name="offload")
        try:
            await finished.wait()
        except BaseException:
            finished.set()
            discard_results()
            raise
        return results.pop().unwrap()

    @property
    def has_tasks(self) -> bool:
        """Whether a callback, or a call off the loop, has yet to end."""
        return self._tasks > 0

    def task_started(self) -> None:
        """Note a callback or a call off the loop, which closing must wait for."""
        self._tasks += 1

    def task_ended(self) -> None:
        self._tasks -= 1
        self._check_settled()

    def event_ended(self, event: Endpoint) -> None:
        del self.unfinished[event.id]
        if self._settled is not None:
            self._check_settled()

    def _check_settled(self) -> None:
        if self._settled is not None and not self.unfinished and not self._tasks:
            self._settled.set()

    async def halt(self, error: Error) -> None:
        """Fail every unfinished event, and wait until nothing of ours touches the device."""
        self.send(HOST, self.device, Halt(error))
        self._settled = trio.Event()
        self._check_settled()
        await self._settled.wait()


@asynccontextmanager
async def open_shielded_nursery() -> AsyncIterator[trio.Nursery]:
    """A nursery whose tasks outlive the cancellation of the body, and so can shut down in order.

    The body's exception comes out as it is, in no group.
    """
    body_ended = trio.Event()

    async def keep(task_status: trio.TaskStatus[trio.Nursery]) -> None:
        with trio.CancelScope(shield=True):
            async with trio.open_nursery() as inner:
                task_status.started(inner)
                await body_ended.wait()
                inner.cancel_scope.cancel()

    failure: BaseException | None = None
    async with trio.open_nursery() as outer:
        with trio.CancelScope(shield=True):
            nursery = await outer.start(keep)
        try:
            assert isinstance(nursery, trio.Nursery)
            yield nursery
        except BaseException as error:
            failure = error
        outer.cancel_scope.shield = True
        body_ended.set()
    if failure is not None:
        try:
            raise failure
        finally:
            del failure
