"""Opens a device for a context, and closes it in order."""

from __future__ import annotations

import os
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import pluggy
import trio

from vc4rt import log
from vc4rt.actors.governor import Governor
from vc4rt.actors.scheduler import Scheduler
from vc4rt.actors.system import System, open_shielded_nursery
from vc4rt.checking.commands import CommandChecker
from vc4rt.core.allocation import Allocator
from vc4rt.core.check_mode import CheckMode, is_wanted
from vc4rt.core.lifetime import Registry, State
from vc4rt.core.session import DeviceDescription, Session
from vc4rt.core.termination import sigterm_deferred
from vc4rt.errors import CommandCancelledError, Error, ErrorCode, backend_call
from vc4rt.plugins import contracts

_CALLBACK_GRACE_SECONDS = 1.0


class ContextState(State):
    noun = "context"
    c_type = "cl_context"
    invalid = ErrorCode.INVALID_CONTEXT

    def __init__(self, session: Session) -> None:
        super().__init__(Registry(session), None)
        self.allocator = Allocator(self.registry)
        self.opened_at = session.system.now()
        self.commands_completed = self.commands_failed = 0
        self._builds: set[threading.Event] = set()  # setting one cancels that build
        self.build_slots = trio.Semaphore(max(2, os.cpu_count() or 1))
        self._gone = trio.Event()

    def check_usable(self) -> None:
        self.check()
        self.session.check_device()

    def count_command(self, error: Error | None) -> None:
        if error is None:
            self.commands_completed += 1
        else:
            self.commands_failed += 1

    def build_started(self, request: contracts.BuildRequest) -> None:
        self._builds.add(request.cancelled)

    def build_ended(self, request: contracts.BuildRequest) -> None:
        self._builds.discard(request.cancelled)

    def watch_device(self) -> None:
        """Have a device that is shared, or behind a link, tell us when to look at it again."""
        if not (watch := getattr(self.session.opened, "watch_changes", None)):
            return
        token = trio.lowlevel.current_trio_token()

        def look() -> None:
            if self.session.thread is not None:
                self.session.system.notify(self.session.poll_device)
                self.allocator.wake_waiters()

        def changed() -> None:
            with suppress(trio.RunFinishedError):
                token.run_sync_soon(look)

        watch(changed)

    async def wait_deleted(self) -> None:
        await trio.lowlevel.checkpoint()
        if not self.deleted:
            await self._gone.wait()

    async def close(self) -> None:
        session, registry = self.session, self.registry
        registry.reap()
        session.refuse_use()
        if session.check_mode:
            session.check_mode.release()
        for cancelled in self._builds:
            cancelled.set()
        if interrupt := getattr(session.opened, "interrupt_calls", None):
            session.system.notify(interrupt)
        session.callbacks.cancel_at(trio.current_time() + _CALLBACK_GRACE_SECONDS)
        message = "the context was closed before the event ended"
        await session.system.halt(CommandCancelledError(ErrorCode.INVALID_CONTEXT, message))
        if session.forked:
            return
        for state in reversed(registry.live()):
            state.abandon("closed")
        for state in reversed(registry.live()):  # held by a task that has yet to hear of this
            state.delete()
        registry.reap()
        log.info("context_closed", context=session.system.id)

    def _destroy(self) -> None:
        self.allocator.wake_waiters()
        self._gone.set()


@asynccontextmanager
async def open_state(
    description: DeviceDescription,
    scheduler: Scheduler,
    governor: Governor | None,
    on_error: Callable[[Error], object] | None,
    check: bool | None = None,
) -> AsyncIterator[ContextState]:
    checker = CommandChecker(finds_races=not scheduler.inspects) if is_wanted(check) else None
    hook = description.make_hooks(*[checker] * bool(checker and checker.finds_races))
    async with (
        sigterm_deferred(),
        _open_device(hook, description, scheduler) as opened,
        open_shielded_nursery() as nursery,
    ):
        system = System(nursery, scheduler, hook)
        mode = CheckMode(system, checker) if checker else None
        context = ContextState(Session(system, description, opened, governor, on_error, mode))
        try:
            context.watch_device()
            yield context
        finally:
            with trio.CancelScope(shield=True):
                await context.close()
    if system.fault:
        raise system.fault
    if mode:
        mode.warn_of_unseen()


@asynccontextmanager
async def _open_device(
    hook: pluggy.HookRelay, description: DeviceDescription, scheduler: Scheduler
) -> AsyncIterator[contracts.Device]:
    with backend_call("opening the device", ErrorCode.DEVICE_NOT_AVAILABLE):
        opened = await scheduler.offload(
            lambda: hook.vc4rt_open_device(profile=description.profile)
        )
    pid, to_close = os.getpid(), [opened]
    try:
        yield opened
    finally:
        if os.getpid() == pid:  # after a fork, the device is still the parent's
            with trio.CancelScope(shield=True), backend_call("closing the device"):
                try:
                    await scheduler.offload(lambda: to_close.pop().close())
                except Error:
                    if not to_close:
                        raise
                    opened.close()  # no thread could be started for it
