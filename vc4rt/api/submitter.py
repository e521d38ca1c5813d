"""The part of a queue that turns a checked request into a command."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, cast

from trio.lowlevel import enable_ki_protection

from vc4rt.actors import transfers
from vc4rt.actors.command import EventStatus
from vc4rt.actors.transfers import Transfer
from vc4rt.api.buffer import Buffer
from vc4rt.api.event import Event
from vc4rt.api.resource import Resource, checked, state_of
from vc4rt.constants import CommandType
from vc4rt.core import checks
from vc4rt.core.buffer import BufferState
from vc4rt.core.command import CommandState
from vc4rt.core.event import EventState
from vc4rt.core.lifetime import State
from vc4rt.core.maps import Map
from vc4rt.core.memory import MemoryState
from vc4rt.core.queue import QueueState
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Job
from vc4rt.plugins.observations import Access, Box

if TYPE_CHECKING:
    from vc4rt.api.context import Context
    from vc4rt.api.queue import Queue

WaitList = Iterable[Event] | None


class Submitter(Resource):
    context: Context
    _state: QueueState

    def _buffer(
        self, value: Buffer, name: str = "buffer", *, reads: bool = False, writes: bool = False
    ) -> BufferState:
        self._state.check()
        buffer = checked(value, BufferState, name, self._state.session)
        buffer.check_host_access(reads=reads, writes=writes)
        return buffer

    def _copy(
        self,
        type: CommandType,
        source: MemoryState,
        here: Box,
        target: MemoryState,
        there: Box,
        wait_for: WaitList,
        timeout: float | None,
    ) -> Event:
        if source.memory is target.memory and here.overlaps(there):
            message = f"the source region, in {source}, overlaps the target region, in {target}"
            raise Error(ErrorCode.MEM_COPY_OVERLAP, message)
        steps = transfers.copy(source.memory, here, target.memory, there)
        return self._transfer(type, steps, (source, here), (target, there), wait_for, timeout)

    def _transfer(
        self,
        type: CommandType,
        steps: transfers.Steps,
        read: tuple[MemoryState, Box] | None,
        written: tuple[MemoryState, Box] | None,
        wait_for: WaitList,
        timeout: float | None,
    ) -> Event:
        sides = [side for side in (read, written) if side]
        buffer, box = sides[0]
        return self._submit(
            type,
            lambda: Transfer(steps, box.size, buffer.memory),
            [side[0] for side in sides],
            lambda: [s[0].access(s[1], reads=s is read, writes=s is written) for s in sides],
            wait_for,
            timeout,
        )

    def _map(
        self,
        type: CommandType,
        state: MemoryState,
        mapped: Map,
        wait_for: WaitList,
        timeout: float | None,
    ) -> Event:
        access = state.access(mapped.box, reads=mapped.reads, writes=mapped.writes)
        event = self._submit(type, mapped.fetch, [state], lambda: [access], wait_for, timeout)
        command_of(event).makes_map(state.maps, mapped)
        return event

    @enable_ki_protection
    def _submit(
        self,
        type: CommandType,
        work: Callable[[], Job] | None,
        held: Sequence[State],
        accesses: Callable[[], Iterable[Access]],
        wait_for: WaitList,
        timeout: float | None,
        *,
        kernel: str | None = None,
        unmaps: int | None = None,
    ) -> Event:
        """Check the arguments that all commands share, and enqueue one."""
        queue = self._state
        waits = () if wait_for is None else self._wait_list(wait_for)
        if timeout is not None:
            timeout = checks.seconds(timeout, "timeout")
        queue.session.check_device()
        if unmaps is None:
            queue.check_room()
        for state in held:
            state.hold()
        time_limit = self.context.kernel_timeout if timeout is None else None
        command = CommandState(queue, type, work, waits, kernel, time_limit)
        event = Event(self.context, cast("Queue", self), type, command)
        command.enqueue(held, accesses, timeout, unmaps)
        return event

    def _wait_list(self, events: Iterable[Event]) -> tuple[EventStatus, ...]:
        session, code = self._state.session, ErrorCode.INVALID_EVENT_WAIT_LIST
        events = checks.entries(events, "wait_for", code)
        states = (checked(e, EventState, "an entry of wait_for", session, code) for e in events)
        return tuple(dict.fromkeys(state.actor for state in states))


def command_of(event: Event) -> CommandState:
    return cast(CommandState, state_of(event))
