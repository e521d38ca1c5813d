"""Cuts a launch into dispatches, and sizes them for a machine that cannot pause one.

Linux gives up on the firmware after one second, and a kernel's later units may cost far more than
its first. So safety comes from the code: the compiler has either bounded a unit's time, or made
each QPU stop once it has spent a budget. Within that limit a launch starts with one *round*, a unit
for each QPU, and its dispatches grow toward a length that leaves other queues their turns.
"""

from __future__ import annotations

import functools
import math

from vc4rt.videocore.kernels import Plan

BUDGET_MS = 300.0  # at the worst prices; a QPU then still finishes the unit that it is in
SHORTEST_TARGET, LONGEST_TARGET = 0.005, 0.02  # seconds
MOST_GROWTH = 8
MOST_ROUNDS = 1024
MOST_BLIND_ROUNDS = 16  # for code of which nothing is known: its units may then take 50 ms

Shares = tuple[range, ...]  # the units of each QPU


class Backlog:
    """The units of a launch that have yet to run."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._next = 0
        self._returned: Shares = ()

    def __bool__(self) -> bool:
        return self._next < self._plan.layout.units or bool(self._returned)

    def take(self, rounds: int | None) -> Shares:
        """Return what was given back, or else at most ``rounds`` new units for each QPU."""
        if self._returned:
            shares, self._returned = self._returned, ()
            return shares
        plan, first = self._plan, self._next
        count = min(plan.layout.units - first, plan.most_units)
        if rounds:
            count = min(count, min(rounds, safe_rounds(plan)) * plan.layout.qpus)
        self._next += count
        return _dealt(first, self._next, min(plan.layout.qpus, count))

    def give_back(self, shares: Shares) -> None:
        self._returned = shares


@functools.lru_cache(64)  # for small launches, which repeat
def _dealt(first: int, end: int, qpus: int) -> Shares:
    return tuple(range(first + qpu, end, qpus) for qpu in range(qpus))


def safe_rounds(plan: Plan) -> int:
    if plan.layout.metered:
        return MOST_ROUNDS
    if plan.compiled and plan.compiled.unit_microseconds:
        return math.ceil(1000 * BUDGET_MS / plan.compiled.unit_microseconds)
    return MOST_BLIND_ROUNDS


def next_rounds(rounds: int, elapsed: float, wanted: float) -> int:
    """Return the rounds to run next, given that the last ``rounds`` took ``elapsed`` seconds."""
    target = min(max(wanted, SHORTEST_TARGET), LONGEST_TARGET)
    growth = MOST_GROWTH if elapsed * MOST_GROWTH <= target else target / elapsed
    return min(max(int(rounds * growth), 1), MOST_ROUNDS)
