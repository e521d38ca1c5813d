"""A made-up die temperature, as an add-on for any backend."""

from __future__ import annotations

import math
import time
from bisect import bisect_right
from collections.abc import Iterable

import trio

from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.hookspecs import hookimpl

__all__ = ["FakeThermal"]


class FakeThermal:
    """A temperature in degrees Celsius: a base, plus the heat that launches have left.

    The base is ``temperature``, and then each ``(seconds, degrees)`` of ``script`` in turn. Each
    second of a launch adds ``heating`` degrees, which fall by half every ``half_life`` seconds.
    Time is trio's, counted from when the first context opens.
    """

    def __init__(
        self,
        temperature: float = 45.0,
        *,
        script: Iterable[tuple[float, float]] = (),
        heating: float = 0.0,
        half_life: float = 10.0,
    ) -> None:
        try:
            self.temperature = float(temperature)
            self._script = sorted((float(seconds), float(degrees)) for seconds, degrees in script)
            self._heating, self._half_life = float(heating), float(half_life)
        except (TypeError, ValueError) as cause:
            message = f"FakeThermal takes numbers, and a script of (seconds, degrees): {cause}"
            raise Error(ErrorCode.INVALID_VALUE, message) from None
        if not self._half_life > 0:
            raise Error(ErrorCode.INVALID_VALUE, f"half_life is {half_life}, and must be above 0")
        self._clock: trio.abc.Clock | None = None
        self._start = time.monotonic()
        self._heat = (0.0, 0.0)  # degrees, and when; one value, since any thread may read it

    @hookimpl
    def vc4rt_context_opened(self) -> None:
        if (clock := trio.lowlevel.current_clock()) is not self._clock:
            self._clock, self._start, self._heat = clock, clock.current_time(), (0.0, 0.0)

    @hookimpl
    def vc4rt_slice_ended(self, seconds: float) -> None:
        now = self._now()
        self._heat = (self._heat_at(now) + self._heating * seconds, now)

    @hookimpl
    def vc4rt_temperature(self) -> float:
        now = self._now()
        steps = bisect_right(self._script, (now, math.inf))
        return (self._script[steps - 1][1] if steps else self.temperature) + self._heat_at(now)

    def _now(self) -> float:
        return (self._clock.current_time() if self._clock else time.monotonic()) - self._start

    def _heat_at(self, now: float) -> float:
        degrees, since = self._heat
        return degrees * math.exp2((since - now) / self._half_life)
