"""One enqueued command, as it passes from the host through its queue to the device."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from vc4rt.actors.event import EventActor
from vc4rt.errors import Error
from vc4rt.plugins.contracts import Counters, Job

NO_COUNTERS = Counters()


@dataclass(slots=True, eq=False)
class Command:
    event: EventActor
    queue: int
    label: str
    work: Callable[[], Job] | None  # None for a command that only orders
    wait_for: tuple[EventActor, ...]
    # A failure spreads along a queue only as far as `last_epoch`. The host starts a new epoch when
    # a wait meets a failure, so the order of its calls decides what runs, and timing does not.
    epoch: int
    queued_at: int
    is_launch: bool = False
    is_barrier: bool = False
    gathers: bool = False  # waits for all earlier commands of its queue
    time_limit: float | None = None  # seconds of the device's time

    # Set by the host, at once, so that no message in flight can outrun them.
    stop: Error | None = None  # why it must run no further
    met: bool = False  # a wait has reported its failure
    last_epoch: int = -1  # that its failure spreads to, if it does

    # Set by whoever runs it.
    submitted_at: int | None = None
    started_at: int | None = None
    ended_at: int | None = None
    spent: int = 0  # nanoseconds of the device's time
    counters: Counters = NO_COUNTERS
    output: str = ""

    def __str__(self) -> str:
        return f"{self.label} (event {self.event.id})"
