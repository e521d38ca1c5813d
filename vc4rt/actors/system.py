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
from vc4rt.actors.callbacks import CallbackRunner
from vc4rt.actors.device import DeviceActor
from vc4rt.actors.event import EventActor
from vc4rt.actors.governor import Governor
from vc4rt.actors.mailbox import HOST, Party
from vc4rt.actors.messages import Halt
from vc4rt.actors.scheduler import Scheduler
from vc4rt.errors import DeviceLostError, Error, ErrorCode

T = TypeVar("T")

_CALLBACK_GRACE_SECONDS = 1.0
_context_ids = itertools.count(1)


class System:
    def __init__(
        self,
        nursery: trio.Nursery,
        scheduler: Scheduler,
        hook: pluggy.HookRelay,
        governor: Governor | None,
    ) -> None:
        self.id = next(_context_ids)  # for logs only: it differs from run to run
        self.nursery = nursery
        self.scheduler = scheduler
        self.send = scheduler.send
        self.now = scheduler.now
        self.hook = hook
        self.watches_slices = bool(hook.vc4rt_slice_ended.get_hookimpls())
        self.party_ids = itertools.count(1)  # of waiters and callbacks
        self.unfinished: dict[int, EventActor] = {}
        self.device = DeviceActor(self, governor)
        self.callbacks = CallbackRunner(self)
        self.lost: Error | None = None
        self.fault: BaseException | None = None  # the first from a callback or an observer
        self._chores = 0
        self._settled: trio.Event | None = None

    def temperature(self) -> float | None:
        """A sensor that fails is one that cannot tell."""
        try:
            reading: float | None = self.hook.vc4rt_temperature()
        except Error as error:
            log.warning("temperature_failed", context=self.id, error=str(error))
            return None
        return reading

    @trio.lowlevel.enable_ki_protection
    def notify(self, observer: Callable[..., object], /, **arguments: object) -> None:
        try:
            observer(**arguments)
        except BaseException as fault:  # even SystemExit, which must not take an actor with it
            self.record_fault(fault)

    def record_fault(self, fault: BaseException) -> None:
        log.error("callback_failed", context=self.id, exc_info=fault)
        self.fault = self.fault or fault

    def lose(self, error: Error) -> None:
        if self.lost is None:
            self.lost = error
            log.error("device_lost", context=self.id, error=str(error))
            self.device.deliver(Halt(error))  # ahead of all else: nothing more may start

    def crash(self, actor: Party, cause: Exception) -> None:
        error = DeviceLostError(ErrorCode.OUT_OF_RESOURCES, f"{actor.name} crashed: {cause!r}")
        error.__cause__ = cause
        self.lose(error)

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
            self.end_chore()

        self.begin_chore()
        self.nursery.start_soon(run, name="offload")
        try:
            await finished.wait()
        except BaseException:
            finished.set()
            discard_results()
            raise
        return results.pop().unwrap()

    def begin_chore(self) -> None:
        """Note something beside events that closing must wait for."""
        self._chores += 1

    def end_chore(self) -> None:
        self._chores -= 1
        self._check_settled()

    def event_ended(self, event: EventActor) -> None:
        del self.unfinished[event.id]
        if self._settled is not None:
            self._check_settled()

    def _check_settled(self) -> None:
        if self._settled is not None and not self.unfinished and not self._chores:
            self._settled.set()

    async def halt(self, error: Error) -> None:
        """Fail every unfinished event, and wait until nothing of ours touches the device."""
        self.send(HOST, self.device, Halt(error))
        self.callbacks.cancel_at(trio.current_time() + _CALLBACK_GRACE_SECONDS)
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
