"""Gives each client that connects a thread, and tells them all that the server is alive."""

from __future__ import annotations

import socket
import threading
from contextlib import suppress

from vc4rt import log
from vc4rt.errors import Error, ErrorCode
from vc4rt.remote.connection import Connection
from vc4rt.remote.frames import ProtocolError
from vc4rt.remote.session import Session
from vc4rt.remote.shared import SharedBackend
from vc4rt.remote.values import BEAT_SECONDS

MAX_CLIENTS = 128
_PARTING_SECONDS = 5.0  # for a client's thread to end in


class Server:
    def __init__(self, shared: SharedBackend) -> None:
        self._shared = shared
        self._clients: dict[Connection, threading.Thread] = {}
        self._closed = threading.Event()
        threading.Thread(target=self._watch_sensors, name="vc4rt sensors", daemon=True).start()

    def admit(self, stream: socket.socket) -> None:
        """Serve a connected socket in the background, and then close it."""
        connection = Connection(stream)
        if not self._clients:
            self._shared.read_sensors()
        try:
            connection.greet()
            if len(self._clients) >= MAX_CLIENTS:
                raise RuntimeError(f"it already has {MAX_CLIENTS} clients")
            thread = threading.Thread(None, self._serve, "vc4rt client", (connection,), daemon=True)
            self._clients[connection] = thread
            thread.start()
        except (OSError, RuntimeError) as cause:
            self._clients.pop(connection, None)
            _dismiss(connection, cause)
            connection.close()

    def close(self) -> None:
        """Hang up on every client, and wait until what they held has been freed."""
        self._closed.set()
        clients = self._clients.copy()
        for connection in clients:
            connection.hang_up()
        for thread in clients.values():
            with suppress(RuntimeError):  # a signal came just before it started
                thread.join(_PARTING_SECONDS)

    def _serve(self, connection: Connection) -> None:
        gone = threading.Event()
        try:
            connection.await_greeting()
            connection.send(0, None, self._shared.readings)
            threading.Thread(
                None, self._beat, "vc4rt beat", (connection, gone), daemon=True
            ).start()
            Session(connection, self._shared).run()
        except (EOFError, OSError):
            pass
        except Exception as cause:
            _dismiss(connection, cause)
        finally:
            gone.set()
            connection.close()
            del self._clients[connection]

    def _beat(self, connection: Connection, gone: threading.Event) -> None:
        while not gone.wait(BEAT_SECONDS):
            connection.send(0, None, self._shared.readings)

    def _watch_sensors(self) -> None:
        while not self._closed.wait(BEAT_SECONDS):
            if self._clients:
                self._shared.read_sensors()


def _dismiss(connection: Connection, cause: Exception) -> None:
    if not isinstance(cause, OSError):
        reason = str(cause) if isinstance(cause, ProtocolError | RuntimeError) else repr(cause)
        log.warning("client_dismissed", reason=reason)
        connection.send(0, Error(ErrorCode.OUT_OF_RESOURCES, reason), None)
