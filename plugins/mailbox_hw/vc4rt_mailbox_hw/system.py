"""Everything that the driver asks of the operating system."""

from __future__ import annotations

import mmap
import os
import struct
from pathlib import Path


class System:
    # Of this process, which may be a 32-bit one on a 64-bit kernel.
    pointer_bytes = struct.calcsize("P")

    def read(self, path: str) -> bytes | None:
        """Return a file's contents, or None if it cannot be read."""
        try:
            return Path(path).read_bytes()
        except OSError:
            return None

    def open(self, path: str, flags: int) -> int:
        return os.open(path, flags)

    def close(self, descriptor: int) -> None:
        os.close(descriptor)

    def lock(self, descriptor: int) -> None:
        """Lock the file until it is closed, or raise `BlockingIOError`."""
        import fcntl  # here, so that the plugin can say on any system why it is unavailable

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def ioctl(self, descriptor: int, request: int, argument: bytearray) -> None:
        import fcntl

        fcntl.ioctl(descriptor, request, argument)

    def map(self, descriptor: int, size: int, offset: int) -> mmap.mmap:
        return mmap.mmap(descriptor, size, mmap.MAP_SHARED, offset=offset)


LINUX = System()
