"""Check mode between commands: an add-on that follows them, and jobs that fail on its word."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from concurrent.futures import Future

from vc4rt.checking.borrows import Borrow, Borrows
from vc4rt.checking.order import Order
from vc4rt.checking.quoting import quote
from vc4rt.checking.races import RaceDetector
from vc4rt.constants import CommandType
from vc4rt.errors import CheckError, ErrorCode
from vc4rt.plugins.contracts import Counters, Job
from vc4rt.plugins.hookspecs import hookimpl
from vc4rt.plugins.observations import CommandInfo, ObjectInfo
from vc4rt.plugins.pending import after_both

_LAUNCHES = (CommandType.NDRANGE_KERNEL, CommandType.TASK)


class CommandChecker:
    """One context's. Under the explorer, which finds races itself, it is no add-on."""

    def __init__(self, finds_races: bool) -> None:
        self.borrows = Borrows()
        self.finds_races = finds_races
        self._order = Order()
        self._races = RaceDetector()
        self._unchecked: set[str] = set()

    @hookimpl
    def vc4rt_command_enqueued(self, command: CommandInfo) -> None:
        self._races.enqueued(self._order.add(command))

    @hookimpl
    def vc4rt_command_cancelled(self, event: int) -> None:
        self._order.host_cancelled(event)

    @hookimpl
    def vc4rt_command_ended(self, command: CommandInfo) -> None:
        if command.queue is None:
            self._order.set_by_host(command.id)
        self._order.end(command.id)

    @hookimpl
    def vc4rt_waited(self, event: int | None, queue: int | None, before: int) -> None:
        if event is not None:
            self._order.host_waited(event)
        elif queue is not None:
            self._order.host_finished(queue, before)

    @hookimpl
    def vc4rt_races_waived(self, allocation: int) -> None:
        self._races.waive(allocation)

    @hookimpl
    def vc4rt_object_deleted(self, info: ObjectInfo) -> None:
        self._order.forget(info.id)
        self._races.forget(info.id)

    def has_run(self, command: CommandInfo, counters: Counters) -> None:
        """Raise `CheckError` if the command raced with an earlier one."""
        is_unseen = command.type in _LAUNCHES and counters.footprints is None
        if is_unseen and command.label not in self._unchecked:
            self._unchecked.add(command.label)
            cause = "only the backend qpu_sim does that, and only for compiled kernels"
            message = f"kernel {command.label} is not checked inside: {cause}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        if self.finds_races and (race := self._races.ran(self._order.start(command.id), counters)):
            raise CheckError(ErrorCode.INVALID_OPERATION, f"race between commands: {race.message}")


class CheckedJob:
    """A command's own job, if it has one, with the checks before and after it.

    It does not start before ``held`` is done.
    """

    def __init__(
        self,
        checker: CommandChecker,
        command: CommandInfo,
        work: Callable[[], Job] | None,
        held: Future[None] | None,
    ) -> None:
        self._checker, self._command = checker, command
        self._job = work() if work else None
        self._borrow = checker.borrows.get(command.id)
        self._has_started = self._has_ended = False
        self.pending = after_both(held, getattr(self._job, "pending", None))

    @property
    def quick(self) -> bool:
        return self._job is None or self._job.quick

    @property
    def counters(self) -> Counters:
        return self._job.counters if self._job else Counters()

    @property
    def output(self) -> str:
        return self._job.output if self._job else ""

    def advance(self, seconds: float) -> bool:
        if not self._has_started and self._borrow and self._borrow.is_target:
            self._check(self._borrow)
        self._has_started = True
        self._has_ended = self._job is None or self._job.advance(seconds)
        if self._has_ended and self._borrow and not self._borrow.is_target:
            self._check(self._borrow)
        return self._has_ended

    def close(self) -> None:
        counters = self.counters
        if self._job:
            self._job.close()
        self._checker.borrows.end(self._command.id)
        if self._has_ended:
            self._checker.has_run(self._command, counters)

    def _check(self, borrow: Borrow) -> None:
        if borrow.has_changed:
            command, role = self._command, "fill" if borrow.is_target else "read"
            raise CheckError(
                ErrorCode.INVALID_OPERATION,
                "the host changed an array that a pending transfer has borrowed\n"
                f"  {command.label} (event {command.id}) on queue {command.queue} had yet to "
                f"{role} its array of {borrow.array.nbytes} bytes\n    {quote(command.origin)}\n"
                "Wait for the transfer before you change the array, or give each its own array.",
            )
