"""The commands of one request, on whichever queues, which end together and fail alone."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from weakref import WeakKeyDictionary, ref

import trio

from vc4rt.actors.failures import FailureTracker
from vc4rt.actors.scopes import ScopeFailures, ScopeTracker
from vc4rt.constants import Status
from vc4rt.core.context import ContextState
from vc4rt.core.event import EventState
from vc4rt.core.lifetime import State
from vc4rt.core.session import Session
from vc4rt.errors import Error, ErrorCode, copy_of

# The scopes that the calling code is in, outermost first. No exit resets this, since an interrupt
# could skip that and a child task's copy is out of reach. Scopes that have ended are passed over.
ENTERED: ContextVar[tuple[ref[ScopeState], ...]] = ContextVar("vc4rt_scopes", default=())


def _still_open() -> list[ScopeState]:
    return [scope for entered in ENTERED.get() if (scope := entered()) and scope.is_open]


def scopes_around_caller(session: Session) -> list[ScopeState]:
    return [scope for scope in _still_open() if scope.session is session]


def outside_scopes(callback: Callable[[Error], object], error: Error) -> object:
    """An actor has the variables of whichever request happened to start its task."""
    ENTERED.set(())
    return callback(error)


class ScopeState(State):
    noun = "scope"
    c_type = "vc4rt_scope"
    invalid = ErrorCode.INVALID_OPERATION

    def __init__(self, context: ContextState) -> None:
        super().__init__(context.registry, context)
        self.is_open = True
        self.cancelled = False
        self._pending: dict[EventState, None] = {}
        self._ended: list[int] = []  # kept only for plugins that watch waits
        self._failures = ScopeFailures()
        self._trackers: WeakKeyDictionary[FailureTracker, ScopeTracker] = WeakKeyDictionary()

    @asynccontextmanager
    @trio.lowlevel.enable_ki_protection
    async def opened(self) -> AsyncIterator[None]:
        self.enter()
        try:
            yield
            await self._drain()
        except BaseException:
            self.cancel()
            with trio.CancelScope(shield=True):
                await self._drain()
            raise
        finally:
            self.is_open = False
            for event in self._ended:
                self.session.waited(event=event)
        if error := self._failures.first_unreported():
            self._failures.report(error)
            raise copy_of(error)
        self.session.check_device()
        self.session.check()

    def enter(self) -> None:
        """Have the commands of the calling task or thread join it. Safe on any thread."""
        ENTERED.set(tuple(map(ref, [*_still_open(), self])))

    def tracker(self, queue: FailureTracker) -> ScopeTracker:
        """Its own tracker on the queue that has this one."""
        if (tracker := self._trackers.get(queue)) is None:
            tracker = self._trackers[queue] = ScopeTracker(queue.in_order, self._failures)
        return tracker

    def command_enqueued(self, command: EventState) -> None:
        self._pending[command] = None
        if self.cancelled:
            command.cancel()

    def command_ended(self, command: EventState) -> None:
        del self._pending[command]
        if self.session.watches_waits:
            self._ended.append(command.id)

    @trio.lowlevel.enable_ki_protection
    def cancel(self) -> None:
        if self.is_open and not self.cancelled:
            self.cancelled = True
            for command in list(self._pending):
                command.cancel()

    async def _drain(self) -> None:
        while commands := list(self._pending):  # a callback may add more meanwhile
            for command in commands:
                command.flush()
            for command in commands:
                if command in self._pending:
                    await command.wait_for(Status.COMPLETE)
