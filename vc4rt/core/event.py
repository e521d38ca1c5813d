"""The host's end of an event: waits and callbacks, and the events that the host itself ends."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from vc4rt import log
from vc4rt.actors.command import NO_COUNTERS
from vc4rt.actors.event import EventActor
from vc4rt.actors.mailbox import HOST, Endpoint
from vc4rt.actors.messages import End, Subscribe
from vc4rt.constants import CommandType, Status
from vc4rt.core.checks import Array
from vc4rt.core.context import ContextState
from vc4rt.core.lifetime import State
from vc4rt.errors import CommandCancelledError, Error, ErrorCode
from vc4rt.plugins.contracts import Counters
from vc4rt.plugins.observations import CommandInfo, Outcome, Times, find_origin


class EventState(State):
    noun = "event"
    c_type = "cl_event"
    invalid = ErrorCode.INVALID_EVENT

    array: Array | None = None  # of a read or a map

    def __init__(self, context: ContextState, queue: Endpoint | None) -> None:
        State.__init__(self, context.registry, context)
        self.actor = EventActor(self.session.system, self.id, queue)

    @property
    def status(self) -> int:
        return self.actor.error.code if self.actor.error else self.actor.reached

    @property
    def error(self) -> Error | None:
        return self.actor.error

    @property
    def counters(self) -> Counters:
        return NO_COUNTERS

    @property
    def output(self) -> str:
        return ""

    @property
    def times(self) -> Times | None:
        return None

    def check_waitable(self) -> None:
        """An event outlives its context, to say how it ended."""
        if self.session.thread is not None or self.session.forked:
            self.check()

    def flush(self) -> None:
        """See that whatever it stands for has been submitted."""

    async def wait_for(self, status: Status) -> None:
        self.flush()
        if self.actor.done:
            await trio.lowlevel.checkpoint()
        else:
            await self.actor.wait_for(status)

    async def wait(self) -> None:
        """Wait for the end. The caller must raise any failure, which now counts as reported."""
        await self.wait_for(Status.COMPLETE)
        if self.actor.error:
            self._report_failure()
        if self.session.watches_waits:
            self.session.waited(event=self.id)

    @trio.lowlevel.enable_ki_protection
    def add_callback(self, callback: Callable[[Any, int], object], status: Status) -> None:
        session, handle = self.session, self.handle()

        def call(reached: int) -> object:
            rest = None
            try:
                if reached <= Status.COMPLETE and session.watches_waits:
                    session.waited(event=self.id)
                if inspect.isawaitable(result := callback(handle, reached)):
                    rest = self._let_go_after(result)
            finally:
                if rest is None:
                    self.let_go()
            return rest

        self.hold()
        session.system.send(HOST, self.actor, Subscribe(session.callbacks.add(call), status))

    def cancel(self) -> None:
        raise NotImplementedError

    def _report_failure(self) -> None:
        pass

    async def _let_go_after(self, rest: Awaitable[object]) -> None:
        try:
            await rest
        finally:
            self.let_go()


class UserEventState(EventState):
    noun = "user event"

    def __init__(self, context: ContextState) -> None:
        super().__init__(context, None)

    @property
    def is_set(self) -> bool:
        return self.actor.host_result is not None

    @property
    def status(self) -> int:
        if (result := self.actor.host_result) is None:
            return super().status
        return result.error.code if result.error else Status.COMPLETE

    @property
    def error(self) -> Error | None:
        return (self.actor.host_result or self.actor).error

    def announce(self) -> None:
        """Tell the plugins of it as of a command, now and at its end."""
        session, actor = self.session, self.actor
        if not session.watches_commands:
            return
        info = CommandInfo(self.id, CommandType.USER, "user", None, False, (), (), find_origin())
        notify, hook = session.system.notify, session.hook
        notify(hook.vc4rt_command_enqueued, command=info)
        actor.on_end = lambda: notify(
            hook.vc4rt_command_ended, command=info, outcome=Outcome(actor.error, None, NO_COUNTERS)
        )

    @trio.lowlevel.enable_ki_protection
    def set(self, error: Error | None) -> None:
        if not self.is_set and not self.actor.done:
            self.actor.host_result = End(error)
            self.session.system.send(HOST, self.actor, self.actor.host_result)

    def cancel(self) -> None:
        self.set(CommandCancelledError(ErrorCode.INVALID_OPERATION, f"{self} was cancelled"))

    def _last_released(self) -> None:
        if not self.is_set and not self.actor.done:
            log.warning("user_event_abandoned", context=self.session.system.id, event_id=self.id)
            how = "released" if self.cause == "released" else "dropped"
            self.set(Error(ErrorCode.INVALID_EVENT, f"{self} was {how} before it was set"))
        super()._last_released()
