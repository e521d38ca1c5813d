"""Everything that the driver asks of the operating system."""

from __future__ import annotations

import mmap
import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Permissions(NamedTuple):
    mode: int
    owner: str
    group: str
    group_id: int


class Groups(NamedTuple):
    active: set[str]  # of this process
    granted: set[str]  # to its user, from the next login on


class System:
    # Of this process, which may be a 32-bit one on a 64-bit kernel.
    pointer_bytes = struct.calcsize("P")

    def read(self, path: str) -> bytes | None:
        """Return a file's contents, or None if it cannot be read."""
        try:
            return Path(path).read_bytes()
        except OSError:
            return None

    def permissions(self, path: str) -> Permissions:
        import pwd

        status = os.stat(path)
        try:
            owner = pwd.getpwuid(status.st_uid).pw_name
        except KeyError:
            owner = str(status.st_uid)
        return Permissions(status.st_mode & 0o777, owner, _group(status.st_gid), status.st_gid)

    def groups(self) -> Groups:
        import pwd

        granted = active = [os.getegid(), *os.getgroups()]
        with suppress(KeyError):  # a container's user may have no name
            user = pwd.getpwuid(os.geteuid())
            granted = os.getgrouplist(user.pw_name, user.pw_gid)
        return Groups(set(map(_group, active)), set(map(_group, granted)))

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


def _group(number: int) -> str:
    import grp

    try:
        return grp.getgrgid(number).gr_name
    except KeyError:
        return str(number)


LINUX = System()
