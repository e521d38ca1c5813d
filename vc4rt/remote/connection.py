"""The server's end of one client's socket."""

from __future__ import annotations

import select
import socket
import threading
from collections import deque
from contextlib import suppress

from vc4rt.errors import Error
from vc4rt.remote import frames, sockets
from vc4rt.remote.frames import Frame
from vc4rt.remote.values import pack_error

_GREETING_SECONDS = 30.0


class Connection:
    """One thread receives, and any may send. Both block, but only ever for this client."""

    def __init__(self, stream: socket.socket) -> None:
        self._stream = stream
        sockets.widen(stream)
        self._decoder = frames.Decoder(frames.MAX_REQUEST_BYTES)
        self._frames: deque[Frame] = deque()
        self._sending = threading.Lock()
        self._poll = select.poll()
        self._poll.register(stream, select.POLLIN)

    def greet(self) -> None:
        self._stream.sendall(frames.greeting())

    def await_greeting(self) -> None:
        self._stream.settimeout(_GREETING_SECONDS)
        with self._stream.makefile("rb", buffering=0) as unbuffered:
            line = unbuffered.readline(frames.MAX_GREETING_BYTES)
        if not line:
            raise EOFError
        frames.check_greeting(line, "client")
        self._stream.settimeout(None)

    def receive(self, place: frames.Place) -> Frame:
        decoder = self._decoder
        decoder.place = place
        while not self._frames:
            flags = socket.MSG_WAITALL if decoder.is_mid_payload else 0
            if not (count := self._stream.recv_into(decoder.space(), 0, flags)):
                raise EOFError
            self._frames += decoder.received(count)
        return self._frames.popleft()

    @property
    def has_news(self) -> bool:
        """Whether the client has sent more, or has gone."""
        return bool(self._frames or self._poll.poll(0))

    def send(
        self, tag: int, error: Error | None, result: object, payload: bytes | memoryview = b""
    ) -> None:
        message = tag, error and pack_error(error), result
        head = frames.head(message, len(payload), frames.MAX_REPLY_BYTES)
        # If the client has gone, `receive` is the one to find out.
        with self._sending, suppress(OSError):
            self._stream.sendall(head, socket.MSG_NOSIGNAL)
            if payload:
                self._stream.sendall(payload, socket.MSG_NOSIGNAL)

    def hang_up(self) -> None:
        """Wake every thread that is blocked here."""
        with suppress(OSError):
            self._stream.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.hang_up()
        with self._sending:
            self._stream.close()
