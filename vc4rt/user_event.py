"""Events that the host ends."""

from __future__ import annotations

from typing import TYPE_CHECKING

from vc4rt import checks, log
from vc4rt.actors.command import NO_COUNTERS
from vc4rt.actors.mailbox import HOST
from vc4rt.actors.messages import End
from vc4rt.constants import CommandType, Status
from vc4rt.errors import Error, ErrorCode
from vc4rt.event import Event
from vc4rt.plugins.observations import CommandInfo, Outcome, find_origin

if TYPE_CHECKING:
    from vc4rt.context import Context


class UserEvent(Event):
    """An event that the host ends. Releasing or dropping it unset fails whatever waits on it."""

    _urgent = True

    def __init__(self, context: Context) -> None:
        super().__init__(context, None, CommandType.USER)
        session, actor = self._session, self._actor
        if session.watches_commands:
            info = CommandInfo(
                self.id, CommandType.USER, "user", None, False, (), (), find_origin()
            )
            notify, hook = session.system.notify, session.hook
            notify(hook.vc4rt_command_enqueued, command=info)
            actor.on_end = lambda: notify(
                hook.vc4rt_command_ended,
                command=info,
                outcome=Outcome(actor.error, None, NO_COUNTERS),
            )

    def __str__(self) -> str:
        return f"user event {self.id}"

    @property
    def _set(self) -> End | None:
        return self._actor.verdict

    @property
    def status(self) -> int:
        if self._set is None:
            return super().status
        return self._set.error.code if self._set.error else Status.COMPLETE

    @property
    def error(self) -> Error | None:
        return self._set.error if self._set else super().error

    def complete(self) -> None:
        self.set_status(Status.COMPLETE)

    def fail(self, code: int = ErrorCode.INVALID_OPERATION) -> None:
        """End with this negative code, so that nothing which waits on it runs."""
        if code == Status.COMPLETE:
            raise Error(ErrorCode.INVALID_VALUE, "code is 0, and must be negative")
        self.set_status(code)

    def set_status(self, status: int) -> None:
        self._check()
        if (status := checks.integer(status, "status", -(1 << 31))) > Status.COMPLETE:
            message = f"status is {status}, and must be COMPLETE or negative"
            raise Error(ErrorCode.INVALID_VALUE, message)
        if self._set:
            raise Error(ErrorCode.INVALID_OPERATION, f"{self} has already been set")
        self._stop(Error(status, f"{self} was set to fail") if status else None)

    def _stop(self, error: Error | None) -> None:
        if not self._set and not self._actor.done:
            self._actor.verdict = End(error)
            self._session.system.send(HOST, self._actor, self._actor.verdict)

    def _last_released(self) -> None:
        if not self._set and not self._actor.done:
            log.warning("user_event_abandoned", context=self._session.system.id, event_id=self.id)
            how = "released" if self._cause == "released" else "dropped"
            self._stop(Error(ErrorCode.INVALID_EVENT, f"{self} was {how} before it was set"))
        super()._last_released()
