"""A buffer's memory, and the ranges of it that commands name."""

from __future__ import annotations

from typing import Any

import numpy as np

from vc4rt.constants import MemFlags
from vc4rt.core import checks
from vc4rt.core.checks import Array, HostData
from vc4rt.core.memory import MemoryState
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Span
from vc4rt.plugins.observations import Box

BYTE = np.dtype(np.uint8)


class BufferState(MemoryState):
    noun = "buffer"

    def part(self, box: Box, flags: MemFlags) -> BufferState:
        """Make a sub-buffer."""
        span = Span(self.memory, box.start, box.width)
        host = None if self.host is None else self.host[box.start : box.end]
        return BufferState(self._context, span, flags, *self._presentation(box), host, self)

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

    def _presentation(self, box: Box) -> tuple[np.dtype[Any], tuple[int, ...]]:
        """How to show a range: as the buffer is, else as a row of its elements, else as bytes."""
        if box.width == self.size:
            return self.dtype, self.shape
        item = self.dtype.itemsize
        if box.width % item or (box.start - self.offset) % item:
            return BYTE, (box.width,)
        return self.dtype, (box.width // item,)

    def _select(self, whole: Array, box: Box) -> Array:
        dtype, shape = self._presentation(box)
        return whole[box.start - self.offset : box.end - self.offset].view(dtype).reshape(shape)
