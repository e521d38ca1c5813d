"""Check mode in one context: whether it is on, when commands start, and who hears of findings."""

from __future__ import annotations

import os
import warnings
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

import trio

from vc4rt.actors.failures import FailureTracker
from vc4rt.actors.system import System
from vc4rt.checking.borrows import Borrow
from vc4rt.checking.commands import CheckedJob, CommandChecker
from vc4rt.errors import CheckError, Error, ErrorCode
from vc4rt.plugins.contracts import Job
from vc4rt.plugins.observations import CommandInfo

_HOLD_SECONDS = 0.05
_MOST_UNSEEN = 16


def is_wanted(check: object = None) -> bool:
    """``check`` is the user's argument, for which None stands for ``VC4RT_CHECK``."""
    if check is None:
        if (setting := os.environ.get("VC4RT_CHECK", "")) not in ("", "0", "1"):
            raise Error(ErrorCode.INVALID_VALUE, f"VC4RT_CHECK must be 0 or 1, not {setting!r}")
        return setting == "1"
    if not isinstance(check, bool):
        raise Error(ErrorCode.INVALID_VALUE, f"check must be True, False or None, not {check!r}")
    return check


class CheckMode:
    """A transfer, and all that is enqueued after it, starts once the host waits, or soon after.

    A host that changes the array too early is then caught on every run, however quick the device.
    """

    def __init__(self, system: System, checker: CommandChecker) -> None:
        self._system, self._checker = system, checker
        self._hold: Future[None] | None = None
        self._first_held = 0
        self._timer = trio.CancelScope()
        self._findings: deque[tuple[CheckError, FailureTracker]] = deque(maxlen=_MOST_UNSEEN)

    def job(self, command: CommandInfo, work: Callable[[], Job] | None) -> Job:
        held = self._hold if command.id >= self._first_held else None
        return CheckedJob(self._checker, command, work, held)

    def borrowed(self, event: int, borrow: Borrow) -> None:
        self._checker.borrows.add(event, borrow)
        if self._hold is None and not self._system.scheduler.inspects:  # which tries every delay
            self._hold, self._first_held, self._timer = Future(), event, trio.CancelScope()
            self._system.nursery.start_soon(self._release_later, self._timer)

    def ended(self, event: int) -> None:
        self._checker.borrows.pop(event, None)

    def found(self, error: CheckError, tracker: FailureTracker) -> None:
        self._findings.append((error, tracker))

    def release(self) -> None:
        hold, self._hold = self._hold, None
        if hold is not None:
            self._timer.cancel()
            hold.set_result(None)

    def warn_of_unseen(self) -> None:
        """A program that forgets to order a command may well forget to wait for it too."""
        for error, tracker in self._findings:
            if not tracker.has_reported(error):
                message = f"check mode failed a command that nothing waited for: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)

    async def _release_later(self, timer: trio.CancelScope) -> None:
        with timer:
            await trio.sleep(_HOLD_SECONDS)
            self.release()
