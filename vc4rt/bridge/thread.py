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

_EXIT_SECONDS = 5.0  # a backend that is stuck must not keep the process alive


class Loop:
    token: trio.lowlevel.TrioToken
    nursery: trio.Nursery

    def __init__(self) -> None:
        started = threading.Event()
        self.thread = threading.Thread(
            target=trio.run, args=(self._serve, started), name="vc4rt-bridge", daemon=True
        )
        self.thread.start()
        started.wait()

    @property
    def running(self) -> bool:
        """False after `shutdown`, and in a forked child."""
        return self is _loop and self.thread.is_alive()

    async def _serve(self, started: threading.Event) -> None:
        self.token = trio.lowlevel.current_trio_token()
        async with trio.open_nursery() as self.nursery:
            started.set()
            await trio.sleep_forever()


_loop: Loop | None = None
_starting = threading.Lock()


def current() -> Loop:
    global _loop
    if _loop is None:
        with _starting:
            _loop = _loop or Loop()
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
    global _loop, _starting
    _loop, _starting = None, threading.Lock()


os.register_at_fork(after_in_child=_forget_parents_loop)
