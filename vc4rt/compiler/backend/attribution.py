"""Keeps track of where the code that is being made comes from, and why it is there."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from vc4rt.qpu.location import Location
from vc4rt.qpu.origins import UNKNOWN, Cause, Origin


class Attribution:
    """The base of the builder and the emitter, which give `origin` to all that they make."""

    origin = UNKNOWN

    def move_to(self, location: Location | None) -> None:
        """Code with no location of its own stays with the code before it."""
        if location and location is not self.origin.location and location.in_program.line:
            self.origin = Origin(location, self.origin.cause)

    @contextmanager
    def because(self, cause: Cause) -> Iterator[None]:
        """Name the cause of what is made inside. Of nested causes, the outermost counts."""
        outer = self.origin.cause
        self.origin = Origin(self.origin.location, outer or cause)
        yield
        self.origin = Origin(self.origin.location, outer)
