"""Which of a queue's failures spread to later commands, and which `finish` has yet to report.

A failure spreads along its queue until a wait has reported it. Commands that are enqueued after
that report run as usual. So that the order of the host's calls decides this, and the timing of
messages does not, each command is stamped with the queue's *epoch*. A report starts a new epoch,
and a failure spreads only to commands of the epoch in which it came to light, or an earlier one.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter
from weakref import WeakSet

from vc4rt.errors import CommandCancelledError, Error, root_cause

_COMPACT_AT = 64  # unreported failures, or twice as many as the last compaction left


@dataclass(slots=True, eq=False)
class Failure:
    event: int
    error: Error
    last_epoch: int  # that it spreads to
    waitable: bool = True  # its event still exists, so a wait may yet report it


class FailureTracker:
    """One queue's failures. A *fence* is a command that holds back all later ones."""

    def __init__(self, in_order: bool) -> None:
        self.epoch = 0
        self.in_order = in_order
        self._reported_causes: WeakSet[Error] = WeakSet()
        self._failed_fence: Failure | None = None
        self._for_markers: deque[Failure] = deque()
        self._unreported: dict[Failure, None] = {}
        self._finishing = 0
        self._compact_at = _COMPACT_AT

    def has_reported(self, error: Error) -> bool:
        return root_cause(error) in self._reported_causes

    def record(self, event: int, epoch: int, error: Error, source: Source | None = None) -> Failure:
        """Note that a command of this epoch has just failed, perhaps by inheriting ``source``."""
        if isinstance(error, CommandCancelledError):
            return Failure(event, error, -1)  # only commands that name it in a wait list fail too
        # To report one cause does not excuse another that comes to light later.
        known = root_cause(error) in self._reported_causes
        failure = Failure(event, error, epoch if known else self.epoch)
        if not _covers(self._failed_fence, failure):
            if len(self._unreported) >= self._compact_at and not self._finishing:
                self._compact()
            self._unreported[failure] = None
            latest = self._for_markers[-1] if self._for_markers else None
            if not self.in_order and not _covers(latest, failure):
                self._for_markers.append(failure)
        return failure

    def report(self, failure: Failure) -> None:
        """A wait has raised this failure, so commands enqueued from now on do not inherit it."""
        self._unreported.pop(failure, None)
        self._reported_causes.add(root_cause(failure.error))
        if failure.last_epoch == self.epoch:
            self.epoch += 1

    def event_deleted(self, failure: Failure) -> None:
        failure.waitable = False

    def fence_failed(self, failure: Failure) -> None:
        """Call this for the fences in their order."""
        if failure.last_epoch >= 0 and not _covers(self._failed_fence, failure):
            self._failed_fence = failure

    def behind_fences(self, epoch: int) -> Failure | None:
        """What a command inherits, once all the fences before it have ended."""
        fence = self._failed_fence
        return fence if fence and fence.last_epoch >= epoch else None

    def before_marker(self, event: int, epoch: int) -> Failure | None:
        """What a marker or a barrier inherits, once all the commands before it have ended."""
        spreading = (f for f in self._for_markers if f.event < event and f.last_epoch >= epoch)
        return next(spreading, None)

    def no_marker_before(self, epoch: int) -> None:
        """Forget what only a marker of an earlier epoch could inherit."""
        while self._for_markers and self._for_markers[0].last_epoch < epoch:
            self._for_markers.popleft()

    @contextmanager
    def finishing(self) -> Iterator[int]:
        """Keep every failure while a `finish` waits, and give it the epoch to ask with."""
        self._finishing += 1
        try:
            yield self.epoch
        finally:
            self._finishing -= 1

    def unreported(self, before: int, epoch: int) -> list[Failure]:
        """What a `finish` must report of the events below ``before``, the first to fail first."""
        return [f for f in self._unreported if f.event < before and self._is_owed(f, epoch)]

    def _is_owed(self, failure: Failure, epoch: int) -> bool:
        """In order, a wait for a later command that inherited a failure has reported it too."""
        if not self.in_order or failure.last_epoch >= epoch:
            return True
        return root_cause(failure.error) not in self._reported_causes

    def _compact(self) -> None:
        """Keep a queue that nobody finishes from growing, and change no answer of `finish`."""
        owed = [failure for failure in self._unreported if self._is_owed(failure, self.epoch)]
        orphans = [failure for failure in owed if not failure.waitable]
        if orphans and not self.in_order:
            # One `finish` takes them all. It raises the first, and ends the epoch of the latest.
            kept = (orphans[0], max(orphans, key=attrgetter("last_epoch")))
            owed = [failure for failure in owed if failure.waitable or failure in kept]
        self._unreported = dict.fromkeys(owed)
        self._compact_at = max(2 * len(owed), _COMPACT_AT)


# A tracker whose failures a command can inherit, and its epoch when the command was enqueued.
Stamp = tuple[FailureTracker, int]
# A failure that a command has inherited from outside its scope, and the tracker that has it.
Source = tuple[FailureTracker, Failure]


def _covers(earlier: Failure | None, later: Failure) -> bool:
    """Whether every command that would inherit the later failure inherits the earlier one."""
    return bool(earlier and earlier.event < later.event and earlier.last_epoch >= later.last_epoch)
