"""A simulated VideoCore IV: device memory, and an engine that runs code on it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Bytes
from vc4rt.videocore.allocator import Allocator, align
from vc4rt.videocore.machine import Dispatch, Execution
from vc4rt_qpu_sim.ram import MAX_BYTES, Ram

# Addresses are spread out, which leaves after each allocation a gap of its own size. An overrun
# then faults and does not land in a neighbour, and the gaps take nothing from the memory's size.
_SPREAD = 2
MAX_MEMORY = MAX_BYTES // _SPREAD


class Engine(Protocol):
    def start(self, dispatch: Dispatch) -> Execution: ...


class SimulatedMemory:
    def __init__(self, ram: Ram, allocator: Allocator, size: int) -> None:
        self._ram, self._allocator = ram, allocator
        self._place = allocator.allocate(size)
        self._offset = self._place * _SPREAD
        self.size = size
        self.address = ram.base + self._offset
        ram.clear(self._offset, align(size))
        self._bytes: Bytes | None = ram.data[self._offset : self._offset + size]

    def read(self, offset: int, into: Bytes) -> None:
        into[:] = self.view()[offset : offset + len(into)]

    def write(self, offset: int, data: Bytes) -> None:
        self.view()[offset : offset + len(data)] = data

    def view(self) -> Bytes:
        if self._bytes is None:
            raise Error(ErrorCode.INVALID_MEM_OBJECT, "the memory has been freed")
        return self._bytes

    def free(self) -> None:
        if self._bytes is not None:
            self._bytes = None
            self._ram.clear(self._offset, self.size)
            self._allocator.free(self._place)


class SimulatedMachine:
    preemptible = True

    def __init__(self, memory_bytes: int, make_engine: Callable[[Ram], Engine]) -> None:
        self._ram = Ram(align(memory_bytes) * _SPREAD)
        self._allocator = Allocator(0, memory_bytes)
        self._engine = make_engine(self._ram)

    def allocate(self, size: int) -> SimulatedMemory:
        return SimulatedMemory(self._ram, self._allocator, size)

    def start(self, dispatch: Dispatch) -> Execution:
        return self._engine.start(dispatch)

    def close(self) -> None:
        # The pages stay mapped while anything refers to them, so an old view is harmless.
        self._ram.discard()
