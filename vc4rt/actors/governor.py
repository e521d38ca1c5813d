"""When a hot device may launch."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real

from vc4rt.errors import Error, ErrorCode


@dataclass(frozen=True)
class Governor:
    """Holds launches above one temperature until it is below another, in degrees Celsius."""

    hold_above: float = 80.0
    resume_below: float = 70.0
    interval: float = 0.1  # seconds between readings

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, Real):
                raise Error(ErrorCode.INVALID_VALUE, f"{name} must be a number, not {value!r}")
        if not self.resume_below <= self.hold_above:
            message = f"resume_below is {self.resume_below}, over hold_above, {self.hold_above}"
            raise Error(ErrorCode.INVALID_VALUE, message)
        if not self.interval > 0:
            raise Error(ErrorCode.INVALID_VALUE, f"interval is {self.interval}, not above 0")


def is_too_hot(governor: Governor, temperature: float | None, was_too_hot: bool) -> bool:
    if temperature is None:
        return False
    if was_too_hot:
        return temperature >= governor.resume_below
    return temperature > governor.hold_above
