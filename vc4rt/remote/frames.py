"""What goes over a connection: a line of greeting each way, and then frames.

A frame is two lengths, a msgpack message, and a payload of raw bytes.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from importlib import metadata
from typing import Any, NamedTuple

import msgpack
import numpy as np

PROTOCOL = 1
RELEASE = metadata.version("vc4rt")  # read once: pip may upgrade the files under a running server
SAME_RELEASE = "install the same release on both, and restart the server"
MAX_GREETING_BYTES = 200
MAX_REQUEST_BYTES = 256 << 10  # of a message; its objects can take fifty times as much
MAX_REPLY_BYTES = 64 << 20
MAX_PAYLOAD_BYTES = 128 << 20  # as for a program binary
CHUNK_BYTES = 1 << 20  # the most that one transfer request moves

_HEADER = struct.Struct("<II")
_GREETING = re.compile(rb"vc4rt ([!-~]+) protocol (\d+)\n")
_INBOX_BYTES = 16 << 10
_NOTHING = memoryview(b"")

Place = Callable[[Any, int], memoryview | None]


class ProtocolError(Exception):
    """The other side has sent something that it never should."""


class Frame(NamedTuple):
    message: Any
    payload: memoryview


def greeting() -> bytes:
    return f"vc4rt {RELEASE} protocol {PROTOCOL}\n".encode()


def check_greeting(line: bytes, peer: str) -> str:
    """Return the peer's release, if it speaks our protocol. No version may change this line."""
    if not (match := _GREETING.fullmatch(line)):
        raise ProtocolError(f"the {peer} is not vc4rt: it began with {line[:80]!r}")
    release, protocol = match[1].decode(), int(match[2])
    if protocol != PROTOCOL:
        raise ProtocolError(
            f"the {peer} is vc4rt {release} with protocol {protocol}, and this is "
            f"vc4rt {RELEASE} with protocol {PROTOCOL}; {SAME_RELEASE}"
        )
    return release


def head(message: object, payload_bytes: int, limit: int) -> bytes:
    """Return all of a frame but its payload."""
    packed: bytes = msgpack.packb(message, unicode_errors="surrogatepass")
    _check_sizes(len(packed), payload_bytes, limit)
    return _HEADER.pack(len(packed), payload_bytes) + packed


def _check_sizes(message: int, payload: int, limit: int) -> None:
    if message > limit:
        raise ProtocolError(f"a message has {message:,} bytes, and the limit is {limit:,}")
    if payload > MAX_PAYLOAD_BYTES:
        raise ProtocolError(
            f"a payload has {payload:,} bytes, and the limit is {MAX_PAYLOAD_BYTES:,}"
        )


class Decoder:
    """Receive into `space`, then call `received`. A large payload is never copied here.

    ``place`` may give the memory for a payload that has yet to arrive, given its message and size.
    A frame's payload is then only the end that did not get there, which is usually nothing.
    """

    def __init__(self, limit: int, place: Place = lambda message, size: None) -> None:
        self._limit, self.place = limit, place
        self._inbox = memoryview(bytearray(_INBOX_BYTES))
        self._filled = 0
        # While a payload arrives: its message, the payload to give with it, and what is unfilled.
        self._message: Any = None
        self._payload = self._rest = _NOTHING

    @property
    def is_mid_payload(self) -> bool:
        return bool(self._rest)

    def space(self) -> memoryview:
        return self._rest or self._inbox[self._filled :]

    def received(self, count: int) -> list[Frame]:
        """Return the frames that these bytes complete, or raise `ProtocolError`."""
        if self._rest:
            self._rest = self._rest[count:] or _NOTHING
            return [] if self._rest else [self._finish()]
        frames, data, start = [], self._inbox[: self._filled + count], 0
        while len(data) >= _HEADER.size:
            message_bytes, size = _HEADER.unpack_from(data)
            _check_sizes(message_bytes, size, self._limit)
            if len(data) < (start := _HEADER.size + message_bytes):
                break
            message, data = _unpacked(data[_HEADER.size : start]), data[start:]
            if len(data) >= size:
                frames.append(Frame(message, memoryview(bytes(data[:size])) if size else _NOTHING))
            else:  # an earlier frame that has yet to be handled could change what `place` says
                self._begin(message, None if frames else self.place(message, size), size, data)
            data, start = data[size:], 0
        if max(start, _INBOX_BYTES) != len(self._inbox):
            self._inbox = _uninitialised(max(start, _INBOX_BYTES))
        self._inbox[: len(data)], self._filled = data, len(data)
        return frames

    def withdraw(self) -> None:
        """Stop using what ``place`` gave."""
        if self._rest and not self._payload:
            self._payload = self._rest = _uninitialised(len(self._rest))

    def _begin(
        self, message: Any, target: memoryview | None, size: int, beginning: memoryview
    ) -> None:
        self._message = message
        if target is None:
            target = self._payload = _uninitialised(size)
        target[: len(beginning)], self._rest = beginning, target[len(beginning) :]

    def _finish(self) -> Frame:
        payload, self._payload = self._payload, _NOTHING
        return Frame(self._message, payload)


def _uninitialised(size: int) -> memoryview:
    """Its pages are taken only as they are filled, so a length alone costs no memory."""
    return np.empty(size, np.uint8).data


def _unpacked(packed: memoryview) -> Any:
    try:
        return msgpack.unpackb(packed, use_list=False, unicode_errors="surrogatepass")
    except (ValueError, TypeError, RecursionError) as cause:
        raise ProtocolError(f"a message is not valid msgpack: {cause!r}") from None
