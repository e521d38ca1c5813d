"""Which parts of a buffer the host has mapped, and the copies that a map may need."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from vc4rt import checks
from vc4rt.actors import transfers
from vc4rt.buffer import Buffer
from vc4rt.checks import Array
from vc4rt.constants import MapFlags
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Bytes, Job, Memory
from vc4rt.plugins.observations import Box

_MODES = {"r": MapFlags.READ, "w": MapFlags.WRITE, "rw": MapFlags.READ | MapFlags.WRITE}


@dataclass(eq=False)
class Map:
    buffer: int  # its id: a reference would keep a dropped buffer from being freed
    memory: Memory
    box: Box
    flags: MapFlags
    data: Bytes
    array: Array  # the same bytes, as the user sees them
    in_place: bool
    command: int = 0

    @property
    def writes(self) -> bool:
        return self.flags != MapFlags.READ

    @property
    def reads(self) -> bool:
        return self.flags != MapFlags.WRITE_INVALIDATE_REGION

    @property
    def fetch(self) -> Callable[[], Job] | None:
        """The work of the map command."""
        return self._job(transfers.read) if self.reads and not self.in_place else None

    @property
    def store(self) -> Callable[[], Job] | None:
        """The work of the unmap command."""
        return self._job(transfers.write) if self.writes and not self.in_place else None

    def _job(self, steps: Callable[[Memory, int, Bytes], transfers.Steps]) -> Callable[[], Job]:
        return lambda: transfers.Transfer(
            steps(self.memory, self.box.start, self.data), self.box.size, self.memory
        )


def plan_map(buffer: Buffer, mode: MapFlags | int | str, offset: int, size: int | None) -> Map:
    if isinstance(mode, str) and mode not in _MODES:
        raise Error(ErrorCode.INVALID_VALUE, f"flags is {mode!r}, and must be 'r', 'w' or 'rw'")
    flags = _MODES[mode] if isinstance(mode, str) else checks.flags(MapFlags, mode) or _MODES["rw"]
    if flags > MapFlags.WRITE_INVALIDATE_REGION:
        raise Error(ErrorCode.INVALID_VALUE, "WRITE_INVALIDATE_REGION excludes the other map flags")
    box = buffer._range(offset, size)
    writes = flags != MapFlags.READ
    buffer._check_host_access(reads=MapFlags.READ in flags, writes=writes)
    for other in buffer._maps:
        if (writes or other.writes) and box.overlaps(other.box):
            raise Error(
                ErrorCode.INVALID_OPERATION,
                f"the region overlaps that of map {other.command}, and one of them is for writing",
            )
    memory = buffer._span.memory
    shared = memory.view() if buffer._host is None else None
    if buffer._host is not None:
        data = buffer._host[box.start - buffer.offset : box.end - buffer.offset]
    else:
        data = np.zeros(box.size, np.uint8) if shared is None else shared[box.start : box.end]
    dtype, shape = buffer._layout(box.start, box.size)
    array = data.view(dtype).reshape(shape)
    array.flags.writeable = writes
    return Map(buffer.id, memory, box, flags, data, array, shared is not None)


def find_map(buffer: Buffer, mapped: Any) -> Map:
    """Find a map by its array or its address. Of several at one address, take the smallest."""
    maps = [map for map in buffer._maps if map.buffer == buffer.id]
    address = mapped.ctypes.data if isinstance(mapped, np.ndarray) else mapped
    found = [map for map in maps if map.array is mapped]
    if not found and isinstance(address, int):
        found = [map for map in maps if map.data.ctypes.data == address]
    if not found:
        raise Error(ErrorCode.INVALID_VALUE, f"array is no live map of {buffer}")
    return min(found, key=lambda map: map.box.size)
