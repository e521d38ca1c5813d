"""Sizes the dispatches of a machine that cannot pause one.

Linux gives up on the firmware after one second, and nothing says how long a unit of work takes
until some have run. So start with one *round*, a unit for each QPU, and grow toward a target
that leaves a wide margin for later units that cost more.
"""

from __future__ import annotations

SHORTEST_TARGET, LONGEST_TARGET = 0.005, 0.02  # seconds
MOST_GROWTH = 8
MOST_ROUNDS = 1024  # however cheap they were: a kernel may do nothing for its first work-items


def next_rounds(rounds: int, elapsed: float, wanted: float) -> int:
    """Return the rounds to run next, given that the last ``rounds`` took ``elapsed`` seconds."""
    target = min(max(wanted, SHORTEST_TARGET), LONGEST_TARGET)
    growth = MOST_GROWTH if elapsed * MOST_GROWTH <= target else target / elapsed
    return min(max(int(rounds * growth), 1), MOST_ROUNDS)
