"""What the handles of buffers and images share, and the checks of their flags."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, Self

from vc4rt import queries
from vc4rt.api.callbacks import takes_callback
from vc4rt.api.resource import Resource
from vc4rt.constants import MemFlags
from vc4rt.core import checks
from vc4rt.core.memory import HOST_ACCESS, MemoryState
from vc4rt.errors import Error, ErrorCode

if TYPE_CHECKING:
    from vc4rt.api.context import Context

_KERNEL_ACCESS = MemFlags.READ_WRITE | MemFlags.WRITE_ONLY | MemFlags.READ_ONLY
_HOST_POINTER = MemFlags.USE_HOST_PTR | MemFlags.ALLOC_HOST_PTR | MemFlags.COPY_HOST_PTR
_EXCLUSIVE = (
    _KERNEL_ACCESS,
    HOST_ACCESS,
    MemFlags.USE_HOST_PTR | MemFlags.ALLOC_HOST_PTR,
    MemFlags.USE_HOST_PTR | MemFlags.COPY_HOST_PTR,
)


class MemoryObject(Resource):
    """A buffer or an image."""

    _state: MemoryState
    _queries = queries.MEM

    def __init__(self, context: Context, state: MemoryState) -> None:
        self.context = context
        self.size, self.flags = state.size, state.flags
        self.dtype, self.shape = state.dtype, state.shape
        self._destructors: list[Callable[[Any], object]] = []
        super().__init__(state)

    def __array__(self, *args: object, **options: object) -> NoReturn:
        """Without this, numpy would quietly wrap the handle in an array of objects."""
        raise TypeError(f"{self} is on the device; get an array from queue.read or queue.map")

    @property
    def _summary(self) -> str:
        return f" {self.dtype} {self.shape}"

    @property
    def map_count(self) -> int:
        return self._state.maps.count(self.id)

    @property
    def _host_pointer(self) -> int:
        return 0 if self._state.host is None else self._state.host.ctypes.data

    @takes_callback("callback", synchronous=True)
    def add_destructor_callback(self, callback: Callable[[Self], object]) -> None:
        """Call this plain function just before the storage is freed. The newest runs first."""
        self._state.check()
        checks.function(callback, "callback")
        self._destructors.append(callback)

    def _on_delete(self) -> None:
        while self._destructors:
            self._state.session.system.notify(lambda: self._destructors.pop()(self))


def checked_flags(value: int) -> MemFlags:
    flags = checks.flags(MemFlags, value)
    for group in _EXCLUSIVE:
        if (flags.value & group.value).bit_count() > 1:
            message = f"flags has {(flags & group).name}, which exclude each other"
            raise Error(ErrorCode.INVALID_VALUE, message)
    return flags


def check_needs_no_array(flags: MemFlags) -> None:
    if flags & (MemFlags.USE_HOST_PTR | MemFlags.COPY_HOST_PTR):
        message = f"flags has {(flags & _HOST_POINTER).name}, so pass an array and not a size"
        raise Error(ErrorCode.INVALID_HOST_PTR, message)


def inherited_flags(parent: MemFlags, flags: MemFlags, child: str) -> MemFlags:
    """The flags of an object that views a buffer, which may only narrow the buffer's."""
    if flags & _HOST_POINTER:
        message = f"flags has {(flags & _HOST_POINTER).name}, which {child} inherits"
        raise Error(ErrorCode.INVALID_VALUE, message)
    for group, widest, narrowest in (
        (_KERNEL_ACCESS, MemFlags.READ_WRITE, 0),
        (HOST_ACCESS, 0, MemFlags.HOST_NO_ACCESS),
    ):
        had, wanted = parent & group, flags & group
        if had and had != widest and wanted not in (0, had, narrowest):
            message = f"flags has {wanted.name}, which would widen the parent's {had.name}"
            raise Error(ErrorCode.INVALID_VALUE, message)
        flags |= wanted or had
    return flags | parent & _HOST_POINTER
