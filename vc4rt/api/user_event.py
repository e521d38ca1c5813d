"""Events that the host ends."""

from __future__ import annotations

from typing import TYPE_CHECKING

from vc4rt.api.event import Event
from vc4rt.constants import CommandType, Status
from vc4rt.core import checks
from vc4rt.core.event import UserEventState
from vc4rt.errors import Error, ErrorCode

if TYPE_CHECKING:
    from vc4rt.api.context import Context


class UserEvent(Event):
    """An event that the host ends. Releasing or dropping it unset fails whatever waits on it."""

    _state: UserEventState

    def __init__(self, context: Context, state: UserEventState) -> None:
        super().__init__(context, None, CommandType.USER, state)
        state.announce()

    def complete(self) -> None:
        self.set_status(Status.COMPLETE)

    def fail(self, code: int = ErrorCode.INVALID_OPERATION) -> None:
        """End with this negative code, so that nothing which waits on it runs."""
        if code == Status.COMPLETE:
            raise Error(ErrorCode.INVALID_VALUE, "code is 0, and must be negative")
        self.set_status(code)

    def set_status(self, status: int) -> None:
        self._state.check()
        if (status := checks.integer(status, "status", -(1 << 31))) > Status.COMPLETE:
            message = f"status is {status}, and must be COMPLETE or negative"
            raise Error(ErrorCode.INVALID_VALUE, message)
        if self._state.is_set:
            raise Error(ErrorCode.INVALID_OPERATION, f"{self} has already been set")
        self._state.set(Error(status, f"{self} was set to fail") if status else None)
