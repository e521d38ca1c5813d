"""Calls the host's C functions. They run on worker threads, so that they may call back in."""

from __future__ import annotations

import contextvars
import ctypes
from collections.abc import Awaitable, Callable
from functools import partial
from threading import get_ident
from typing import Any

import trio

from vc4rt.bridge.callbacks import call_back, call_now, give_up_turn
from vc4rt.icd import pointers

_P = ctypes.c_void_p
# The prototypes. Each but the report takes the user's data last.
ABOUT_OBJECT = ctypes.CFUNCTYPE(None, _P, _P)
ABOUT_EVENT = ctypes.CFUNCTYPE(None, _P, ctypes.c_int32, _P)
ABOUT_ERROR = ctypes.CFUNCTYPE(None, ctypes.c_char_p, _P, ctypes.c_size_t, _P)
REPORT = ctypes.CFUNCTYPE(None, _P, _P, ctypes.c_char_p, ctypes.c_uint32)

Bound = Callable[[], object]


def function(prototype: Any, address: int) -> Callable[..., object]:
    found: Callable[..., object] = prototype(pointers.require(address, "the callback"))
    return found


class Callbacks:
    def __init__(self, start_task: Callable[..., object]) -> None:
        self.silenced = False  # the host is exiting, and its data may be gone
        self._running: dict[int, contextvars.Context] = {}  # by thread
        self.destructors: list[Bound] | None = None  # while a release collects them
        self._start_task = start_task

    def in_turn(self, callback: Callable[..., object], *args: object) -> Awaitable[None]:
        """Call it after those that were asked for earlier."""
        if self.silenced:
            return trio.lowlevel.checkpoint()
        return call_back(self._call, partial(callback, *args))

    async def now(self, callbacks: list[Bound]) -> None:
        """Call them for a host thread that waits meanwhile, perhaps in a callback itself."""
        for callback in callbacks:
            await call_now(self._call, callback)

    def waits(self, thread: int) -> None:
        """If that thread is in a callback, let the next one start: it may end the wait."""
        if variables := self._running.get(thread):
            variables.run(give_up_turn)

    def destroyed(self, callback: Bound) -> None:
        """A release that deletes the buffer waits for this, as programs expect."""
        if self.destructors is not None:
            self.destructors.append(callback)
        elif not self.silenced:
            turn = self.in_turn(callback)
            self._start_task(lambda: turn)

    def _call(self, callback: Bound) -> None:
        if not self.silenced:
            self._running[get_ident()] = contextvars.copy_context()
            try:
                callback()
            finally:
                del self._running[get_ident()]
