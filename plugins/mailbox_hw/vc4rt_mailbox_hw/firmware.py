"""The firmware's property interface, through /dev/vcio."""

from __future__ import annotations

import os
import struct
from enum import IntEnum

from vc4rt.errors import Error, ErrorCode
from vc4rt_mailbox_hw.system import System

VCIO = "/dev/vcio"
V3D_CLOCK = 5

_IOCTL_WITHOUT_SIZE = 0xC0006400  # _IOWR(100, 0, char *)
_ANSWERED = 1 << 31
_VALUES_AT = 20


class Tag(IntEnum):
    FIRMWARE_REVISION = 0x00000001
    BOARD_REVISION = 0x00010002
    VC_MEMORY = 0x00010006
    CLOCK_RATE = 0x00030002
    MAX_CLOCK_RATE = 0x00030004
    TEMPERATURE = 0x00030006
    ALLOCATE = 0x0003000C
    LOCK = 0x0003000D
    UNLOCK = 0x0003000E
    FREE = 0x0003000F
    EXECUTE_QPU = 0x00030011
    ENABLE_QPU = 0x00030012
    THROTTLED = 0x00030046


class FirmwareError(Error):
    """A call that got no answer. ``errno`` is None if the firmware does not know the tag."""

    def __init__(self, tag: Tag, cause: OSError | None) -> None:
        reason = cause.strerror if cause else "this firmware does not know it"
        super().__init__(ErrorCode.OUT_OF_RESOURCES, f"firmware call {tag.name} failed: {reason}")
        self.errno = cause.errno if cause else None


class Firmware:
    def __init__(self, system: System) -> None:
        self._system = system
        self._descriptor = system.open(VCIO, os.O_RDONLY)

    def close(self) -> None:
        self._system.close(self._descriptor)

    def lock(self) -> None:
        """Shut out other processes. Locking the node itself leaves no file, and no stale lock."""
        self._system.lock(self._descriptor)

    def call(self, tag: Tag, *arguments: int, replies: int = 1) -> tuple[int, ...]:
        values = [*arguments, *[0] * (replies - len(arguments))]
        words = [_VALUES_AT + 4 * len(values) + 4, 0, tag, 4 * len(values), 0, *values, 0]
        message = bytearray(struct.pack(f"<{len(words)}I", *words))
        request = _IOCTL_WITHOUT_SIZE | self._system.pointer_bytes << 16
        try:
            self._system.ioctl(self._descriptor, request, message)
        except OSError as cause:
            raise FirmwareError(tag, cause) from cause
        status, *results = struct.unpack_from(f"<{1 + replies}I", message, _VALUES_AT - 4)
        if not status & _ANSWERED:
            raise FirmwareError(tag, None)
        return tuple(results)

    def word(self, tag: Tag, *arguments: int) -> int:
        return self.call(tag, *arguments)[0]

    def value_of(self, tag: Tag, identifier: int) -> int:
        """For the tags that take the id of a clock or a sensor, and echo it before the value."""
        return self.call(tag, identifier, replies=2)[1]

    def memory_bytes(self) -> int:
        """Return the GPU's whole share of the RAM, of which the firmware uses some itself."""
        return self.call(Tag.VC_MEMORY, replies=2)[1]
