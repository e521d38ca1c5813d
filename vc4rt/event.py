"""The handles of commands and of user events."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import trio

from vc4rt import checks, log, queries
from vc4rt.actors.command import NO_COUNTERS, Command
from vc4rt.actors.event import EventActor
from vc4rt.actors.mailbox import HOST
from vc4rt.actors.messages import Stop, Subscribe
from vc4rt.checks import Array
from vc4rt.constants import CommandType, Status
from vc4rt.errors import (
    CommandCancelledError,
    DeadlineError,
    DependencyError,
    Error,
    ErrorCode,
    failure_after,
    fresh,
)
from vc4rt.plugins.contracts import Counters
from vc4rt.plugins.observations import CommandInfo, Outcome, Times
from vc4rt.resource import Resource

if TYPE_CHECKING:
    from vc4rt.context import Context
    from vc4rt.submission import BaseQueue


class Event(Resource):
    """A command's status and results. ``async for`` yields each status from now to the end."""

    _c_type = "cl_event"
    _invalid = ErrorCode.INVALID_EVENT
    _queries = queries.EVENT
    _urgent = False

    _command: Command | None = None
    _held: Sequence[Resource] = ()  # what its command uses
    _observed: CommandInfo | None = None
    _logged = False
    _array: Array | None = None
    _undo: Callable[[], None] | None = None  # called if its command fails

    def __init__(self, context: Context, queue: BaseQueue | None, type: CommandType) -> None:
        self.context = context
        self.queue = queue
        self.command_type = type
        Resource.__init__(self, context._session, context)
        self._actor = EventActor(self._session.system, self.id, queue._actor if queue else None)

    def __str__(self) -> str:
        return f"event {self.id}"

    @property
    def status(self) -> int:
        """A `Status`, or the negative code of its failure."""
        return self._actor.error.code if self._actor.error else self._actor.reached

    @property
    def error(self) -> Error | None:
        return self._actor.error

    @property
    def counters(self) -> Counters:
        """What a launch did, once it has ended."""
        return self._command.counters if self._command else NO_COUNTERS

    @property
    def output(self) -> str:
        """What a kernel printed, once it has ended."""
        return self._command.output if self._command else ""

    @property
    def array(self) -> Array:
        """The host array of a read or a map. Its contents are there once the event is complete."""
        if self._array is None:
            raise Error(ErrorCode.INVALID_OPERATION, f"{self} is no read or map, or was released")
        return self._array

    @property
    def times(self) -> Times:
        """When it was queued, submitted, started and ended, in nanoseconds."""
        if self.queue is None or not self.queue.profiling:
            reason = (
                "is a user event" if self.queue is None else "is from a queue without profiling"
            )
        elif self.status == Status.COMPLETE and (times := self._times()):
            return times
        else:
            reason = "is not complete"
        raise Error(ErrorCode.PROFILING_INFO_NOT_AVAILABLE, f"{self} {reason}")

    def get_profiling_info(self, query: str | int) -> Any:
        self._check_exists()
        return queries.PROFILING.answer(query, self)

    async def wait(self) -> None:
        """Wait for the end, and raise its failure. Cancelling the wait leaves the command alone."""
        self._check_waitable()
        await self._end()
        if error := self._actor.error:
            raise fresh(error)

    async def __aiter__(self) -> AsyncIterator[Status]:
        self._check_waitable()
        for status in map(Status, range(self._actor.reached, Status.COMPLETE, -1)):
            await self._reach(status)
            if self._actor.reached <= status:  # or else it failed before
                yield status
        await self.wait()
        yield Status.COMPLETE

    @trio.lowlevel.enable_ki_protection
    def add_callback(
        self, callback: Callable[[Event, int], object], status: Status | int = Status.COMPLETE
    ) -> None:
        """Call ``callback(event, status)`` once, when the status is reached or passed.

        If the event fails first, it gets the error code. It may be async.
        """
        self._check()
        checks.function(callback, "callback")
        if status not in (Status.SUBMITTED, Status.RUNNING, Status.COMPLETE):
            message = f"status is {status!r}, and must be SUBMITTED, RUNNING or COMPLETE"
            raise Error(ErrorCode.INVALID_VALUE, message)

        def call(reached: int) -> object:
            rest = None
            try:
                if reached <= Status.COMPLETE and self._session.watches_waits:
                    self._session.waited(event=self.id)
                if inspect.isawaitable(result := callback(self, reached)):
                    rest = self._let_go_after(result)
            finally:
                if rest is None:
                    self._let_go()
            return rest

        system = self._session.system
        self._holds += 1
        system.send(HOST, self._actor, Subscribe(system.callbacks.add(call), Status(status)))

    @trio.lowlevel.enable_ki_protection
    def cancel(self) -> None:
        """Keep a queued command from ever running, or stop a running one at its next slice.

        Commands that have it in a wait list fail. The rest of its queue goes on.
        """
        self._check_waitable()
        message = f"{self._command or self} was cancelled"
        self._stop(CommandCancelledError(ErrorCode.INVALID_OPERATION, message))

    def _check_waitable(self) -> None:
        """An event outlives its context, to say how it ended."""
        session = self._session
        if session.thread is not None or session.forked:
            self._check()

    async def _reach(self, status: Status) -> None:
        if self.queue is not None and self.queue._unflushed:
            self.queue._flush()
        if self._actor.done:
            await trio.lowlevel.checkpoint()
        else:
            await self._actor.wait_for(status)

    async def _end(self) -> None:
        await self._reach(Status.COMPLETE)
        if self._actor.error and self.queue and self._command:
            self.queue._meet(self._command)
        if self._session.watches_waits:
            self._session.waited(event=self.id)

    async def _withdraw(self) -> None:
        """Cancel it, and see it end even if this task is being cancelled."""
        self.cancel()
        with trio.CancelScope(shield=True):
            await self._reach(Status.COMPLETE)
        if self._session.watches_waits:
            self._session.waited(event=self.id)

    async def _let_go_after(self, rest: Awaitable[object]) -> None:
        try:
            await rest
        finally:
            self._let_go()

    def _stop(self, error: Error) -> None:
        command, queue = self._command, self.queue
        if command and queue and not command.stop and not self._actor.done:
            command.stop = error
            queue._flush()
            self._session.system.send(HOST, queue._actor, Stop(command))

    async def _expire(self, deadline: float, timeout: float) -> None:
        with trio.move_on_at(deadline):
            await self._actor.wait_for(Status.COMPLETE)
            return
        message = f"{self._command} did not end within its timeout of {timeout:g} s"
        self._stop(DeadlineError(ErrorCode.OUT_OF_RESOURCES, message))

    def _times(self) -> Times | None:
        c = self._command
        if c is None or c.submitted_at is None or c.started_at is None or c.ended_at is None:
            return None
        return Times(c.queued_at, c.submitted_at, c.started_at, c.ended_at)

    def _command_ended(self) -> None:
        """Report the outcome, and drop all that the command held."""
        command, queue, session = self._command, self.queue, self._session
        assert command is not None and queue is not None
        error = self._actor.error
        if error is None:
            session.completed += 1
        else:
            self._report_failure(error)
        if self._logged:
            log.debug("command_ended", **self._log_fields(), status=int(self.status))
        if self._observed:
            outcome = Outcome(error, self._times(), command.counters)
            hook = session.hook.vc4rt_command_ended
            session.system.notify(hook, command=self._observed, outcome=outcome)
        held, self._held, self._undo, command.work = self._held, (), None, None
        for resource in held:
            resource._let_go()
        queue._command_ended(command)
        self._let_go()

    def _report_failure(self, error: Error) -> None:
        session = self._session
        session.failed += 1
        if self._undo:
            self._undo()
        if isinstance(error, DependencyError | CommandCancelledError):
            return
        log.warning("command_failed", **self._log_fields(), error=str(error))
        if on_error := session.on_error:
            session.system.callbacks.call_soon(lambda: on_error(error))

    def _log_fields(self) -> dict[str, object]:
        return {
            "context": self._session.system.id,
            "queue": self.queue and self.queue.id,
            "event_id": self.id,
            "command": self._command and self._command.label,
        }

    def _destroy(self) -> None:
        if self._cause != "closed":
            self._array = None


async def wait_for_events(events: Iterable[Event]) -> None:
    """Wait until all have ended. If any failed, raise -14 with the root cause as ``__cause__``."""
    events = checks.entries(events, "events")
    if not events:
        raise Error(ErrorCode.INVALID_VALUE, "events is empty")
    if not isinstance(events[0], Event):
        code = ErrorCode.INVALID_EVENT
        raise checks.wrong_type("an entry of events", "a vc4rt.Event", events[0], code)
    session = events[0]._session
    session.check(ErrorCode.INVALID_EVENT)
    for event in events:
        if queue := Event._checked(event, "an entry of events", session).queue:
            queue._flush()
    for event in events:
        await event._end()
    for event in events:
        if error := event._actor.error:
            raise failure_after(error, f"{event} failed")
