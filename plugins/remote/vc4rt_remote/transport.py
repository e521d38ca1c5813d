"""A stream of bytes to a server: its own socket, or one that ssh has as its standard streams."""

from __future__ import annotations

import os
import select
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import trio

from vc4rt.errors import Error, ErrorCode
from vc4rt.remote import frames, sockets
from vc4rt_remote.address import Address

POLL_SECONDS = 0.02  # between chances for a blocked call to be cancelled

_LOGIN_SECONDS = 120.0  # as sshd allows, since someone may be typing a password
_NOT_FOUND = 127
_SHOWN_BYTES = 2000


def check_cancelled() -> None:
    """If a trio task is waiting for this thread and has been cancelled, unwind to that task."""
    with suppress(RuntimeError):
        trio.from_thread.check_cancelled()


class Transport:
    """Making one blocks until the server has greeted us. After that its stream never blocks."""

    def __init__(self, address: Address) -> None:
        self._ssh: subprocess.Popen[bytes] | None = None
        self._resources = ExitStack()
        self._said_at_login = 0  # bytes of banners and warnings, which explain no later failure
        try:
            if isinstance(address.way, Path):
                self.stream = self._resources.enter_context(sockets.connect(address.way))
            else:
                self._start_ssh(address.way)
            self.stream.setblocking(False)
            self.release = self._greet(_LOGIN_SECONDS if self._ssh else address.timeout)
            if self._ssh:
                self._said_at_login = os.fstat(self._errors.fileno()).st_size
        except BaseException as cause:
            reason = self._explain(cause)
            self.close()
            if reason is None:
                raise
            message = f"cannot reach {address.url}: {reason}"
            raise Error(ErrorCode.DEVICE_NOT_AVAILABLE, message) from None

    def last_words(self) -> str:
        """What ssh, and the command that it ran, have written to standard error."""
        if self._ssh is None:
            return ""
        descriptor = self._errors.fileno()
        start = max(os.fstat(descriptor).st_size - _SHOWN_BYTES, self._said_at_login)
        text = os.pread(descriptor, _SHOWN_BYTES, start).decode(errors="replace")
        return "; ".join(filter(None, map(str.strip, text.splitlines())))

    def hang_up(self) -> None:
        """Takes no lock and never blocks, so that a finaliser may call it."""
        with suppress(OSError):
            self.stream.shutdown(socket.SHUT_RDWR)
        if self._ssh:
            self._ssh.terminate()

    def close(self) -> None:
        if self._ssh:
            self._ssh.terminate()  # at a password's prompt, it must restore the terminal
            with suppress(subprocess.TimeoutExpired):
                self._ssh.wait(1)
            self._ssh.kill()
            self._ssh.wait()
        self._resources.close()

    def _start_ssh(self, command: tuple[str, ...]) -> None:
        # Writing to a pipe whose reader has gone would kill a C host, and a socket need not.
        ours, theirs = socket.socketpair()
        self.stream = self._resources.enter_context(ours)
        # It stays in our process group, to ask for passwords, so it also gets each Ctrl-C. That
        # must not cost a program its device, if it means to go on as a notebook does.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._errors = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            end = theirs.fileno()
            self._ssh = subprocess.Popen(command, stdin=end, stdout=end, stderr=self._errors)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()

    def _greet(self, patience: float) -> str:
        with suppress(ConnectionError):  # it may have said why
            self.stream.send(frames.greeting(), socket.MSG_NOSIGNAL)
        poll, line, deadline = select.poll(), b"", time.monotonic() + patience
        poll.register(self.stream, select.POLLIN)
        while not line.endswith(b"\n") and len(line) < frames.MAX_GREETING_BYTES:
            while not poll.poll(POLL_SECONDS * 1000):
                check_cancelled()
                if time.monotonic() > deadline:
                    raise TimeoutError(f"no answer came within {patience:g} s")
            if not (byte := self.stream.recv(1)):
                raise ConnectionResetError
            line += byte
        if self._ssh and not line.startswith(b"vc4rt "):
            message = f"the login printed {line[:80]!r}; keep the shell's start-up files silent"
            raise frames.ProtocolError(message)
        return frames.check_greeting(line, "server")

    def _explain(self, cause: BaseException) -> str | None:
        match cause:
            case ConnectionResetError() if self._ssh:
                with suppress(subprocess.TimeoutExpired):
                    self._ssh.wait(1)
                reason = self.last_words() or "ssh ended without a word"
                if self._ssh.returncode == _NOT_FOUND:
                    reason += (
                        "; on the board, link vc4rt into ~/.local/bin, or else set "
                        "VC4RT_REMOTE_COMMAND to '/PATH/vc4rt serve --stdio'"
                    )
                return reason
            case ConnectionResetError():
                return "the server hung up"
            case OSError() if not hasattr(self, "stream"):
                if isinstance(cause, PermissionError):
                    return "permission denied; see the option --group of `vc4rt serve`"
                return f"{cause.strerror}; is `vc4rt serve` running?"
            case OSError() | frames.ProtocolError():
                return str(cause)
        return None
