"""The failures of a scope's commands, which spread among those commands and to no others.

A scope has a `FailureTracker` of its own on each queue that it uses. A command records its failure
in that of its innermost scope, and inherits from all that are around it, the queue's own included.
"""

from __future__ import annotations

from weakref import WeakSet

from vc4rt.actors.failures import Failure, FailureTracker, Source
from vc4rt.errors import CommandCancelledError, Error, root_cause


class ScopeFailures:
    """What a scope has yet to raise. To report a cause on one queue is to report it on all."""

    def __init__(self) -> None:
        self._unreported: dict[Error, Error] = {}  # the first failure of each cause
        self._inherited: dict[Error, dict[Source, None]] = {}  # from outside, by cause
        self._reported_causes: WeakSet[Error] = WeakSet()

    def first_unreported(self) -> Error | None:
        return next(iter(self._unreported.values()), None)

    def record(self, error: Error, source: Source | None) -> None:
        if isinstance(error, CommandCancelledError):
            return
        self._unreported.setdefault(cause := root_cause(error), error)
        if source:
            self._inherited.setdefault(cause, {})[source] = None
        if cause in self._reported_causes:
            self.report(error)

    def report(self, error: Error) -> None:
        self._reported_causes.add(cause := root_cause(error))
        self._unreported.pop(cause, None)
        for tracker, failure in self._inherited.pop(cause, ()):
            tracker.report(failure)  # or else it would fail every later scope too


class ScopeTracker(FailureTracker):
    """A scope's failures on one queue."""

    def __init__(self, in_order: bool, scope: ScopeFailures) -> None:
        super().__init__(in_order)
        self._scope = scope

    def record(self, event: int, epoch: int, error: Error, source: Source | None = None) -> Failure:
        self._scope.record(error, source)
        return super().record(event, epoch, error)

    def report(self, failure: Failure) -> None:
        super().report(failure)
        self._scope.report(failure.error)
