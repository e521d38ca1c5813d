"""Async context managers, held open for callers on other threads."""

from __future__ import annotations

import os
import signal
import threading
from contextlib import AbstractAsyncContextManager
from typing import Any, Generic, TypeVar

import trio

from vc4rt.bridge.thread import Loop, current, shutdown
from vc4rt.core import termination

T = TypeVar("T")

_open: set[Block[Any]] = set()
os.register_at_fork(after_in_child=_open.clear)


class Block(Generic[T]):
    """An ``async with`` block that stays open between two calls, in a task of its own.

    Give `enter` and `exit` to `run` or `Task`. One that is never left ends at `shutdown`.
    """

    def __init__(self, manager: AbstractAsyncContextManager[T]) -> None:
        self._manager = manager
        self._loop: Loop | None = None
        self._scope = trio.CancelScope()
        self._leave, self._left = trio.Event(), trio.Event()
        self._failures: list[BaseException] = []

    @property
    def entered(self) -> bool:
        """Whether it was entered in this process, and the trio thread is there to leave it."""
        return self._loop is not None and self._loop.running

    @property
    def is_open(self) -> bool:
        return self.entered and not self._left.is_set()

    async def enter(self) -> T:
        value: T = await current().nursery.start(self._hold, name="block")
        return value

    async def exit(self, failed: bool = False) -> None:
        """Leave it, as if by an exception if ``failed``. Even when cancelled, see it closed."""
        if not self.entered:
            return
        if failed:
            self._scope.cancel()
        else:
            self._leave.set()
        try:
            await self._left.wait()
        finally:
            self._scope.cancel()
            with trio.CancelScope(shield=True):
                await self._left.wait()
        if self._failures:
            raise self._failures.pop()

    async def _hold(self, task_status: trio.TaskStatus[T]) -> None:
        _open.add(self)
        try:
            with self._scope:
                async with self._manager as value:
                    self._loop = current()
                    task_status.started(value)
                    await self._leave.wait()
        except BaseException as failure:  # even a callback's SystemExit must spare the thread
            if self._loop is None or isinstance(failure, trio.Cancelled):
                raise
            self._failures.append(failure)
        finally:
            _open.discard(self)
            self._left.set()


def watch_sigterm() -> None:
    """While any block is open, have SIGTERM close it first, unless the application handles it.

    Call this after a block is entered or left. Only the main thread can do anything about it.
    """
    on_main_thread = threading.current_thread() is threading.main_thread()
    if on_main_thread and signal.getsignal(signal.SIGTERM) in (signal.SIG_DFL, _terminate):
        signal.signal(signal.SIGTERM, _terminate if _open else signal.SIG_DFL)


def _terminate(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # so a second one does not wait
    shutdown()
    termination.terminate()
