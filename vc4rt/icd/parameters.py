"""Turns the words of a C call into what its function takes, by the kinds of the table."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from vc4rt import Event, queries
from vc4rt.errors import Error, ErrorCode
from vc4rt.icd import pointers
from vc4rt.icd.handles import KINDS, Handles
from vc4rt.icd.table import C_TYPES

T = TypeVar("T")

_CODES = {"bool": "I", "int": "i", "uint": "I", "ulong": "Q", "size_t": "N", "intptr_t": "n"}


class List(NamedTuple):
    """A count and an array of pointers, read only once the two are known to agree."""

    handles: Handles
    length: int
    address: int

    def items(self, name: str, code: int = ErrorCode.INVALID_VALUE) -> list[int]:
        if bool(self.length) != bool(self.address):
            raise Error(code, f"{name} is {self.address:#x}, and its count is {self.length}")
        return pointers.words(self.address, self.length, name) if self.length else []

    def objects(self, kind: type[T], name: str, *, required: bool = False) -> list[T]:
        if required and not self.length:
            raise Error(ErrorCode.INVALID_VALUE, f"{name} is empty")
        return [self.handles.find(handle, kind) for handle in self.items(name)]


class OutputList(NamedTuple):
    """Where the caller wants a list of handles, and how many there are."""

    length: int
    address: int
    count_address: int

    def check(self) -> None:
        if self.address and not self.length:
            raise Error(ErrorCode.INVALID_VALUE, "there is a list for the results, of 0 entries")
        if not self.address and not self.count_address:
            raise Error(ErrorCode.INVALID_VALUE, "both outputs are null")

    def fill(self, handles: Sequence[int]) -> None:
        pointers.store(self.address, "N", handles[: self.length])
        pointers.store(self.count_address, "I", [len(handles)])


class Query(NamedTuple):
    """The last four parameters of each ``clGet*Info``."""

    handles: Handles
    name: int
    room: int
    address: int
    size_address: int

    def answer(self, table: queries.Table, value: Any) -> None:
        ctype = table[self.name].ctype
        if ctype == "binary[]":
            return self._answer_binaries(value)
        data = self._encode(ctype, value)
        self._report_size(len(data))
        if self.address:
            pointers.view(self.address, len(data))[:] = data
        return None

    def _encode(self, ctype: str, value: Any) -> bytes:
        if ctype == "char[]":
            return pointers.encode(value)
        if ctype == "uchar[]":
            return bytes(value)
        element = ctype.removesuffix("[]")
        values = [value] if element == ctype else value
        if element == "handle":
            values = [self.handles.of(subject) for subject in values]
        return struct.pack(f"{len(values)}{_CODES.get(element, 'N')}", *values)

    def _answer_binaries(self, binaries: Sequence[bytes]) -> None:
        """The caller's array says where each one goes."""
        self._report_size(len(binaries) * pointers.POINTER_SIZE)
        if self.address:
            targets = pointers.words(self.address, len(binaries), "param_value")
            for target, binary in zip(targets, binaries, strict=True):
                if target:
                    pointers.view(target, len(binary))[:] = binary

    def _report_size(self, size: int) -> None:
        if self.address and self.room < size:
            message = f"the answer has {size} bytes, and there is room for {self.room}"
            raise Error(ErrorCode.INVALID_VALUE, message)
        pointers.store(self.size_address, "N", [size])


class EventArguments:
    """The last three parameters of each enqueue: what it waits for, and where its event goes."""

    __slots__ = ("_event_address", "_handles", "wait_for")

    def __init__(self, handles: Handles, length: int, address: int, event_address: int) -> None:
        self._handles, self._event_address = handles, event_address
        self.wait_for: list[Event] | None = None
        if length or address:
            code = ErrorCode.INVALID_EVENT_WAIT_LIST
            listed = List(handles, length, address).items("event_wait_list", code)
            self.wait_for = [handles.find(handle, Event, code) for handle in listed]

    def return_event(self, event: Event) -> None:
        if self._event_address:
            pointers.store(self._event_address, "N", [self._handles.own(event)])
        else:
            event.release()

    def conclude(self, event: Event, blocking: int, result: int = 0) -> int | Awaitable[int]:
        if blocking:
            return self._wait(event, result)
        self.return_event(event)
        return result

    async def _wait(self, event: Event, result: int) -> int:
        try:
            await event.wait()
        except Error:
            event.release()
            raise
        self.return_event(event)
        return result


def decoder(kinds: Sequence[str], handles: Handles) -> Callable[[list[int]], list[Any]]:
    makers: dict[str, Callable[..., Any]] = {
        **{kind: partial(handles.find, kind=cls) for kind, cls in KINDS.items()},
        "int": lambda word: ctypes.c_int32(word).value,
        "list": partial(List, handles),
        "room": OutputList,
        "query": partial(Query, handles),
        "events": partial(EventArguments, handles),
    }
    steps, start = [], 0
    for kind in kinds:
        end = start + len(C_TYPES[kind])
        steps.append((makers.get(kind), start, end))
        start = end
    return lambda words: [make(*words[a:b]) if make else words[a] for make, a, b in steps]
