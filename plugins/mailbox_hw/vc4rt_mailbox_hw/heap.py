"""One context's memory: a few large blocks, each shared among many allocations."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Bytes
from vc4rt.videocore.allocator import Allocator, align
from vc4rt_mailbox_hw.blocks import PAGE_BYTES, Block, Pool

BLOCK_BYTES = 4 << 20


class HardwareMemory:
    def __init__(self, block: Block, address: int, size: int, free: Callable[[], None]) -> None:
        self.address, self.size = address, size
        self._block: Block | None = block
        self._offset = address - block.address
        self._free = free

    def read(self, offset: int, into: Bytes) -> None:
        self._live().read(self._offset + offset, into)

    def write(self, offset: int, data: Bytes) -> None:
        self._live().write(self._offset + offset, data)

    def view(self) -> None:
        """numpy's unaligned accesses could kill the process, and uncached reads are slow."""

    def free(self) -> None:
        if self._block is not None:
            self._block = None
            self._free()

    def _live(self) -> Block:
        if self._block is None:
            raise Error(ErrorCode.INVALID_MEM_OBJECT, "the memory has been freed")
        return self._block


class Heap:
    def __init__(self, pool: Pool, trim_any: Callable[[], bool]) -> None:
        self._pool = pool
        self._trim_any = trim_any  # trims one of the heaps that share the pool, if it can
        self._lock = threading.RLock()
        self._blocks: dict[Block, Allocator] = {}
        self.frozen = False  # a runaway QPU may still store here, so nothing may be reused

    def allocate(self, size: int) -> HardwareMemory:
        with self._lock:
            fitting = (block for block, a in self._blocks.items() if a.largest_free >= size)
            block = next(fitting, None) or self._grow(size)
            address = self._blocks[block].allocate(size)
        memory = HardwareMemory(block, address, size, lambda: self._free(block, address))
        memory.write(0, np.broadcast_to(np.uint8(0), align(size)))
        return memory

    def release(self) -> None:
        with self._lock:
            self._release(list(self._blocks))

    def trim(self) -> bool:
        """Give back the empty blocks, and return whether there were any."""
        if not self._lock.acquire(blocking=False):  # two heaps may be trimming each other
            return False
        try:
            self._release(empty := [] if self.frozen else self._empty_blocks())
            return bool(empty)
        finally:
            self._lock.release()

    def _grow(self, size: int) -> Block:
        self._release(self._empty_blocks())  # too small, and their room may be needed
        needed = align(size, PAGE_BYTES)
        while needed <= self._pool.size:
            for attempt in dict.fromkeys((max(needed, BLOCK_BYTES), needed)):
                if block := self._pool.take(attempt):
                    self._blocks[block] = Allocator(block.address, block.size)
                    return block
            if not self._trim_any():
                break
        free = self._pool.free_bytes() + sum(a.free_bytes for a in self._blocks.values())
        raise Error(
            ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE,
            f"out of device memory: {size:,} bytes were asked for in one piece and at most "
            f"{free:,} are free; for more, {self._pool.how_to_grow}",
        )

    def _free(self, block: Block, address: int) -> None:
        with self._lock:
            if not self.frozen and block in self._blocks:
                self._blocks[block].free(address)
                # One ordinary block stays, so that a buffer made and freed in a loop is cheap.
                empty = self._empty_blocks()
                spare = next((block for block in empty if block.size == BLOCK_BYTES), None)
                self._release([block for block in empty if block is not spare])

    def _empty_blocks(self) -> list[Block]:
        return [block for block, a in self._blocks.items() if a.free_bytes == a.size]

    def _release(self, blocks: list[Block]) -> None:
        with ExitStack() as releases:  # so that one failure does not leak the others
            for block in blocks:
                del self._blocks[block]
                releases.callback(block.release)
