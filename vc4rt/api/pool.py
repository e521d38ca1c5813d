"""A pool of buffers that are all alike."""

from __future__ import annotations

import math
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import trio

from vc4rt import queries
from vc4rt.api.buffer import Buffer, BufferData, allocate
from vc4rt.api.resource import Resource
from vc4rt.constants import MemFlags
from vc4rt.core import checks
from vc4rt.core.buffer import BufferState
from vc4rt.core.context import ContextState
from vc4rt.core.pool import PoolState
from vc4rt.errors import Error, ErrorCode

if TYPE_CHECKING:
    from vc4rt.api.context import Context


class Pool(Resource):
    """A fixed number of buffers, each lent again only when its last command has ended."""

    _queries = queries.Table("pool")
    _state: PoolState

    def __init__(self, context: Context, state: PoolState, count: int) -> None:
        self.context = context
        self.count = count
        super().__init__(state)

    @property
    def _summary(self) -> str:
        return f" of {self.count} buffers"

    @property
    def available(self) -> int:
        """How many buffers `acquire` would give without waiting."""
        return self._state.available

    @trio.lowlevel.enable_ki_protection
    async def acquire(self, *, timeout: float | None = None) -> Buffer:
        """Wait, in turn, for a buffer. It holds whatever its last user left in it.

        Release it like any other, and it goes back once no command uses it any more.
        """
        timeout = math.inf if timeout is None else checks.seconds(timeout, "timeout")
        return Buffer(self.context, await self._state.lend(timeout))


async def fill_pool(
    context: ContextState, data: BufferData, count: int, flags: int, dtype: Any, timeout: float
) -> PoolState:
    """Check the arguments of `Context.create_pool`, and take all of the memory or none."""
    if checks.flags(MemFlags, flags) & MemFlags.USE_HOST_PTR:
        raise Error(ErrorCode.INVALID_VALUE, "the buffers of a pool cannot share one USE_HOST_PTR")
    buffers: list[BufferState] = []
    with ExitStack() as undo:
        while len(buffers) < count:
            buffers.append(buffer := await allocate(context, data, flags, dtype, timeout))
            undo.callback(context.allocator.free, buffer.memory, buffer.size)
            if count * buffer.size > (total := context.session.limits["GLOBAL_MEM_SIZE"]):
                message = f"asked for {count:,} x {buffer.size:,} bytes; the device has {total:,}"
                raise Error(ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE, message)
        undo.pop_all()
    return PoolState(context, buffers)
