"""An event's status, and the subscribers that hear of it."""

from __future__ import annotations

from collections.abc import Callable

from vc4rt.actors.command import EventStatus
from vc4rt.actors.mailbox import HOST, Actor, Endpoint, Mailbox, Message
from vc4rt.actors.messages import Advance, Announce, End, Subscribe, Unsubscribe
from vc4rt.actors.system import System
from vc4rt.constants import Status
from vc4rt.errors import Error

_QUEUED, _COMPLETE = Status.QUEUED, Status.COMPLETE


class EventActor(EventStatus):
    __slots__ = ("_subscribers", "_system", "_watched", "host_result", "on_end")
    kind = "event"

    def __init__(self, system: System, id: int, queue: Endpoint | None) -> None:
        Actor.__init__(self, system, id)
        self._system = system
        self.reached = _QUEUED if queue else Status.SUBMITTED
        self.error = None
        # How the host has ended a user event. It is set at once, so that no halt outruns it.
        self.host_result: End | None = None
        self.on_end: Callable[[], None] | None = None  # runs before any subscriber hears
        self._subscribers: dict[Endpoint, Status] = {queue: _COMPLETE} if queue else {}
        self._watched = False  # someone has asked for an earlier status than COMPLETE
        system.unfinished[id] = self

    async def wait_for(self, status: Status) -> None:
        """For a task of the host: subscribe, and sleep until the announcement."""
        system = self._system
        waiter = Mailbox(next(system.endpoint_ids))
        system.send(HOST, self, Subscribe(waiter, status))
        try:
            await waiter.wait()
        except BaseException:
            system.send(HOST, self, Unsubscribe(waiter))
            raise

    def deliver(self, message: Message) -> None:
        if type(message) is Subscribe and message.status is _COMPLETE and not self.done:
            # It needs no answer before the `End`, which will wake the task to read both.
            self._messages.append(message)
        else:
            Actor.deliver(self, message)

    def receive(self, message: Message) -> None:
        if type(message) is End:
            if not self.done:
                self._end((self.host_result or message).error)
        elif type(message) is Advance:
            if not self.done:
                self._advance(message.status)
        elif type(message) is Subscribe:
            if self.done or self.reached <= message.status:
                self._announce(message.subscriber, message.status)
            else:
                self._subscribers[message.subscriber] = message.status
                self._watched |= message.status is not _COMPLETE
        elif type(message) is Unsubscribe:
            self._subscribers.pop(message.subscriber, None)

    def _advance(self, status: Status) -> None:
        self.reached = status
        if self._watched:
            for subscriber, wanted in self._in_order():
                if wanted >= status:
                    del self._subscribers[subscriber]
                    self._announce(subscriber, wanted)

    def _end(self, error: Error | None) -> None:
        self.error = error
        if error is None:
            self.reached = _COMPLETE
        self.done = True
        on_end, self.on_end = self.on_end, None
        try:
            if on_end:
                on_end()
        finally:
            for subscriber, wanted in (
                self._in_order() if self._watched else self._subscribers.items()
            ):
                self._announce(subscriber, wanted)
            self._subscribers.clear()
            self._system.event_ended(self)

    def _in_order(self) -> list[tuple[Endpoint, Status]]:
        """By status, and then as they subscribed."""
        return sorted(self._subscribers.items(), key=lambda item: -item[1])

    def _announce(self, subscriber: Endpoint, wanted: Status) -> None:
        status = self.error.code if self.error else wanted
        self._system.send(self, subscriber, Announce(self, status))
