"""Reads the die temperature from whichever plugin can tell."""

from __future__ import annotations

import math

import pluggy

from vc4rt import log


def read_temperature(hook: pluggy.HookRelay) -> float | None:
    """In degrees Celsius. A sensor that fails, or gives no number, is one that cannot tell."""
    try:
        if (reading := hook.vc4rt_temperature()) is None:
            return None
        if not math.isfinite(reading):
            raise ValueError(f"the reading is {reading}")
        return float(reading)
    except Exception as cause:
        log.warning("temperature_failed", error=f"{type(cause).__name__}: {cause}")
        return None
