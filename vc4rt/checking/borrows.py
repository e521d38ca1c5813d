"""Finds a host array that changes while a transfer has borrowed it."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vc4rt.plugins.observations import Box


@dataclass(slots=True)
class Borrow:
    array: NDArray[Any]
    box: Box | None  # the part of its bytes that the transfer uses
    is_target: bool
    checksum: int = 0

    def take_checksum(self) -> int:
        data = np.ascontiguousarray(self.array).reshape(-1).view(np.uint8)
        return zlib.crc32(np.ascontiguousarray(self.box.select(data) if self.box else data).data)

    @property
    def has_changed(self) -> bool:
        return self.take_checksum() != self.checksum


class Borrows(dict[int, Borrow]):
    """Those of the pending transfers, by event."""

    def add(self, event: int, borrow: Borrow) -> None:
        borrow.checksum = borrow.take_checksum()
        self[event] = borrow

    def end(self, event: int) -> None:
        """What a transfer has written is no change of the host's."""
        if (ended := self.pop(event, None)) and ended.is_target:
            for other in self.values():
                if np.may_share_memory(ended.array, other.array):
                    other.checksum = other.take_checksum()
