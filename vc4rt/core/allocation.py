"""Takes and counts a context's device memory, and waits for it when there is too little."""

from __future__ import annotations

import math

import trio

from vc4rt.actors import transfers
from vc4rt.core.checks import Array
from vc4rt.core.lifetime import Registry
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Memory


class Allocator:
    def __init__(self, registry: Registry) -> None:
        self.used = 0  # bytes
        self._registry = registry
        self._session = registry.session
        self._waiters = trio.lowlevel.ParkingLot()

    async def allocate(self, size: int, data: Array | None, deadline: float) -> Memory:
        """Take and fill memory. If there is too little, try again whenever some is freed."""
        session = self._session
        quick = size <= transfers.INLINE_BYTES and session.limits["HOST_UNIFIED_MEMORY"]
        while True:
            await trio.lowlevel.checkpoint()
            session.check()
            session.check_device()
            self._registry.reap()
            used = self.used
            try:
                memory = await session.call_backend(
                    f"allocating {size:,} bytes",
                    lambda: self._take(size, data),
                    lambda late: late.free(),
                    quick=quick,
                )
            except Error as error:
                if error.code != ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE:
                    raise
                self._registry.sweep()
                with trio.move_on_at(deadline) as waiting:
                    if self.used >= used:
                        await self._waiters.park()
                if waiting.cancelled_caught:
                    raise
            else:
                session.check()  # if it closed meanwhile, closing the device frees the memory
                self.used += size
                return memory

    def free(self, memory: Memory, size: int) -> None:
        self._session.system.notify(memory.free)
        self.used -= size
        self.wake_waiters()

    def wake_waiters(self) -> None:
        self._waiters.unpark_all()

    def _take(self, size: int, data: Array | None) -> Memory:
        memory: Memory = self._session.hook.vc4rt_allocate(device=self._session.opened, size=size)
        try:
            if data is not None:
                transfers.Transfer(transfers.write(memory, 0, data), size, memory).advance(math.inf)
        except BaseException:
            memory.free()
            raise
        return memory
