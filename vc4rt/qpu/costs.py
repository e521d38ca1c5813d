"""Shares a launch's estimated time out among the lines of its source, and their causes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vc4rt.qpu.origins import Cause, Origin
from vc4rt.qpu.source_map import SourceMap
from vc4rt.qpu.timing import Estimate


@dataclass
class Cost:
    file: str
    line: int  # 0 for code that belongs to no source line
    cause: Cause
    seconds: float = 0
    instructions: float = 0
    scatters: bool = False  # some store of it moves under two words a row, on average


def by_line_and_cause(estimate: Estimate) -> list[Cost]:
    """The most expensive comes first."""
    source_map = SourceMap.of(estimate.compiled) if estimate.compiled else SourceMap(())
    costs: dict[tuple[str, int, Cause], Cost] = {}
    for index, origin, share in _shares(estimate, source_map):
        place = origin.location.in_program if origin.location else None
        scatters = bool(estimate.scatters[index]) and origin.cause in (Cause.NONE, Cause.SCATTER)
        cause = Cause.SCATTER if scatters else origin.cause
        key = (place.file, place.line, cause) if place else ("", 0, cause)
        cost = costs.setdefault(key, Cost(*key))
        cost.seconds += share * estimate.costs[index]
        cost.instructions += share * estimate.executions[index]
        cost.scatters |= scatters
    return sorted(costs.values(), key=lambda cost: -cost.seconds)


def _shares(estimate: Estimate, source_map: SourceMap) -> Iterator[tuple[int, Origin, float]]:
    """As gprof does, charge a shared routine to its callers by how often each calls it."""
    callers: dict[int, Sequence[tuple[int | None, float]]] = defaultdict(lambda: [(None, 1)])
    for instructions, calls in source_map.routines:
        counts = {call: runs for call in calls if (runs := int(estimate.executions[call]))}
        if shares := [(call, runs / sum(counts.values())) for call, runs in counts.items()]:
            callers.update(dict.fromkeys(instructions, shares))
    for index in estimate.executions.nonzero()[0].tolist():
        for call, share in callers[index]:
            yield index, source_map.origin(index, call), share
