"""Looks for a shorter schedule that shows the same bug."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from vc4rt.testing.faults import EFFECTS, kind_of
from vc4rt.testing.run import Result
from vc4rt.testing.schedule import Step
from vc4rt.testing.strategies import Chooser, Follow

Runner = Callable[[Chooser], Result]

_BUDGET = 100_000  # steps, so that the result is the same on any machine


def shrink(run: Runner, failed: Result, overhead: int = 0) -> Result:
    """``overhead`` is what a run costs apart from its steps, also in steps."""
    return _Shrinker(run, failed, overhead).shrink()


class _Shrinker:
    def __init__(self, run: Runner, failed: Result, overhead: int) -> None:
        self._run = run
        self._overhead = overhead
        self._best = failed
        self._budget = _BUDGET

    def shrink(self) -> Result:
        if self._best.entries:
            self._start_afresh()
        size = len(self._best.entries) // 2
        while size:
            self._drop_chunks(size)
            size //= 2
        self._try_each({**self._best.entries, step: 1} for step in list(self._best.entries))
        return self._best

    def _start_afresh(self) -> None:
        """Most bugs need only one fault or hold, which may be no part of this schedule."""
        faults = {step: 1 for step in self._best.entries if kind_of(step.name) in EFFECTS}
        for base in ({}, faults) if faults else ({},):
            record = self._try(base).record
            if not base:
                self._try_each(
                    {Step(fault.name, ordinal): 1}
                    for fault in faults
                    for ordinal in range(1, record.chances.get(fault.name, 0) + 1)
                )
        if len(record.moves) * self._overhead < _BUDGET // 2:
            self._try_each(({**faults, move.step: 1} for move in record.moves), _BUDGET // 2)

    def _drop_chunks(self, size: int) -> None:
        end = len(self._best.entries)
        while end > 0 and self._budget > 0:
            entries = list(self._best.entries.items())
            start = max(end - size, 0)
            self._try(dict(entries[:start] + entries[end:]))
            end = min(start, len(self._best.entries))

    def _try_each(self, candidates: Iterable[Mapping[Step, int]], reserve: int = 0) -> None:
        for entries in candidates:
            if self._budget <= reserve:
                return
            if _size(entries) < _size(self._best.entries):
                self._try(entries)

    def _try(self, entries: Mapping[Step, int]) -> Result:
        result = self._run(Follow(entries))
        self._budget -= len(result.record.moves) + self._overhead
        same = result.finding and result.finding.is_like(self._best.finding)
        if same and _size(result.entries) < _size(self._best.entries):
            self._best = result
        return result


def _size(entries: Mapping[Step, int]) -> tuple[int, int]:
    return len(entries), sum(entries.values())
