"""Device memory that is taken once, and lent out again and again as buffers."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

import trio

from vc4rt.core.buffer import BufferState
from vc4rt.core.context import ContextState
from vc4rt.core.lifetime import State
from vc4rt.errors import Error, ErrorCode


@dataclass(eq=False)
class _Slot:
    template: BufferState  # it has the memory, but no handle and no commands
    users: list[int] = field(default_factory=list)  # events, only for plugins that watch waits


class PoolState(State):
    """Each loan is a new buffer. Its deletion, which waits for its commands, frees its slot."""

    noun = "pool"
    c_type = "vc4rt_pool"
    invalid = ErrorCode.INVALID_MEM_OBJECT

    def __init__(self, context: ContextState, templates: list[BufferState]) -> None:
        super().__init__(context.registry, context)
        self.context = context
        self._free = deque(map(_Slot, templates))
        self._lent: dict[BufferState, _Slot] = {}
        self._turns = trio.Semaphore(len(templates))  # first come, first served

    @property
    def available(self) -> int:
        self.check_exists()
        self.registry.sweep(self._lent)
        return self._turns.value if self.reference_count else 0

    def retain(self) -> None:
        self.check()  # its last release has turned the waiters away, for good
        super().retain()

    async def lend(self, timeout: float) -> BufferState:
        self._check_usable()
        if not self._turns.value:
            self.registry.sweep(self._lent)
        await self._wait_for_turn(timeout)
        try:
            self._check_usable()
        except Error:
            self._turns.release()  # so that the next in line hears of it too
            raise
        slot = self._free.popleft()
        while slot.users:
            self.session.waited(event=slot.users.pop())
        self._lent[loan := _Loan(self, slot)] = slot
        return loan

    def take_back(self, loan: BufferState) -> None:
        self._free.append(self._lent.pop(loan))
        self._turns.release()

    async def _wait_for_turn(self, timeout: float) -> None:
        if self._turns.value:  # even a timeout of 0 gets a buffer that is free
            return await self._turns.acquire()
        with trio.move_on_after(timeout):
            return await self._turns.acquire()
        message = f"all {len(self._lent) + len(self._free)} buffers of {self} stayed in use"
        raise Error(ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE, f"{message} for {timeout:g} s")

    def _check_usable(self) -> None:
        self.check()
        self.session.check_device()

    def _last_released(self) -> None:
        self._turns.release()  # wake those that wait
        super()._last_released()

    def _destroy(self) -> None:
        for slot in (*self._free, *self._lent.values()):
            self.context.allocator.free(slot.template.memory, slot.template.size)
        self._free.clear()


class _Loan(BufferState):
    def __init__(self, pool: PoolState, slot: _Slot) -> None:
        like = slot.template
        super().__init__(pool.context, like.span, like.flags, like.dtype, like.shape, None)
        self._owner = self._pool = pool
        self._slot = slot

    def was_used_by(self, event: int) -> None:
        if self.session.watches_waits:
            self._slot.users.append(event)

    def _destroy(self) -> None:
        self.maps.remove_all(self.id)
        self._pool.take_back(self)
