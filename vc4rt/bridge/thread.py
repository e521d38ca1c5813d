"""The trio thread. It starts on first use, starts afresh in a forked child, and stops at exit."""

from __future__ import annotations

import atexit
import contextvars
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

import trio

from vc4rt.errors import Error, ErrorCode

_EXIT_SECONDS = 5.0  # a backend that is stuck must not keep the process alive


class Loop:
    token: trio.lowlevel.TrioToken
    nursery: trio.Nursery

    def __init__(self) -> None:
        self.thread = threading.Thread(target=self._main, name="vc4rt-bridge", daemon=True)
        self._started = threading.Lock()  # unlike an Event, no interrupt can leave it in disorder
        self._started.acquire()
        self._failure: Exception | None = None
        self._ended = False

    def start(self) -> None:
        try:
            self.thread.start()
        except RuntimeError as cause:
            self._failure = cause
        else:
            self._started.acquire()
        if self._failure:
            message = f"the runtime's thread cannot start: {self._failure!r}"
            raise Error(ErrorCode.OUT_OF_HOST_MEMORY, message) from self._failure

    @property
    def running(self) -> bool:
        """False after `shutdown`, and in a forked child."""
        # Not `Thread.is_alive`, which takes the thread for dead once Ctrl-C has interrupted it.
        return self is _loop and not self._ended

    def _main(self) -> None:
        try:
            trio.run(self._serve)
        except Exception as cause:
            if self is _loop:
                raise
            self._failure = cause
            self._started.release()
        finally:
            self._ended = True

    async def _serve(self) -> None:
        """The thread makes itself the loop, since whoever started it may have been interrupted."""
        global _loop
        self.token = trio.lowlevel.current_trio_token()
        async with trio.open_nursery() as self.nursery:
            with _choosing:
                _loop = _loop or self
            self._started.release()
            if self is _loop:
                await trio.sleep_forever()


_loop: Loop | None = None
_choosing = threading.Lock()


def current() -> Loop:
    while _loop is None:
        Loop().start()
    return _loop


def send(function: Callable[..., object], *args: object) -> bool:
    """Queue a call that must not raise, and say whether there was still a loop to take it."""
    if sys.is_finalizing():  # no other thread may run any more
        return False
    try:
        current().token.run_sync_soon(contextvars.copy_context().run, function, *args)
    except trio.RunFinishedError:
        return False
    return True


def on_loop() -> bool:
    """Whether this is the trio thread, as it is in a hook or a destructor callback."""
    return _loop is not None and _loop.thread.ident == threading.get_ident()


@atexit.register
def shutdown() -> None:
    """Cancel every call, close every block and end the thread, for good."""
    if (loop := _loop) is None:
        return
    with suppress(trio.RunFinishedError):
        loop.token.run_sync_soon(loop.nursery.cancel_scope.cancel)
    if not on_loop():
        loop.thread.join(_EXIT_SECONDS)


def _forget_parents_loop() -> None:
    global _loop, _choosing
    _loop, _choosing = None, threading.Lock()


os.register_at_fork(after_in_child=_forget_parents_loop)
