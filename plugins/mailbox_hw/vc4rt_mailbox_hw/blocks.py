"""Contiguous blocks that both the ARM and the GPU can reach, and the two ways to get them."""

from __future__ import annotations

import errno
import mmap
import os
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal, Protocol

import numpy as np

from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Bytes
from vc4rt_mailbox_hw import board
from vc4rt_mailbox_hw.firmware import Firmware, Tag
from vc4rt_mailbox_hw.system import System

PAGE_BYTES = 4096
Route = Literal["cma", "mailbox"]

_LINE = 64
_CHUNK = 64 << 10  # copied at a time, with the GIL held

_VCSM = "/dev/vcsm-cma"
_VCSM_ALLOCATE = 0x80404A5A
_VCSM_REQUEST = struct.Struct("<4I32siIQ")  # size, count, cache, pad, name; fd, handle, address
_DMA_BUF_SYNC = 0x40086200
_BEGIN_ACCESS, _END_ACCESS = 3, 7
_RELEASE_SECONDS = 0.02

_PHYSICAL = 0x3FFFFFFF  # of a bus address; the other bits choose how it is cached
_THROUGH_L2, _UNCACHED = 0x0C, 0x04


class Block:
    """The ARM's mapping may be device memory, where an unaligned access kills the process.

    memcpy keeps every access aligned only if both ends and the length are, and memset may use
    instructions that device memory refuses. So whole lines pass through `bytes` objects, whose
    contents are aligned, and the bytes at either edge go one by one.
    """

    def __init__(
        self,
        address: int,
        size: int,
        mapping: mmap.mmap,
        release: Callable[[], object],
        synchronise: Callable[[int], None] = lambda step: None,
    ) -> None:
        self.address, self.size = address, size
        self.release = release
        self._mapping = mapping
        self._synchronise = synchronise

    def read(self, offset: int, into: Bytes) -> None:
        with self._access():
            for start, end in _pieces(offset, len(into)):
                if end - start == 1:
                    into[start - offset] = self._mapping[start]
                else:
                    piece = self._mapping[start:end]
                    into[start - offset : end - offset] = np.frombuffer(piece, np.uint8)

    def write(self, offset: int, data: Bytes) -> None:
        with self._access():
            for start, end in _pieces(offset, len(data)):
                if end - start == 1:
                    self._mapping[start] = int(data[start - offset])
                else:
                    self._mapping[start:end] = data[start - offset : end - offset].tobytes()

    @contextmanager
    def _access(self) -> Iterator[None]:
        if self._mapping.closed:
            raise Error(ErrorCode.INVALID_MEM_OBJECT, "the memory has been freed")
        self._synchronise(_BEGIN_ACCESS)
        try:
            yield
        finally:
            self._synchronise(_END_ACCESS)


def _pieces(start: int, size: int) -> Iterator[tuple[int, int]]:
    """Cut a range into single bytes and runs of whole lines."""
    end = start + size
    while start < end:
        lines = 0 if start % _LINE else min(end - start, _CHUNK) // _LINE
        piece_end = start + (lines * _LINE or 1)
        yield start, piece_end
        start = piece_end


class Pool(Protocol):
    """Where blocks come from."""

    route: Route
    name: str
    size: int
    how_to_grow: str

    def take(self, size: int) -> Block | None:
        """Return a block of whole pages, or None if there is no room."""

    def free_bytes(self) -> int:
        """Return an upper bound."""

    def close(self) -> None: ...


class CmaPool:
    """The kernel's contiguous memory. It needs no root, and a dead process gives it back."""

    route: Route = "cma"
    name = f"the kernel's CMA pool, through {_VCSM}"

    def __init__(self, system: System) -> None:
        self._system = system
        self._descriptor = system.open(_VCSM, os.O_RDWR)
        self.size = board.meminfo(system, b"CmaTotal")
        self.how_to_grow = board.how_to_grow_cma(system)

    def take(self, size: int) -> Block | None:
        if block := self._try_to_take(size):
            return block
        # A closed block returns to the pool only once the firmware has answered the kernel.
        time.sleep(_RELEASE_SECONDS)
        return self._try_to_take(size)

    def _try_to_take(self, size: int) -> Block | None:
        request = bytearray(_VCSM_REQUEST.pack(size, 1, 0, 0, b"vc4rt", -1, 0, 0))
        try:
            self._ioctl(self._descriptor, _VCSM_ALLOCATE, request)
            *_, descriptor, _, address = _VCSM_REQUEST.unpack(request)
            with ExitStack() as undo:
                undo.callback(self._system.close, descriptor)
                if not 0 < address <= (1 << 32) - size:
                    raise OSError(errno.ERANGE, f"the GPU cannot reach address {address:#x}")
                mapping = undo.enter_context(self._system.map(descriptor, size, 0))

                def synchronise(step: int) -> None:
                    self._ioctl(descriptor, _DMA_BUF_SYNC, bytearray(struct.pack("<Q", step)))

                return Block(address, size, mapping, undo.pop_all().close, synchronise)
        except OSError as error:
            if error.errno == errno.ENOMEM:
                return None
            message = f"{_VCSM} gave no memory: {error.strerror}"
            raise Error(ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE, message) from error

    def free_bytes(self) -> int:
        return board.meminfo(self._system, b"CmaFree")

    def close(self) -> None:
        self._system.close(self._descriptor)

    def _ioctl(self, descriptor: int, request: int, argument: bytearray) -> None:
        while True:
            try:
                return self._system.ioctl(descriptor, request, argument)
            except InterruptedError:
                continue  # by any signal: Python repeats most system calls, but not ioctl


class MailboxPool:
    """The firmware's share of the RAM, mapped through /dev/mem. What is not freed stays lost."""

    route: Route = "mailbox"
    name = "the firmware's gpu_mem, through /dev/mem"
    how_to_grow = f"raise gpu_mem in {board.CONFIG} and reboot"

    def __init__(self, system: System, firmware: Firmware) -> None:
        self._system, self._firmware = system, firmware
        self._flags = _THROUGH_L2 if board.arm_shares_l2(system, firmware) else _UNCACHED
        self.size = firmware.memory_bytes()
        self._taken: dict[int, int] = {}  # sizes, by handle
        self._descriptor = system.open("/dev/mem", os.O_RDWR | os.O_SYNC)

    def take(self, size: int) -> Block | None:
        handle = self._firmware.word(Tag.ALLOCATE, size, PAGE_BYTES, self._flags)
        if not handle:
            return None
        with ExitStack() as undo:
            undo.callback(self._firmware.word, Tag.FREE, handle)
            address = self._firmware.word(Tag.LOCK, handle)
            if not address:
                return None
            undo.callback(self._firmware.word, Tag.UNLOCK, handle)
            try:
                mapping = self._system.map(self._descriptor, size, address & _PHYSICAL)
            except OSError as error:
                if error.errno == errno.ENOMEM:
                    return None
                raise board.Obstacle(
                    f"the kernel does not let /dev/mem map GPU memory ({error.strerror})",
                    "make /dev/vcsm-cma available (sudo modprobe vc-sm-cma)",
                ) from error
            undo.enter_context(mapping)
            self._taken[handle] = size
            undo.callback(self._taken.pop, handle)
            return Block(address, size, mapping, undo.pop_all().close)

    def free_bytes(self) -> int:
        return self.size - sum(list(self._taken.values()))

    def close(self) -> None:
        self._system.close(self._descriptor)


def open_pool(system: System, firmware: Firmware, route: Route | None) -> Pool:
    """With no route given, prefer the one that needs no root."""
    obstacle = None
    if route != "mailbox":
        try:
            pool = CmaPool(system)
            if pool.size:
                return pool
            pool.close()
            obstacle = board.Obstacle("the kernel has no CMA memory", pool.how_to_grow)
        except OSError as error:
            obstacle = board.unusable_node(system, _VCSM, error)
        if route == "cma":
            raise obstacle
    try:
        return MailboxPool(system, firmware)
    except OSError as error:
        cause = f"/dev/mem cannot be opened ({error.strerror})"
        raise obstacle or board.Obstacle(cause, "run as root, or use the route cma") from error
