"""The event of a command, which holds all that the command uses from its enqueue to its end."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import trio

from vc4rt import log
from vc4rt.actors.command import Command, EventStatus
from vc4rt.actors.failures import Stamp
from vc4rt.checking.borrows import Borrow
from vc4rt.constants import CommandType, Status
from vc4rt.core.checks import Array
from vc4rt.core.event import EventState
from vc4rt.core.lifetime import State
from vc4rt.core.maps import Map, MapTable
from vc4rt.core.queue import QueueState
from vc4rt.core.scope import ENTERED, ScopeState, outside_scopes, scopes_around_caller
from vc4rt.errors import (
    CheckError,
    CommandCancelledError,
    DeadlineError,
    DependencyError,
    Error,
    ErrorCode,
    copy_of,
)
from vc4rt.plugins.contracts import Counters, Job
from vc4rt.plugins.observations import Access, Box, CommandInfo, Outcome, Times, find_origin

_LABELS = {type: type.name.lower() for type in CommandType}
_BARRIER = CommandType.BARRIER
_MARKERS = frozenset({CommandType.MARKER, _BARRIER})


class CommandState(EventState):
    urgent = False

    _held: Sequence[State] = ()
    _scopes: Sequence[ScopeState] = ()
    _map: tuple[MapTable, Map] | None = None  # that it makes
    _observed: CommandInfo | None = None
    _logged = False

    def __init__(
        self,
        queue: QueueState,
        type: CommandType,
        work: Callable[[], Job] | None,
        waits: tuple[EventStatus, ...],
        kernel: str | None,
        time_limit: float | None,
    ) -> None:
        EventState.__init__(self, queue.context, queue.actor)
        self._queue, self._type = queue, type
        label, now = kernel or _LABELS[type], self.session.system.now()
        stamps: tuple[Stamp, ...] = ((queue.failures, queue.failures.epoch),)
        if ENTERED.get():
            self._scopes = scopes_around_caller(self.session)
            trackers = [scope.tracker(queue.failures) for scope in self._scopes]
            stamps += tuple((each, each.epoch) for each in trackers)
        command = Command(self.actor, queue.id, label, work, waits, stamps, now)
        if kernel:
            command.is_launch, command.time_limit = True, time_limit
        elif type in _MARKERS:
            command.is_barrier, command.waits_for_all = type is _BARRIER, not waits
        self._command = command

    @property
    def counters(self) -> Counters:
        return self._command.counters

    @property
    def output(self) -> str:
        return self._command.output

    @property
    def times(self) -> Times | None:
        c = self._command
        if c.submitted_at is None or c.started_at is None or c.ended_at is None:
            return None
        return Times(c.queued_at, c.submitted_at, c.started_at, c.ended_at)

    def enqueue(
        self,
        held: Sequence[State],
        accesses: Callable[[], Iterable[Access]],
        timeout: float | None,
        unmaps: int | None,
    ) -> None:
        """Submit it. Its end lets go of ``held``, for which the caller has called `hold`."""
        session, command, queue = self.session, self._command, self._queue
        self._held = held
        self.hold()
        self.actor.on_end = self._ended
        if session.watches_commands:
            waits = tuple(wait.id for wait in command.wait_for)
            order = (queue.id, queue.actor.in_order, waits)
            self._observed = CommandInfo(
                self.id, self._type, command.label, *order, (*accesses(),), find_origin(), unmaps
            )
            session.system.notify(session.hook.vc4rt_command_enqueued, command=self._observed)
            if session.check_mode and (command.work or self._observed.is_map):
                command.work = partial(session.check_mode.job, self._observed, command.work)
        if log.enabled():
            self._logged = True
            log.debug("command_enqueued", **self._log_fields())
        queue.submit(command)
        for scope in self._scopes:
            scope.command_enqueued(self)
        if timeout is not None:
            deadline = trio.current_time() + timeout
            session.system.nursery.start_soon(self._expire, deadline, timeout, self.handle())

    def reads_into(self, array: Array, box: Box | None = None) -> None:
        self.array = array
        if mode := self.session.check_mode:
            mode.borrowed(self.id, Borrow(array, box, is_target=True))

    def writes_from(self, array: Array, box: Box | None = None) -> None:
        if mode := self.session.check_mode:
            mode.borrowed(self.id, Borrow(array, box, is_target=False))

    def makes_map(self, table: MapTable, map: Map) -> None:
        """The map is live from now, and ends again if this command fails."""
        map.command, self.array, self._map = self.id, map.array, (table, map)
        table.add(map)
        if map.fetch and (mode := self.session.check_mode):
            mode.borrowed(self.id, Borrow(map.data, None, is_target=True))

    def flush(self) -> None:
        self._queue.flush_to_wait()

    @trio.lowlevel.enable_ki_protection
    def cancel(self) -> None:
        message = f"{self._command} was cancelled"
        self._stop(CommandCancelledError(ErrorCode.INVALID_OPERATION, message))
        self.session.system.notify(self.session.hook.vc4rt_command_cancelled, event=self.id)

    async def cancel_and_wait(self) -> None:
        """Cancel it, and see it end even if this task is being cancelled."""
        self.cancel()
        with trio.CancelScope(shield=True):
            await self.wait_for(Status.COMPLETE)
        if self.session.watches_waits:
            self.session.waited(event=self.id)

    @trio.lowlevel.enable_ki_protection
    async def complete(self, *, borrows: bool = False) -> None:
        """Wait for a command that nobody else can see, and cancel it if the wait is cancelled."""
        try:
            await self.wait()
        except BaseException:
            if borrows and self._command.started_at is not None:
                await self.cancel_and_wait()  # it is using the caller's memory
            else:
                self.cancel()
            self.abandon()
            raise
        if error := self.actor.error:
            self.abandon()
            raise copy_of(error)

    def discard(self) -> None:
        if self._map:  # nobody could ever unmap it
            self.cancel()
            MapTable.remove(*self._map)
        super().discard()

    def _stop(self, error: Error) -> None:
        if not self._command.stop and not self.actor.done:
            self._queue.stop(self._command, error)

    async def _expire(self, deadline: float, timeout: float, handle: object) -> None:
        """This waits as a user's task would, with the event's handle kept alive."""
        with trio.move_on_at(deadline):
            await self.actor.wait_for(Status.COMPLETE)
            return
        message = f"{self._command} did not end within its timeout of {timeout:g} s"
        self._stop(DeadlineError(ErrorCode.OUT_OF_RESOURCES, message))

    def _ended(self) -> None:
        """Report the outcome, and drop all that the command held."""
        command, queue, session = self._command, self._queue, self.session
        error = self.actor.error
        queue.context.count_command(error)
        if error is not None:
            self._failed(error)
        if self._logged:
            log.debug("command_ended", **self._log_fields(), status=int(self.status))
        if self._observed:
            outcome = Outcome(error, self.times, command.counters)
            hook = session.hook.vc4rt_command_ended
            session.system.notify(hook, command=self._observed, outcome=outcome)
            for state in self._held:
                state.was_used_by(self.id)
            if session.check_mode:
                session.check_mode.ended(self.id)
        for scope in self._scopes:
            scope.command_ended(self)
        held, self._held, command.work = self._held, (), None
        for state in held:
            state.let_go()
        queue.command_ended()
        self.let_go()

    def _failed(self, error: Error) -> None:
        command = self._command
        tracker, epoch = command.stamps[-1]
        command.failure = tracker.record(self.id, epoch, error, command.source)
        if self._map:
            MapTable.remove(*self._map)
        if isinstance(error, DependencyError | CommandCancelledError):
            return
        log.warning("command_failed", **self._log_fields(), error=str(error))
        if on_error := self.session.on_error:
            self.session.callbacks.call_soon(lambda: outside_scopes(on_error, error))
        elif isinstance(error, CheckError) and self.session.check_mode:
            self.session.check_mode.found(error, tracker)

    def _report_failure(self) -> None:
        if self._command.failure:
            self._command.tracker.report(self._command.failure)

    def _log_fields(self) -> dict[str, object]:
        return {
            "context": self.session.system.id,
            "queue": self._queue.id,
            "event_id": self.id,
            "command": self._command.label,
        }

    def _destroy(self) -> None:
        self._map = None
        if self.cause != "closed":
            self.array = None
        if self._command.failure:
            self._command.tracker.event_deleted(self._command.failure)
