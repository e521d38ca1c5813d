"""Buffers and sub-buffers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from vc4rt import checks, queries
from vc4rt.checks import Array, HostData
from vc4rt.constants import MemFlags
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Bytes, Span
from vc4rt.plugins.observations import Access, Box
from vc4rt.resource import Resource
from vc4rt.unsupported import refusal

if TYPE_CHECKING:
    from vc4rt.context import Context
    from vc4rt.maps import Map

_KERNEL_ACCESS = MemFlags.READ_WRITE | MemFlags.WRITE_ONLY | MemFlags.READ_ONLY
_HOST_ACCESS = MemFlags.HOST_WRITE_ONLY | MemFlags.HOST_READ_ONLY | MemFlags.HOST_NO_ACCESS
HOST_POINTER = MemFlags.USE_HOST_PTR | MemFlags.ALLOC_HOST_PTR | MemFlags.COPY_HOST_PTR
_EXCLUSIVE = (
    _KERNEL_ACCESS,
    _HOST_ACCESS,
    MemFlags.USE_HOST_PTR | MemFlags.ALLOC_HOST_PTR,
    MemFlags.USE_HOST_PTR | MemFlags.COPY_HOST_PTR,
)
BYTE = np.dtype(np.uint8)


class Buffer(Resource):
    """Device memory. ``dtype`` and ``shape`` only say how reads and maps present its bytes."""

    _c_type = "cl_mem"
    _invalid = ErrorCode.INVALID_MEM_OBJECT
    _queries = queries.MEM
    _type = 0x10F0  # CL_MEM_OBJECT_BUFFER

    get_image_info = refusal("clGetImageInfo")

    def __init__(
        self,
        context: Context,
        span: Span,
        flags: MemFlags,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        host: Bytes | None,
        parent: Buffer | None = None,
    ) -> None:
        self.context = context
        self.size = span.size
        self.offset = span.offset
        self.flags = flags
        self.dtype = dtype
        self.shape = shape
        self.parent = parent
        self._span = span
        self._host = host  # with USE_HOST_PTR, which maps copy to and from
        self._host_reads = not flags & (MemFlags.HOST_WRITE_ONLY | MemFlags.HOST_NO_ACCESS)
        self._host_writes = not flags & (MemFlags.HOST_READ_ONLY | MemFlags.HOST_NO_ACCESS)
        self._maps: list[Map] = parent._maps if parent else []  # of the whole allocation
        self._destructors: list[Callable[[Buffer], object]] = []
        super().__init__(context._session, parent or context)
        if parent is None:
            self._session.memory_used += self.size

    @property
    def address(self) -> int:
        """Where hand-written QPU code finds the first byte."""
        self._check_exists()
        if (base := self._span.memory.address) is None:
            raise Error(ErrorCode.INVALID_OPERATION, "this backend's memory has no addresses")
        return base + self.offset

    @property
    def map_count(self) -> int:
        return sum(map.buffer == self.id for map in self._maps)

    @property
    def _host_pointer(self) -> int:
        return 0 if self._host is None else self._host.ctypes.data

    def create_sub_buffer(self, offset: int, size: int, flags: MemFlags | int = 0) -> Buffer:
        """View ``size`` bytes from ``offset``, which must suit ``MEM_BASE_ADDR_ALIGN``."""
        self._check()
        if self.parent:
            raise Error(ErrorCode.INVALID_MEM_OBJECT, f"{self} is itself a sub-buffer")
        inherited = self._narrowed(checked_flags(flags))
        size = checks.integer(size, "size")
        if not size:
            raise Error(ErrorCode.INVALID_BUFFER_SIZE, "size is 0, and must be at least 1")
        offset = self._range(offset, size).start
        alignment = self._session.limits["MEM_BASE_ADDR_ALIGN"] // 8 or 1
        if offset % alignment:
            message = f"offset is {offset}, and must be a multiple of {alignment}"
            raise Error(ErrorCode.MISALIGNED_SUB_BUFFER_OFFSET, message)
        span = Span(self._span.memory, offset, size)
        host = None if self._host is None else self._host[offset : offset + size]
        return Buffer(self.context, span, inherited, *self._layout(offset, size), host, self)

    def add_destructor_callback(self, callback: Callable[[Buffer], object]) -> None:
        """Call this plain function just before the storage is freed. The newest runs first."""
        self._check()
        checks.function(callback, "callback")
        self._destructors.append(callback)

    def _narrowed(self, flags: MemFlags) -> MemFlags:
        if flags & HOST_POINTER:
            message = f"flags has {(flags & HOST_POINTER).name}, which a sub-buffer inherits"
            raise Error(ErrorCode.INVALID_VALUE, message)
        for group, widest, narrowest in (
            (_KERNEL_ACCESS, MemFlags.READ_WRITE, 0),
            (_HOST_ACCESS, 0, MemFlags.HOST_NO_ACCESS),
        ):
            had, wanted = self.flags & group, flags & group
            if had and had != widest and wanted not in (0, had, narrowest):
                message = f"flags has {wanted.name}, which would widen the parent's {had.name}"
                raise Error(ErrorCode.INVALID_VALUE, message)
            flags |= wanted or had
        return flags | self.flags & HOST_POINTER

    def _range(self, offset: int, size: int | None, name: str = "offset") -> Box:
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

    def _host_array(self, data: HostData, name: str, *, writable: bool = False) -> Array:
        """Check the host's side of a transfer."""
        array = checks.host_array(data, name, writable=writable)
        checks.meant_as(array, name, self.dtype)
        return array

    def _box(self, box: Box) -> Box:
        if box.end > self.size:
            message = f"the region ends at byte {box.end}, past the end of {self}, at {self.size}"
            raise Error(ErrorCode.INVALID_VALUE, message)
        return box.moved(self.offset)

    def _layout(self, start: int, size: int) -> tuple[np.dtype[Any], tuple[int, ...]]:
        """How to show a range: as the buffer is, else as a row of its elements, else as bytes."""
        if size == self.size:
            return self.dtype, self.shape
        item = self.dtype.itemsize
        if size % item or (start - self.offset) % item:
            return BYTE, (size,)
        return self.dtype, (size // item,)

    def _check_host_access(self, *, reads: bool, writes: bool) -> None:
        if (reads and not self._host_reads) or (writes and not self._host_writes):
            verb = "read" if reads and not self._host_reads else "write"
            message = f"the host may not {verb} {self}, which is {(self.flags & _HOST_ACCESS).name}"
            raise Error(ErrorCode.INVALID_OPERATION, message)

    def _access(self, box: Box | None, *, reads: bool, writes: bool) -> Access:
        whole = Box(self.offset, self.size)
        return Access(self.id, (self.parent or self).id, box or whole, reads, writes)

    def _forget_map(self, map: Map) -> None:
        if map in self._maps:
            self._maps.remove(map)
        map.array.flags.writeable = False  # the memory may soon be someone else's

    def _destroy(self) -> None:
        session = self._session
        while self._destructors:
            session.system.notify(lambda: self._destructors.pop()(self))
        for map in [map for map in self._maps if map.buffer == self.id]:
            self._forget_map(map)
        self._host = None
        if self.parent is None:
            session.system.notify(self._span.memory.free)
            session.memory_used -= self.size
            session.deletions.unpark_all()


def checked_flags(value: int) -> MemFlags:
    flags = checks.flags(MemFlags, value)
    for group in _EXCLUSIVE:
        if (flags.value & group.value).bit_count() > 1:
            message = f"flags has {(flags & group).name}, which exclude each other"
            raise Error(ErrorCode.INVALID_VALUE, message)
    return flags
