"""The pointers by which C knows our objects.

A handle points to one word, the address of the dispatch table. The loader reads that word before
we can check anything, so it is never freed, and a stale handle gets an error and no crash.
"""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Iterator
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from vc4rt import Buffer, Context, Device, Event, Image, Kernel, Platform, Program, Queue, Sampler
from vc4rt.api.memory import MemoryObject
from vc4rt.errors import Error, ErrorCode
from vc4rt.icd.pointers import POINTER_SIZE

T = TypeVar("T")

KINDS: dict[str, type[Any]] = {
    "platform": Platform,
    "device": Device,
    "context": Context,
    "queue": Queue,
    "mem": MemoryObject,
    "sampler": Sampler,
    "program": Program,
    "kernel": Kernel,
    "event": Event,
}
_INVALID = {
    Platform: ErrorCode.INVALID_PLATFORM,
    Device: ErrorCode.INVALID_DEVICE,
    Context: ErrorCode.INVALID_CONTEXT,
    Queue: ErrorCode.INVALID_COMMAND_QUEUE,
    **dict.fromkeys((MemoryObject, Buffer, Image), ErrorCode.INVALID_MEM_OBJECT),
    Sampler: ErrorCode.INVALID_SAMPLER,
    Program: ErrorCode.INVALID_PROGRAM,
    Kernel: ErrorCode.INVALID_KERNEL,
    Event: ErrorCode.INVALID_EVENT,
}
_BLOCK = 1 << 12
QUARANTINE = 1 << 20  # so many newer handles are made before an address is used again


class Handles:
    """An object stays known after its last release, for as long as its children keep it."""

    def __init__(self, dispatch: int, quarantine: int = QUARANTINE) -> None:
        self._owned: dict[int, Any] = {}  # those that C holds a reference to
        self._objects: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._handles: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
        self._unused = self._addresses(dispatch, quarantine)

    def find(self, handle: int, kind: type[T], code: int = 0) -> T:
        found = self._owned.get(handle) or self._objects.get(handle)
        if not isinstance(found, kind):
            noun = "memory object" if kind is MemoryObject else kind.__name__.lower()
            message = f"{handle:#x} is no live {noun}"
            raise Error(code or _INVALID[kind], message)
        return found

    def of(self, subject: object) -> int:
        """Return an object's handle, which is null for None."""
        if subject is None:
            return 0
        if (handle := self._handles.get(subject)) is None:
            handle = self._handles[subject] = next(self._unused)
            self._objects[handle] = subject
        return handle

    def own(self, subject: object) -> int:
        """Keep an object for C, until `disown`."""
        self._owned[handle := self.of(subject)] = subject
        return handle

    def disown(self, subject: object) -> None:
        self._owned.pop(self._handles[subject], None)

    def _addresses(self, dispatch: int, quarantine: int) -> Iterator[int]:
        """Go round all blocks, adding new ones while a round would be too short."""
        blocks: list[int] = []
        while True:
            for index in itertools.count():
                if index == len(blocks):
                    if index * _BLOCK >= quarantine + len(self._objects):
                        break
                    blocks.append(_immortal_block(dispatch))
                span = range(blocks[index], blocks[index] + _BLOCK * POINTER_SIZE, POINTER_SIZE)
                yield from (address for address in span if address not in self._objects)


def _immortal_block(dispatch: int) -> int:
    """Handles are also released after the interpreter has ended."""
    block = np.full(_BLOCK, dispatch, np.uintp)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(block))
    return block.ctypes.data
