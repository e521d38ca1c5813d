"""The two ways in to a server: a private Unix socket, and the standard streams under ssh.

Nothing here imports numpy, so that a relay starts quickly on a small board.
"""

from __future__ import annotations

import errno
import os
import shutil
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SERVICE_SOCKET = Path("/run/vc4rt/socket")  # that of the systemd unit

_RELAY_BYTES = 256 << 10
_SEND_BUFFER_BYTES = 1 << 20


def connect(path: Path) -> socket.socket:
    stream = socket.socket(socket.AF_UNIX)
    try:
        with _naming(path):
            stream.setblocking(False)  # a server that has stopped accepting must not hang us
            stream.connect(os.fspath(path))
            stream.setblocking(True)
            widen(stream)
    except BaseException:
        stream.close()
        raise
    return stream


def widen(stream: socket.socket) -> None:
    """Let a whole chunk of a transfer go in one call, as far as the system allows."""
    stream.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)


@contextmanager
def listen(path: Path, group: str | None) -> Iterator[socket.socket]:
    """Only its owner may connect, and the members of ``group``."""
    _remove_if_stale(path)
    with socket.socket(socket.AF_UNIX) as listener:
        with _naming(path):
            listener.bind(os.fspath(path))
        try:
            if group:
                shutil.chown(path, group=group)
            path.chmod(0o660 if group else 0o600)
            listener.listen()  # until now, nobody could connect
            yield listener
        finally:
            path.unlink(missing_ok=True)


def take_standard_streams() -> tuple[int, int]:
    """Return them as new descriptors. From now on, what a driver prints goes to standard error."""
    taken = os.dup(0), os.dup(1)
    os.dup2(2, 1)
    return taken


def relay(stream: socket.socket, source: int, sink: int) -> None:
    """Copy bytes both ways, until the other end of the socket has closed."""

    def forward() -> None:
        with suppress(OSError):
            while data := os.read(source, _RELAY_BYTES):
                stream.sendall(data)
        with suppress(OSError):
            stream.shutdown(socket.SHUT_WR)

    threading.Thread(target=forward, name="vc4rt relay", daemon=True).start()
    with suppress(OSError), open(sink, "wb") as output:
        while data := stream.recv(_RELAY_BYTES):
            output.write(data)
            output.flush()


def _remove_if_stale(path: Path) -> None:
    """A server that was killed leaves its socket behind."""
    if not os.path.lexists(path):
        return
    if not path.is_socket():
        raise OSError(errno.EEXIST, "it exists, and is not a socket", str(path))
    try:
        connect(path).close()
    except ConnectionRefusedError:
        path.unlink()
    else:
        raise OSError(errno.EADDRINUSE, "another server is listening there", str(path))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
