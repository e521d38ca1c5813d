"""What went wrong in one run."""

from __future__ import annotations

from asyncio import CancelledError
from dataclasses import dataclass

from vc4rt.checking.quoting import quote
from vc4rt.checking.source import raised_at
from vc4rt.testing.errors import Kind, LeakError


@dataclass(frozen=True)
class Finding:
    kind: Kind
    message: str
    places: tuple[object, ...]  # with the kind, these tell one bug from another
    events: tuple[int, ...] = ()  # whose rows of the timeline matter

    def is_like(self, other: Finding | None) -> bool:
        return other is not None and (self.kind, self.places) == (other.kind, other.places)


def first_leaf(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def from_exception(error: BaseException) -> Finding:
    error = first_leaf(error)
    if isinstance(error, LeakError):
        return Finding("leak", str(error), (error.origin,))
    origin = raised_at(error)
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    where = f"\n  at {quote(origin)}" if origin else ""
    if isinstance(error, CancelledError):
        where += "\nTo outlast a cancelled task, use a TaskGroup or gather(return_exceptions=True)."
    return Finding("exception", message + where, (type(error).__qualname__, origin))
