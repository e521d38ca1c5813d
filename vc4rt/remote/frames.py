"""What goes over a connection: a line of greeting each way, and then frames.

A frame is two lengths, a msgpack message, and a payload of raw bytes.
"""

from __future__ import annotations

import re
import struct
from importlib import metadata
from typing import Any, NamedTuple

import msgpack
import numpy as np

PROTOCOL = 1
MAX_GREETING_BYTES = 200
MAX_REQUEST_BYTES = 256 << 10  # of a message; its objects can take fifty times as much
MAX_REPLY_BYTES = 64 << 20
MAX_PAYLOAD_BYTES = 128 << 20  # as for a program binary

_HEADER = struct.Struct("<II")
_GREETING = re.compile(rb"vc4rt ([!-~]+) protocol (\d+)\n")
_INBOX_BYTES = 16 << 10
_NOTHING = memoryview(b"")


class ProtocolError(Exception):
    """The other side has sent something that it never should."""


class Frame(NamedTuple):
    message: Any
    payload: memoryview


def greeting() -> bytes:
    return f"vc4rt {metadata.version('vc4rt')} protocol {PROTOCOL}\n".encode()


def check_greeting(line: bytes, peer: str) -> str:
    """Return the peer's release, if it speaks our protocol. No version may change this line."""
    if not (match := _GREETING.fullmatch(line)):
        raise ProtocolError(f"the {peer} is not vc4rt: it began with {line[:80]!r}")
    release, protocol = match[1].decode(), int(match[2])
    if protocol != PROTOCOL:
        raise ProtocolError(
            f"the {peer} is vc4rt {release} with protocol {protocol}, and this is "
            f"vc4rt {metadata.version('vc4rt')} with protocol {PROTOCOL}; "
            "install the same release on both"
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
    """Receive into `space`, then call `received`. A large payload is never copied here."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._buffer = self._inbox = memoryview(bytearray(_INBOX_BYTES))
        self._filled = 0

    def space(self) -> memoryview:
        return self._buffer[self._filled :]

    def received(self, count: int) -> list[Frame]:
        """Return the frames that these bytes complete, or raise `ProtocolError`."""
        frames = []
        shared = self._buffer is self._inbox
        data = self._buffer[: self._filled + count]
        size = 0
        while len(data) >= _HEADER.size:
            message, payload = _HEADER.unpack_from(data)
            _check_sizes(message, payload, self._limit)
            start = _HEADER.size + message
            if len(data) < (size := start + payload):
                break
            body = data[start:size] if payload else _NOTHING
            kept = memoryview(bytes(body)) if payload and shared else body
            frames.append(Frame(_unpacked(data[_HEADER.size : start]), kept))
            data, size = data[size:], 0
        if shared or not data:
            # Pages are taken only as they are filled, so a length alone costs no memory.
            self._buffer = np.empty(size, np.uint8).data if size > _INBOX_BYTES else self._inbox
            self._buffer[: len(data)] = data
        self._filled = len(data)
        return frames


def _unpacked(packed: memoryview) -> Any:
    try:
        return msgpack.unpackb(packed, use_list=False, unicode_errors="surrogatepass")
    except (ValueError, TypeError, RecursionError) as cause:
        raise ProtocolError(f"a message is not valid msgpack: {cause!r}") from None
