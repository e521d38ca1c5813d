"""One enqueued command, as it passes from the host through its queue to the device."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from vc4rt.actors.failures import Failure, FailureTracker, Source, Stamp
from vc4rt.actors.mailbox import Actor
from vc4rt.constants import Status
from vc4rt.errors import Error
from vc4rt.plugins.contracts import Counters, Job

NO_COUNTERS = Counters()


class EventStatus(Actor):
    """What anyone may read of an event's actor. Once it is `done`, this never changes."""

    __slots__ = ("error", "reached")
    reached: Status
    error: Error | None


@dataclass(slots=True, eq=False)
class Command:
    event: EventStatus
    queue: int
    label: str
    work: Callable[[], Job] | None  # None for a command that only orders
    wait_for: tuple[EventStatus, ...]
    stamps: tuple[Stamp, ...]  # its queue's, then its scopes'. The last takes its own failure.
    queued_at: int
    is_launch: bool = False
    is_barrier: bool = False
    waits_for_all: bool = False  # waits for all earlier commands of its queue
    time_limit: float | None = None  # seconds of the device's time

    # Set by the host, at once, so that no message in flight can outrun it.
    stop: Error | None = None  # why it must run no further

    # Set by whoever runs it.
    submitted_at: int | None = None
    started_at: int | None = None
    ended_at: int | None = None
    spent: int = 0  # nanoseconds of the device's time
    counters: Counters = NO_COUNTERS
    output: str = ""
    source: Source | None = None
    failure: Failure | None = None  # set as its event fails

    @property
    def tracker(self) -> FailureTracker:
        return self.stamps[-1][0]

    def __str__(self) -> str:
        return f"{self.label} (event {self.event.id})"
