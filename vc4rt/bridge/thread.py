"""The trio thread. It starts on first use, starts afresh in a forked child, and stops at exit.

For the threads of a scenario, the explorer puts a `Loop` of its own in its place.
"""

from __future__ import annotations

import atexit
import contextvars
import os
import sys
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import outcome
import trio

from vc4rt.errors import Error, ErrorCode

_EXIT_SECONDS = 5.0  # a backend that is stuck must not keep the process alive
# A signal that comes just before a wait, or to another thread, does not interrupt it.
_SIGNAL_SECONDS = 0.1


class Loop(ABC):
    """A run of trio on a thread of its own, and all the ways in which others deal with it."""

    thread: threading.Thread
    nursery: trio.Nursery

    def __init__(self) -> None:
        self.callbacks: deque[Any] = deque()  # the first has the turn; only this thread looks here

    @property
    @abstractmethod
    def running(self) -> bool:
        """False after `stop`, and in a forked child."""

    @abstractmethod
    def send(self, function: Callable[..., object], *args: object) -> bool:
        """Have a function called that must not raise, and say whether the loop still took it."""

    @abstractmethod
    def wait(self, results: list[Any], given: threading.Lock) -> None:
        """Block until there is a result. Whoever adds it releases the lock."""

    @abstractmethod
    def start_thread(
        self, work: Callable[[], object], deliver: Callable[[outcome.Outcome[Any]], object]
    ) -> None:
        """From this thread, have another do some work and then deliver its outcome."""

    @abstractmethod
    def stop(self) -> None:
        """Cancel every task, and so end the thread."""


class _FreeLoop(Loop):
    """It runs alongside its callers."""

    def __init__(self) -> None:
        super().__init__()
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
        # Not `Thread.is_alive`, which takes the thread for dead once Ctrl-C has interrupted it.
        return self is _loop and not self._ended

    def send(self, function: Callable[..., object], *args: object) -> bool:
        try:
            self._token.run_sync_soon(contextvars.copy_context().run, function, *args)
        except trio.RunFinishedError:
            return False
        return True

    def wait(self, results: list[Any], given: threading.Lock) -> None:
        while not results:
            given.acquire(timeout=_SIGNAL_SECONDS)

    def start_thread(
        self, work: Callable[[], object], deliver: Callable[[outcome.Outcome[Any]], object]
    ) -> None:
        trio.lowlevel.start_thread_soon(work, deliver, "vc4rt-callback")

    def stop(self) -> None:
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self.nursery.cancel_scope.cancel)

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
        self._token = trio.lowlevel.current_trio_token()
        async with trio.open_nursery() as self.nursery:
            with _choosing:
                _loop = _loop or self
            self._started.release()
            if self is _loop:
                await trio.sleep_forever()


_loop: Loop | None = None
_choosing = threading.Lock()
find_stand_in: Callable[[], Loop | None] | None = None  # gives the explorer's, on its threads


def current() -> Loop:
    if find_stand_in and (stand_in := find_stand_in()):
        return stand_in
    while _loop is None:
        _FreeLoop().start()
    return _loop


def send(function: Callable[..., object], *args: object) -> bool:
    """Queue a call that must not raise, and say whether there was still a loop to take it."""
    if sys.is_finalizing():  # no other thread may run any more
        return False
    return current().send(function, *args)


def on_loop() -> bool:
    """Whether this is the trio thread, as it is in a hook or a destructor callback."""
    loop = (find_stand_in and find_stand_in()) or _loop
    return loop is not None and loop.thread.ident == threading.get_ident()


@atexit.register
def shutdown() -> None:
    """Cancel every call, close every block and end the thread, for good."""
    if (loop := (find_stand_in and find_stand_in()) or _loop) is None:
        return
    loop.stop()
    if loop.running and not on_loop():
        loop.thread.join(_EXIT_SECONDS)


def _forget_parents_loop() -> None:
    global _loop, _choosing, find_stand_in
    _loop, _choosing, find_stand_in = None, threading.Lock(), None


os.register_at_fork(after_in_child=_forget_parents_loop)
