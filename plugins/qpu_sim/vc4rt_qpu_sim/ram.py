"""The simulated device memory."""

from __future__ import annotations

import mmap

import numpy as np

from vc4rt.plugins.contracts import Bytes

# Far from zero, so that a null pointer faults, and low enough to leave room for almost 4 GiB.
BASE = 0x1000_0000
MAX_BYTES = (1 << 32) - 2 * BASE


class Ram:
    """``data[0]`` is at the bus address ``base``. A page takes host memory once it is written."""

    def __init__(self, size: int) -> None:
        self.base = BASE
        self._pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        self.data: Bytes = np.frombuffer(self._pages, np.uint8)
