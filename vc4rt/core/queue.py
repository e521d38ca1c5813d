"""The host's end of a queue: submission, back-pressure and `finish`."""

from __future__ import annotations

from contextlib import ExitStack

import trio

from vc4rt.actors.command import Command
from vc4rt.actors.mailbox import HOST, Mailbox
from vc4rt.actors.messages import Close, Drain, Drained, Enqueue, Stop, Unsubscribe
from vc4rt.actors.queue import QueueActor
from vc4rt.core.context import ContextState
from vc4rt.core.lifetime import State
from vc4rt.core.scope import scopes_around_caller
from vc4rt.errors import Error, ErrorCode, copy_of


class QueueState(State):
    noun = "queue"
    c_type = "cl_command_queue"
    invalid = ErrorCode.INVALID_COMMAND_QUEUE

    def __init__(self, context: ContextState, in_order: bool, max_pending: int) -> None:
        super().__init__(context.registry, context)
        self.context = context
        self.actor = QueueActor(self.session.system, self.id, in_order)
        self.failures = self.actor.failures
        self.max_pending = max_pending
        self.pending = 0  # commands that have not ended
        self._newest = 0  # the id of the latest command's event
        self._unflushed: list[Enqueue] = []
        self._waiters = trio.lowlevel.ParkingLot()  # tasks that wait for room
        self._woken = 0  # waiters that have been woken and have yet to enqueue

    def check_room(self) -> None:
        if self.pending >= self.max_pending:
            message = f"{self} is full: it has its max_pending of {self.max_pending} commands"
            raise Error(ErrorCode.OUT_OF_RESOURCES, message)

    async def wait_for_room(self) -> None:
        """Wait, in turn, until one more command fits. Then enqueue it without yielding."""
        self.check()
        await trio.lowlevel.checkpoint_if_cancelled()
        while self.pending + self._woken >= self.max_pending:
            self.flush_to_wait()
            await self._waiters.park()
            self._woken -= 1
            if self._waiters:  # pass the turn on, should the enqueue be refused
                trio.lowlevel.current_trio_token().run_sync_soon(self._wake, idempotent=True)

    def submit(self, command: Command) -> None:
        self.hold()
        self.pending += 1
        self._newest = command.event.id
        system = self.session.system
        if system.scheduler.strict_flush:
            self._unflushed.append(Enqueue(command))
        else:
            system.send(HOST, self.actor, Enqueue(command))

    def stop(self, command: Command, error: Error) -> None:
        command.stop = error
        self.flush()
        self.session.system.send(HOST, self.actor, Stop(command))

    def command_ended(self) -> None:
        self.pending -= 1
        if self._waiters:
            self._wake()
        self.let_go()

    def flush(self) -> None:
        if self._unflushed:
            messages, self._unflushed = self._unflushed, []
            for message in messages:
                self.session.system.send(HOST, self.actor, message)

    def flush_to_wait(self) -> None:
        if self._unflushed:
            self.flush()
        if mode := self.session.check_mode:
            mode.release()

    async def finish(self) -> None:
        self.flush_to_wait()
        session, system = self.session, self.session.system
        waiter = Mailbox(next(system.endpoint_ids))
        before = self._newest + 1
        trackers = [scope.tracker(self.failures) for scope in scopes_around_caller(session)]
        with ExitStack() as waiting:
            epoch = waiting.enter_context(self.failures.finishing())
            scoped = [(each, waiting.enter_context(each.finishing())) for each in trackers]
            system.send(HOST, self.actor, Drain(waiter, before, epoch))
            try:
                (reply,) = await waiter.wait()
            except BaseException:
                system.send(HOST, self.actor, Unsubscribe(waiter))
                raise
        assert isinstance(reply, Drained)
        if session.watches_waits:
            session.waited(queue=self.id, before=before)
        owed = [(self.failures, failure) for failure in reply.failures]
        owed += [(each, f) for each, epoch in scoped for f in each.unreported(before, epoch)]
        for tracker, failure in owed:
            tracker.report(failure)
        if owed:
            raise copy_of(owed[0][1].error)
        session.check_device()
        session.check(self.invalid)

    def _wake(self) -> None:
        room = self.max_pending - self.pending - self._woken
        self._woken += len(self._waiters.unpark(count=max(room, 0)))

    def _last_released(self) -> None:
        self.flush()
        super()._last_released()

    def _destroy(self) -> None:
        self.session.system.send(HOST, self.actor, Close())
