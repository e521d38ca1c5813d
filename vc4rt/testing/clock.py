"""Virtual time."""

from __future__ import annotations

import math

import trio


class VirtualClock(trio.abc.Clock):
    """Starts at zero, and moves only when `now` is set. Trio reads it several times a step."""

    now = 0.0

    def start_clock(self) -> None:
        pass

    def current_time(self) -> float:
        return self.now

    def deadline_to_sleep_time(self, deadline: float) -> float:
        return 0.0 if deadline <= self.now else math.inf
