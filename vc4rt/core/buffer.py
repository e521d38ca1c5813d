"""A buffer's memory, the ranges of it that commands name, and its maps."""

from __future__ import annotations

from typing import Any

import numpy as np

from vc4rt.constants import MapFlags, MemFlags
from vc4rt.core import checks
from vc4rt.core.checks import Array, HostData
from vc4rt.core.context import ContextState
from vc4rt.core.lifetime import State
from vc4rt.core.maps import Map, MapTable
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Bytes, Span
from vc4rt.plugins.observations import Access, Box

HOST_ACCESS = MemFlags.HOST_WRITE_ONLY | MemFlags.HOST_READ_ONLY | MemFlags.HOST_NO_ACCESS
BYTE = np.dtype(np.uint8)


class BufferState(State):
    """Boxes count from the start of the allocation, which sub-buffers share with their parent."""

    noun = "buffer"
    c_type = "cl_mem"
    invalid = ErrorCode.INVALID_MEM_OBJECT

    def __init__(
        self,
        context: ContextState,
        span: Span,
        flags: MemFlags,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        host: Bytes | None,
        parent: BufferState | None = None,
    ) -> None:
        super().__init__(context.registry, parent or context)
        self.span = span
        self.memory, self.offset, self.size = span.memory, span.offset, span.size
        self.flags, self.dtype, self.shape = flags, dtype, shape
        self.host = host  # with USE_HOST_PTR, which maps copy to and from
        self.maps: MapTable = parent.maps if parent else MapTable()
        self._context = context
        self._allocation = (parent or self).id
        self._host_reads = not flags & (MemFlags.HOST_WRITE_ONLY | MemFlags.HOST_NO_ACCESS)
        self._host_writes = not flags & (MemFlags.HOST_READ_ONLY | MemFlags.HOST_NO_ACCESS)

    def part(self, box: Box, flags: MemFlags) -> BufferState:
        """Make a sub-buffer."""
        span = Span(self.memory, box.start, box.width)
        host = None if self.host is None else self.host[box.start : box.end]
        return BufferState(self._context, span, flags, *self._layout(box), host, self)

    def range(self, offset: int, size: int | None, name: str = "offset") -> Box:
        """Check a range of bytes, which by default runs to the end."""
        offset = checks.integer(offset, name)
        if size is None and offset >= self.size:
            message = f"{name} is {offset}, and {self} has only {self.size} bytes"
            raise Error(ErrorCode.INVALID_VALUE, message)
        size = self.size - offset if size is None else checks.integer(size, "size", 1)
        if offset + size > self.size:
            message = f"{size} bytes at {name} {offset} pass the end of {self}, at {self.size}"
            raise Error(ErrorCode.INVALID_VALUE, message)
        return Box(offset + self.offset, size)

    def box(self, box: Box) -> Box:
        """Check a box that counts from the start of this buffer."""
        if box.end > self.size:
            message = f"the region ends at byte {box.end}, past the end of {self}, at {self.size}"
            raise Error(ErrorCode.INVALID_VALUE, message)
        return box.moved(self.offset)

    def host_array(self, data: HostData, name: str, *, writable: bool = False) -> Array:
        """Check the host's side of a transfer."""
        array = checks.host_array(data, name, writable=writable)
        checks.meant_as(array, name, self.dtype)
        return array

    def new_array(self, box: Box) -> Array:
        """Make an array to read this range into."""
        dtype, shape = self._layout(box)
        try:
            return np.empty(shape, dtype)
        except MemoryError:
            raise _no_host_memory(box) from None

    def check_host_access(self, *, reads: bool, writes: bool) -> None:
        if (reads and not self._host_reads) or (writes and not self._host_writes):
            verb = "read" if reads and not self._host_reads else "write"
            message = f"the host may not {verb} {self}, which is {(self.flags & HOST_ACCESS).name}"
            raise Error(ErrorCode.INVALID_OPERATION, message)

    def access(self, box: Box | None, *, reads: bool, writes: bool) -> Access:
        """Describe a command's use of this box, or of the whole buffer, for plugins."""
        return Access(self.id, self._allocation, box or Box(self.offset, self.size), reads, writes)

    def plan_map(self, box: Box, flags: MapFlags) -> Map:
        """Check a map and make its array. It is not live until it is added to `maps`."""
        writes = flags != MapFlags.READ
        self.check_host_access(reads=MapFlags.READ in flags, writes=writes)
        if other := self.maps.conflict(box, writes):
            raise Error(
                ErrorCode.INVALID_OPERATION,
                f"the region overlaps that of map {other.command}, and one of them is for writing",
            )
        shared = self.memory.view() if self.host is None else None
        if self.host is not None:
            data = self.host[box.start - self.offset : box.end - self.offset]
        elif shared is not None:
            data = shared[box.start : box.end]
        else:
            try:
                data = np.zeros(box.size, np.uint8)
            except MemoryError:
                raise _no_host_memory(box) from None
        dtype, shape = self._layout(box)
        array = data.view(dtype).reshape(shape)
        array.flags.writeable = writes
        return Map(self.id, self.memory, box, flags, data, array, shared is not None)

    def find_map(self, mapped: object) -> Map:
        """Find a live map by its array or its address."""
        found = self.maps.of_array(self.id, mapped)
        address = mapped.ctypes.data if isinstance(mapped, np.ndarray) else mapped
        if found is None and isinstance(address, int):
            found = self.maps.at_address(self.id, address)
        if found is None:
            raise Error(ErrorCode.INVALID_VALUE, f"array is no live map of {self}")
        return found

    def _layout(self, box: Box) -> tuple[np.dtype[Any], tuple[int, ...]]:
        """How to show a range: as the buffer is, else as a row of its elements, else as bytes."""
        if box.width == self.size:
            return self.dtype, self.shape
        item = self.dtype.itemsize
        if box.width % item or (box.start - self.offset) % item:
            return BYTE, (box.width,)
        return self.dtype, (box.width // item,)

    def _destroy(self) -> None:
        self.maps.remove_all(self.id)
        self.host = None
        if self._allocation == self.id:
            self._context.allocator.free(self.memory, self.size)


def _no_host_memory(box: Box) -> Error:
    message = f"the host has no memory for an array of {box.size:,} bytes"
    return Error(ErrorCode.OUT_OF_HOST_MEMORY, message)
