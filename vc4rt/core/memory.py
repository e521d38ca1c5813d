"""What buffers and images share: a span of device memory, its flags and its maps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from vc4rt.constants import MapFlags, MemFlags
from vc4rt.core.checks import Array
from vc4rt.core.context import ContextState
from vc4rt.core.lifetime import State
from vc4rt.core.maps import Map, MapTable
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Span
from vc4rt.plugins.observations import Access, Box

HOST_ACCESS = MemFlags.HOST_WRITE_ONLY | MemFlags.HOST_READ_ONLY | MemFlags.HOST_NO_ACCESS


class MemoryState(State):
    """Boxes count from the start of the allocation, which a child shares with its parent."""

    c_type = "cl_mem"
    invalid = ErrorCode.INVALID_MEM_OBJECT

    def __init__(
        self,
        context: ContextState,
        span: Span,
        flags: MemFlags,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        host: Array | None,
        parent: MemoryState | None = None,
    ) -> None:
        super().__init__(context.registry, parent or context)
        self.span = span
        self.memory, self.offset, self.size = span.memory, span.offset, span.size
        self.flags, self.dtype, self.shape = flags, dtype, shape
        self.host = host  # with USE_HOST_PTR, which maps copy to and from
        self.maps: MapTable = parent.maps if parent else MapTable()
        self.allocation: int = parent.allocation if parent else self.id
        self._context = context
        self._host_reads = not flags & (MemFlags.HOST_WRITE_ONLY | MemFlags.HOST_NO_ACCESS)
        self._host_writes = not flags & (MemFlags.HOST_READ_ONLY | MemFlags.HOST_NO_ACCESS)

    def new_array(self, box: Box, make: Callable[..., Array] = np.empty) -> Array:
        """Make an array to read this box into."""
        dtype, shape = self._presentation(box)
        try:
            return make(shape, dtype)
        except MemoryError:
            message = f"the host has no memory for an array of {box.size:,} bytes"
            raise Error(ErrorCode.OUT_OF_HOST_MEMORY, message) from None

    def check_host_access(self, *, reads: bool, writes: bool) -> None:
        if (reads and not self._host_reads) or (writes and not self._host_writes):
            verb = "read" if reads and not self._host_reads else "write"
            message = f"the host may not {verb} {self}, which is {(self.flags & HOST_ACCESS).name}"
            raise Error(ErrorCode.INVALID_OPERATION, message)

    def access(self, box: Box | None, *, reads: bool, writes: bool) -> Access:
        """Describe a command's use of this box, or of the whole object, for plugins."""
        box = box or Box(self.offset, self.size)
        return Access(self.id, self.allocation, box, reads, writes, self.noun)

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
            data = self._select(self.host, box)
        elif shared is not None:
            data = self._select(shared[self.offset : self.offset + self.size], box)
        else:
            data = self.new_array(box, np.zeros)
        array = data.view()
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

    def _presentation(self, box: Box) -> tuple[np.dtype[Any], tuple[int, ...]]:
        """The dtype and the shape with which the host sees this box."""
        raise NotImplementedError

    def _select(self, whole: Array, box: Box) -> Array:
        """View a box of `host`, or of this object's bytes."""
        raise NotImplementedError

    def _destroy(self) -> None:
        self.maps.remove_all(self.id)
        self.host = None
        if self.allocation == self.id:
            self._context.allocator.free(self.memory, self.size)
