"""Reads and writes the host program's memory, by address."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Sequence

from vc4rt.errors import Error, ErrorCode

POINTER_SIZE = struct.calcsize("P")
_WRITABLE = 0x200  # PyBUF_WRITE
_from_memory = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


def require(address: int, name: str, code: int = ErrorCode.INVALID_VALUE) -> int:
    if not address:
        raise Error(code, f"{name} is null")
    return address


def view(address: int, size: int, name: str = "ptr") -> memoryview:
    """Touches nothing, so the runtime can refuse an absurd size with its own error."""
    memory: memoryview = _from_memory(require(address, name), min(size, sys.maxsize), _WRITABLE)
    return memory


def words(address: int, count: int, name: str) -> list[int]:
    """Read an array of pointers or of ``size_t``."""
    return view(address, count * POINTER_SIZE, name).cast("P").tolist()


def text(address: int, name: str) -> str:
    """Bytes that are not UTF-8, as in a file's name, come out of `encode` as they went in."""
    return ctypes.string_at(require(address, name)).decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape") + b"\0"


def store(address: int, code: str, values: Sequence[int]) -> None:
    """Write numbers with a code of `struct`, unless the caller passed null for them."""
    if address:
        data = struct.pack(f"{len(values)}{code}", *values)
        view(address, len(data))[:] = data
