"""Everything that the actors say to each other."""

from __future__ import annotations

from dataclasses import dataclass

from vc4rt.actors.command import Command, EventStatus
from vc4rt.actors.failures import Failure
from vc4rt.actors.mailbox import Endpoint, Message
from vc4rt.constants import Status
from vc4rt.errors import Error


@dataclass(slots=True)
class Enqueue(Message):
    """Host to queue."""

    command: Command


@dataclass(slots=True)
class Run(Message):
    """Queue to device: everything that the command waits on is complete."""

    command: Command


@dataclass(slots=True)
class Stop(Message):
    """Host to queue, and on to the device if the command is there: end it with ``command.stop``."""

    command: Command


@dataclass(slots=True)
class Resume(Message):
    """Device to itself: what the command's job was waiting for has happened."""

    command: Command


@dataclass(slots=True)
class Drain(Message):
    """Host to queue: answer once the commands with ids below ``before`` have ended."""

    reply_to: Endpoint
    before: int
    epoch: int


@dataclass(slots=True)
class Drained(Message):
    """Queue to waiter, with the failures that no wait has reported."""

    failures: list[Failure]


@dataclass(slots=True)
class Close(Message):
    """Host to queue: no more commands will come."""


@dataclass(slots=True)
class Halt(Message):
    """To the device: stop for good, and fail every unfinished event."""

    error: Error


@dataclass(slots=True)
class Advance(Message):
    """Device to event."""

    status: Status


@dataclass(slots=True)
class End(Message):
    """To an event. The first one counts."""

    error: Error | None


@dataclass(slots=True)
class Subscribe(Message):
    """To an event: announce once, when ``status`` is reached or passed, or on failure."""

    subscriber: Endpoint
    status: Status


@dataclass(slots=True)
class Unsubscribe(Message):
    """To an event or a queue: this subscriber has stopped waiting."""

    subscriber: Endpoint


@dataclass(slots=True)
class Announce(Message):
    """Event to subscriber. ``status`` is the one subscribed to, or else the error code."""

    event: EventStatus
    status: int
