"""The simulated device memory."""

from __future__ import annotations

import mmap
import sys
from contextlib import suppress

import numpy as np

from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Bytes

# Far from zero, so that a null pointer faults, and low enough to leave room for almost 4 GiB.
BASE = 0x1000_0000
MAX_BYTES = (1 << 32) - 2 * BASE

# MAP_NORESERVE, or else Linux refuses a mapping that is larger than a small board's RAM and swap.
_UNRESERVED = 0x4000 if sys.platform == "linux" else 0
_WORTH_DROPPING = 256 << 10  # bytes; fewer are quicker to overwrite
_WORTH_HUGE_PAGES = 4 << 20  # as numpy has it; copies are a quarter quicker


class Ram:
    """``data[0]`` is at the bus address ``base``. A page takes host memory once it is written."""

    def __init__(self, size: int) -> None:
        self.base = BASE
        try:
            self._pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _UNRESERVED)
        except (OSError, OverflowError) as error:  # as in a 32-bit process
            message = f"the simulator cannot map {size:,} bytes; set VC4RT_SIM_MEMORY lower"
            raise Error(ErrorCode.OUT_OF_HOST_MEMORY, message) from error
        self.data: Bytes = np.frombuffer(self._pages, np.uint8)

    def clear(self, offset: int, size: int) -> None:
        """Zero these bytes, and give their pages back to the host where that pays."""
        end = offset + size
        if size >= _WORTH_DROPPING and sys.platform == "linux":  # only Linux zeroes what it drops
            first, last = offset + -offset % mmap.PAGESIZE, end - end % mmap.PAGESIZE
            self._pages.madvise(mmap.MADV_DONTNEED, first, last - first)
            if size >= _WORTH_HUGE_PAGES:
                with suppress(OSError):  # the kernel may have none
                    self._pages.madvise(mmap.MADV_HUGEPAGE, first, last - first)
            self.data[offset:first] = 0
            offset = last
        self.data[offset:end] = 0

    def discard(self) -> None:
        """Give every page back to the host."""
        self._pages.madvise(mmap.MADV_DONTNEED)
