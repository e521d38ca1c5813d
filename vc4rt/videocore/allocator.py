"""Hands out parts of one range of device addresses."""

from __future__ import annotations

import threading
from bisect import bisect_left, insort

from vc4rt.errors import Error, ErrorCode
from vc4rt.qpu.launch import align_up

ALIGNMENT = 128  # the size of long16, and two cache lines


def align(size: int, alignment: int = ALIGNMENT) -> int:
    return align_up(size, alignment)


class Allocator:
    """Best fit, merging free neighbours. It deals in addresses alone, and is thread-safe."""

    def __init__(self, start: int, size: int) -> None:
        first = align(start)
        self.size = max(0, (start + size - first) // ALIGNMENT * ALIGNMENT)
        self.free_bytes = self.size
        self._lock = threading.Lock()
        self._used: dict[int, int] = {}  # address -> size
        self._holes: list[tuple[int, int]] = []  # (size, address), sorted
        self._end_of_hole: dict[int, int] = {}  # by its start
        self._start_of_hole: dict[int, int] = {}  # by its end
        if self.size:
            self._add_hole(first, first + self.size)

    @property
    def largest_free(self) -> int:
        with self._lock:
            return self._largest_free()

    def allocate(self, size: int) -> int:
        """Return the address of ``size`` bytes, aligned and padded to `ALIGNMENT`."""
        padded = align(max(size, 1))
        with self._lock:
            index = bisect_left(self._holes, (padded, 0))
            if index == len(self._holes):
                raise out_of_memory(size, self.free_bytes, self._largest_free())
            hole_size, address = self._holes[index]
            self._remove_hole(address, address + hole_size)
            if hole_size > padded:
                self._add_hole(address + padded, address + hole_size)
            self._used[address] = padded
            self.free_bytes -= padded
            return address

    def free(self, address: int) -> None:
        with self._lock:
            size = self._used.pop(address, None)
            if size is None:
                raise ValueError(f"nothing is allocated at {address:#x}")
            self.free_bytes += size
            start, end = address, address + size
            if start in self._start_of_hole:
                start = self._start_of_hole[address]
                self._remove_hole(start, address)
            if end in self._end_of_hole:
                end = self._end_of_hole[end]
                self._remove_hole(address + size, end)
            self._add_hole(start, end)

    def _largest_free(self) -> int:
        return self._holes[-1][0] if self._holes else 0

    def _add_hole(self, start: int, end: int) -> None:
        insort(self._holes, (end - start, start))
        self._end_of_hole[start] = end
        self._start_of_hole[end] = start

    def _remove_hole(self, start: int, end: int) -> None:
        del self._holes[bisect_left(self._holes, (end - start, start))]
        del self._end_of_hole[start], self._start_of_hole[end]


def out_of_memory(size: int, free: int, largest: int) -> Error:
    message = f"out of device memory: {size:,} bytes were asked for and {free:,} are free"
    if largest < size <= free:
        message += f", but at most {largest:,} in one piece"
    return Error(ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE, message)
