"""Where in a program's source an instruction comes from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Location:
    """A place in a function, with the chain of calls through which it was inlined."""

    file: str
    line: int  # 0 where the optimiser has merged the code of several lines
    column: int = 0
    function: str = ""
    caller: Location | None = None  # the call of `function`, or None in the kernel itself
    builtin: bool = False  # `function` is one of OpenCL's, emulated by the library; it has no line

    def chain(self) -> Iterator[Location]:
        """Yield this place and then each call, out to the kernel."""
        place: Location | None = self
        while place:
            yield place
            place = place.caller

    @property
    def in_program(self) -> Location:
        """The innermost place that is in the program's own source."""
        return next((place for place in self.chain() if not place.builtin), self)

    def __str__(self) -> str:
        place = self.in_program
        return ":".join([place.file, *(str(n) for n in (place.line, place.column) if n)])
