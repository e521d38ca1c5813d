"""Holds each command of a queue until everything that it waits on has completed."""

from __future__ import annotations

import math
from collections import OrderedDict, deque
from dataclasses import dataclass

from vc4rt.actors.command import Command, EventStatus
from vc4rt.actors.failures import Failure, FailureTracker
from vc4rt.actors.mailbox import Actor, Endpoint, Message
from vc4rt.actors.messages import (
    Announce,
    Close,
    Drain,
    Drained,
    End,
    Enqueue,
    Run,
    Stop,
    Subscribe,
    Unsubscribe,
)
from vc4rt.actors.system import System
from vc4rt.constants import Status
from vc4rt.errors import Error, failure_after


@dataclass(slots=True, eq=False)
class _Entry:
    command: Command
    blockers: int = 1  # one of them is the enqueue itself
    decided: bool = False  # it has gone to the device, or its event has been told to end
    ended: bool = False
    behind: list[_Entry] | None = None  # for a fence, the commands up to the next one


class QueueActor(Actor):
    """A *fence* holds back all later commands: a barrier, or any command of an in-order queue.

    Each command counts what blocks it: its wait list's events, the fence before it and, for a
    marker or a barrier with no wait list, the earlier commands.
    """

    kind = "queue"

    def __init__(self, system: System, id: int, in_order: bool) -> None:
        super().__init__(system, id)
        self.in_order = in_order
        self.failures = FailureTracker(in_order)
        self._system = system
        self._pending: OrderedDict[int, _Entry] = OrderedDict()
        self._waiting_on: dict[EventStatus, dict[_Entry, None]] = {}
        self._fences: deque[_Entry] = deque()
        self._markers: deque[_Entry] = deque()  # and barriers, that wait for all earlier commands
        self._drains: OrderedDict[Endpoint, Drain] = OrderedDict()
        self._closed = False

    def receive(self, message: Message) -> None:
        if type(message) is Enqueue:
            self._admit(message.command)
        elif type(message) is Announce:
            self._event_ended(message.event)
        elif type(message) is Stop:
            self._stop(message)
        elif type(message) is Drain:
            self._drains[message.reply_to] = message
            self._release_markers()
        elif type(message) is Unsubscribe:
            self._drains.pop(message.subscriber, None)
        elif type(message) is Close:
            self._closed = True
        if self._closed and not self._pending:
            self.done = True

    def _admit(self, command: Command) -> None:
        if command.event.done:  # the device halted first
            return
        entry = self._pending[command.event.id] = _Entry(command)
        for event in command.wait_for:
            self._wait_on(event, entry)
        if self._fences:
            behind = self._fences[-1].behind
            assert behind is not None
            behind.append(entry)
            entry.blockers += 1
        else:
            self._inherit_from_fences(entry)
        if self.in_order or command.is_barrier:
            entry.behind = []
            self._fences.append(entry)
        if command.waits_for_all and not self.in_order:
            self._markers.append(entry)
            self._release_markers()
        else:
            self._unblock(entry)

    def _wait_on(self, event: EventStatus, entry: _Entry) -> None:
        if event.done:
            if event.error:
                self._fail_after(entry, event.id, event.error)
            return
        if event not in self._waiting_on:
            self._waiting_on[event] = {}
            if event.id not in self._pending:  # a queue hears of its own commands anyway
                self._system.send(self, event, Subscribe(self, Status.COMPLETE))
        self._waiting_on[event][entry] = None
        entry.blockers += 1

    def _unblock(self, entry: _Entry) -> None:
        entry.blockers -= 1
        if entry.blockers or entry.decided:
            return
        command, system = entry.command, self._system
        if command.stop:
            self._end(entry, command.stop)
            return
        command.submitted_at = system.now()
        if command.work:
            entry.decided = True
            system.send(self, system.device, Run(command))
        else:
            command.started_at = command.ended_at = command.submitted_at
            self._end(entry, None)

    def _end(self, entry: _Entry, error: Error | None) -> None:
        if not entry.decided:
            entry.decided = True
            self._system.send(self, entry.command.event, End(error))

    def _fail_after(self, entry: _Entry, failed: int, error: Error) -> None:
        message = f"{entry.command} did not run, because event {failed} failed"
        self._end(entry, entry.command.stop or failure_after(error, message))

    def _inherit_from_fences(self, entry: _Entry) -> None:
        for tracker, epoch in entry.command.stamps:
            if failure := tracker.behind_fences(epoch):
                self._inherit(entry, tracker, failure)

    def _inherit_from_all(self, marker: _Entry) -> None:
        for tracker, epoch in marker.command.stamps:
            if failure := tracker.before_marker(marker.command.event.id, epoch):
                self._inherit(marker, tracker, failure)

    def _inherit(self, entry: _Entry, tracker: FailureTracker, earlier: Failure) -> None:
        command = entry.command
        if tracker is not command.tracker and not (entry.decided or command.stop):
            command.source = tracker, earlier
        self._fail_after(entry, earlier.event, earlier.error)

    def _stop(self, message: Stop) -> None:
        if entry := self._pending.get(message.command.event.id):
            if entry.decided:
                self._system.send(self, self._system.device, message)
            self._end(entry, message.command.stop)

    def _event_ended(self, event: EventStatus) -> None:
        if self._waiting_on:
            for waiting in self._waiting_on.pop(event, ()):
                if event.error:
                    self._fail_after(waiting, event.id, event.error)
                self._unblock(waiting)
        if entry := self._pending.pop(event.id, None):
            self._retire(entry)

    def _retire(self, entry: _Entry) -> None:
        entry.ended = entry.decided = True
        command = entry.command
        if command.event.error:
            self._forget_waits(entry)
            oldest = self._markers[0].command if self._markers else command
            for tracker, epoch in oldest.stamps:
                tracker.no_marker_before(epoch)
        command.wait_for = ()
        fences = self._fences
        while fences and fences[0].ended:  # in turn, so that nothing overtakes running work
            self._lift(fences.popleft())
        if self._markers or self._drains:
            self._release_markers()

    def _forget_waits(self, entry: _Entry) -> None:
        for event in entry.command.wait_for:
            if (waiting := self._waiting_on.get(event)) is None:
                continue
            waiting.pop(entry, None)
            if not waiting:
                del self._waiting_on[event]
                if event.id not in self._pending:
                    self._system.send(self, event, Unsubscribe(self))

    def _lift(self, fence: _Entry) -> None:
        if fence.command.failure:
            fence.command.tracker.fence_failed(fence.command.failure)
        behind, fence.behind = fence.behind, None
        for entry in behind or ():
            self._inherit_from_fences(entry)
            self._unblock(entry)

    def _release_markers(self) -> None:
        """Let go the markers, barriers and `finish` calls that nothing earlier holds any more."""
        oldest = next(iter(self._pending), math.inf)
        while self._markers and self._markers[0].command.event.id <= oldest:
            entry = self._markers.popleft()
            self._inherit_from_all(entry)
            self._unblock(entry)
        while self._drains and next(iter(self._drains.values())).before <= oldest:
            self._answer(self._drains.popitem(last=False)[1])

    def _answer(self, drain: Drain) -> None:
        unreported = self.failures.unreported(drain.before, drain.epoch)
        self._system.send(self, drain.reply_to, Drained(unreported))

    def _crashed(self, cause: Exception) -> None:
        super()._crashed(cause)
        self._pending.clear()
        self.done = self._closed
        while self._drains:
            self._answer(self._drains.popitem(last=False)[1])
