"""The part of a queue that every command shares: submission, back-pressure and waiting."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING
from weakref import WeakSet

import trio

from vc4rt import checks, log, queries
from vc4rt.actors.command import Command
from vc4rt.actors.event import EventActor
from vc4rt.actors.mailbox import HOST, Mailbox
from vc4rt.actors.messages import Close, Drain, Drained, Enqueue, Unsubscribe
from vc4rt.actors.queue import QueueActor
from vc4rt.constants import CommandType, QueueProperties
from vc4rt.errors import CommandCancelledError, Error, ErrorCode, fresh, root_cause
from vc4rt.event import Event
from vc4rt.plugins.contracts import Job
from vc4rt.plugins.observations import Access, CommandInfo, find_origin
from vc4rt.resource import Resource

if TYPE_CHECKING:
    from vc4rt.context import Context

WaitList = Iterable[Event] | None

_LABELS = {type: type.name.lower() for type in CommandType}
_BARRIER, _UNMAP = CommandType.BARRIER, CommandType.UNMAP_MEM_OBJECT
_GATHERERS = frozenset({CommandType.MARKER, _BARRIER})


class BaseQueue(Resource):
    _c_type = "cl_command_queue"
    _invalid = ErrorCode.INVALID_COMMAND_QUEUE
    _queries = queries.QUEUE

    def __init__(self, context: Context, properties: QueueProperties, max_pending: int) -> None:
        super().__init__(context._session, context)
        self.context = context
        self.properties = properties
        self.profiling = QueueProperties.PROFILING in properties
        self.out_of_order = QueueProperties.OUT_OF_ORDER in properties
        self.max_pending = max_pending
        self.pending = 0  # commands that have not ended
        in_order = not (self.out_of_order and self._session.profile.out_of_order)
        self._actor = QueueActor(self._session.system, self.id, in_order)
        self._epoch = 0
        self._met: WeakSet[Error] = WeakSet()  # the root causes that waits have reported
        self._newest = 0
        self._unflushed: list[Enqueue] = []
        self._crowd = trio.lowlevel.ParkingLot()  # tasks that wait for room
        self._invited = 0  # of those, the ones that have been woken and have yet to enqueue

    def flush(self) -> None:
        """Work starts without this, unless a test asks for the strict reading of OpenCL."""
        self._check()
        self._flush()

    async def finish(self) -> None:
        """Wait for every earlier command. Raise the first failure that no wait has reported."""
        self._check()
        self._flush()
        session, system = self._session, self._session.system
        waiter = Mailbox(next(system.party_ids))
        before = self._newest + 1
        system.send(HOST, self._actor, Drain(waiter, before, self._epoch))
        try:
            (reply,) = await waiter.wait()
        except BaseException:
            system.send(HOST, self._actor, Unsubscribe(waiter))
            raise
        assert isinstance(reply, Drained)
        if session.watches_waits:
            session.waited(queue=self.id, before=before)
        for command in reply.failed:
            self._meet(command)
        if reply.failed and (error := reply.failed[0].event.error):
            raise fresh(error)
        session.check_device()
        session.check(self._invalid)

    @trio.lowlevel.enable_ki_protection
    def _submit(
        self,
        type: CommandType,
        work: Callable[[], Job] | None,
        held: Sequence[Resource],
        accesses: Callable[[], Iterable[Access]],
        wait_for: WaitList,
        timeout: float | None,
        *,
        kernel: str | None = None,
        unmaps: int | None = None,
    ) -> Event:
        """Enqueue a command whose own arguments have been checked."""
        session = self._session
        system = session.system
        waits = () if wait_for is None else self._wait_list(wait_for)
        if timeout is not None:
            timeout = checks.seconds(timeout, "timeout")
        if system.lost:
            session.check_device()
        if self.pending >= self.max_pending and type is not _UNMAP:
            message = f"{self} is full: it has its max_pending of {self.max_pending} commands"
            raise Error(ErrorCode.OUT_OF_RESOURCES, message)
        for resource in held:
            resource._holds += 1
        self._holds += 1
        self.pending += 1
        event = Event(self.context, self, type)
        self._newest = event.id
        label = kernel or _LABELS[type]
        command = Command(event._actor, self.id, label, work, waits, self._epoch, system.now())
        if kernel:
            command.is_launch = True
            command.time_limit = self.context.kernel_timeout if timeout is None else None
        elif type in _GATHERERS:
            command.is_barrier, command.gathers = type is _BARRIER, not waits
        event._command, event._held, event._holds = command, held, 1
        event._actor.on_end = event._command_ended
        if session.watches_commands:
            ids, in_order = tuple(wait.id for wait in waits), self._actor.in_order
            event._observed = CommandInfo(
                event.id, type, label, self.id, in_order, ids, (*accesses(),), find_origin(), unmaps
            )
            system.notify(session.hook.vc4rt_command_enqueued, command=event._observed)
        if log.enabled():
            event._logged = True
            log.debug("command_enqueued", **event._log_fields())
        if system.scheduler.strict_flush:
            self._unflushed.append(Enqueue(command))
        else:
            system.send(HOST, self._actor, Enqueue(command))
        if timeout is not None:
            system.nursery.start_soon(event._expire, trio.current_time() + timeout, timeout)
        return event

    def _wait_list(self, events: Iterable[Event]) -> tuple[EventActor, ...]:
        code = ErrorCode.INVALID_EVENT_WAIT_LIST
        events = checks.entries(events, "wait_for", code)
        checked = (Event._checked(e, "an entry of wait_for", self._session, code) for e in events)
        return tuple(dict.fromkeys(event._actor for event in checked))

    async def _room(self) -> None:
        """Wait, in turn, until one more command fits. Then enqueue it without yielding."""
        self._check()
        await trio.lowlevel.checkpoint_if_cancelled()
        while self.pending + self._invited >= self.max_pending:
            self._flush()
            await self._crowd.park()
            self._invited -= 1
            if self._crowd:  # pass the turn on, should the enqueue be refused
                trio.lowlevel.current_trio_token().run_sync_soon(self._invite, idempotent=True)

    def _invite(self) -> None:
        room = self.max_pending - self.pending - self._invited
        self._invited += len(self._crowd.unpark(count=max(room, 0)))

    async def _complete(self, event: Event, *, borrows: bool = False) -> None:
        """Wait for a command that nobody else can see, and cancel it if the wait is cancelled."""
        try:
            await event._end()
        except BaseException:
            if borrows and event._command and event._command.started_at is not None:
                await event._withdraw()  # it is using the caller's memory
            else:
                event.cancel()
            event._abandon("released")
            raise
        if error := event._actor.error:
            event._abandon("released")
            raise fresh(error)

    def _meet(self, command: Command) -> None:
        """A wait has reported this failure, so commands enqueued from now on do not inherit it."""
        assert command.event.error is not None
        command.met = True
        self._met.add(root_cause(command.event.error))
        if command.last_epoch == self._epoch:
            self._epoch += 1

    def _flush(self) -> None:
        messages, self._unflushed = self._unflushed, []
        for message in messages:
            self._session.system.send(HOST, self._actor, message)

    def _command_ended(self, command: Command) -> None:
        # A cancelled command is withdrawn: only those that name it in a wait list fail with it.
        if (error := command.event.error) and not isinstance(error, CommandCancelledError):
            # Meeting one failure does not excuse another that comes to light later.
            command.last_epoch = command.epoch if root_cause(error) in self._met else self._epoch
        self.pending -= 1
        if self._crowd:
            self._invite()
        self._let_go()

    def _last_released(self) -> None:
        self._flush()
        super()._last_released()

    def _destroy(self) -> None:
        self._session.system.send(HOST, self._actor, Close())
