"""The handle of a command or a user event."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable
from typing import TYPE_CHECKING, Any

from vc4rt import queries
from vc4rt.api.callbacks import takes_callback
from vc4rt.api.resource import Resource, checked
from vc4rt.constants import CommandType, Status
from vc4rt.core import checks
from vc4rt.core.checks import Array
from vc4rt.core.event import EventState
from vc4rt.errors import Error, ErrorCode, copy_of, failure_after
from vc4rt.plugins.contracts import Counters
from vc4rt.plugins.observations import Times

if TYPE_CHECKING:
    from vc4rt.api.context import Context
    from vc4rt.api.queue import Queue


class Event(Resource):
    """A command's status and results. ``async for`` yields each status from now to the end."""

    _queries = queries.EVENT
    _state: EventState

    def __init__(
        self, context: Context, queue: Queue | None, type: CommandType, state: EventState
    ) -> None:
        self.context = context
        self.queue = queue
        self.command_type = type
        Resource.__init__(self, state)
        self._actor = state.actor

    @property
    def status(self) -> int:
        """A `Status`, or the negative code of its failure."""
        return self._state.status

    @property
    def error(self) -> Error | None:
        return self._state.error

    @property
    def counters(self) -> Counters:
        """What a launch did, once it has ended."""
        return self._state.counters

    @property
    def output(self) -> str:
        """What a kernel printed, once it has ended."""
        return self._state.output

    @property
    def array(self) -> Array:
        """The host array of a read or a map. Its contents are there once the event is complete."""
        if self._state.array is None:
            raise Error(ErrorCode.INVALID_OPERATION, f"{self} is no read or map, or was released")
        return self._state.array

    @property
    def times(self) -> Times:
        """When it was queued, submitted, started and ended, in nanoseconds."""
        if self.queue is None or not self.queue.profiling:
            reason = (
                "is a user event" if self.queue is None else "is from a queue without profiling"
            )
        elif self.status == Status.COMPLETE and (times := self._state.times):
            return times
        else:
            reason = "is not complete"
        raise Error(ErrorCode.PROFILING_INFO_NOT_AVAILABLE, f"{self} {reason}")

    def get_profiling_info(self, query: str | int) -> Any:
        self._state.check_exists()
        return queries.PROFILING.answer(query, self)

    async def wait(self) -> None:
        """Wait for the end, and raise its failure. Cancelling the wait leaves the command alone."""
        self._state.check_waitable()
        await self._state.wait()
        if error := self._actor.error:
            raise copy_of(error)

    async def __aiter__(self) -> AsyncIterator[Status]:
        self._state.check_waitable()
        for status in map(Status, range(self._actor.reached, Status.COMPLETE, -1)):
            await self._state.wait_for(status)
            if self._actor.reached <= status:  # or else it failed before
                yield status
        await self.wait()
        yield Status.COMPLETE

    @takes_callback("callback")
    def add_callback(
        self, callback: Callable[[Event, int], object], status: Status | int = Status.COMPLETE
    ) -> None:
        """Call ``callback(event, status)`` once, when the status is reached or passed.

        If the event fails first, it gets the error code. It may be async.
        """
        self._state.check()
        checks.function(callback, "callback")
        if status not in (Status.SUBMITTED, Status.RUNNING, Status.COMPLETE):
            message = f"status is {status!r}, and must be SUBMITTED, RUNNING or COMPLETE"
            raise Error(ErrorCode.INVALID_VALUE, message)
        self._state.add_callback(callback, Status(status))

    def cancel(self) -> None:
        """Keep a queued command from ever running, or stop a running one at its next slice.

        Commands that have it in a wait list fail. The rest of its queue goes on.
        """
        self._state.check_waitable()
        self._state.cancel()


async def wait_for_events(events: Iterable[Event]) -> None:
    """Wait until all have ended. If any failed, raise -14 with the root cause as ``__cause__``."""
    events = checks.entries(events, "events")
    if not events:
        raise Error(ErrorCode.INVALID_VALUE, "events is empty")
    session = checked(events[0], EventState, "an entry of events", None).session
    states = [checked(event, EventState, "an entry of events", session) for event in events]
    for state in states:
        state.flush()
    for state in states:
        await state.wait()
    for state in states:
        if error := state.actor.error:
            raise failure_after(error, f"{state} failed")
