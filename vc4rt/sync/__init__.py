"""The API of `vc4rt` without ``await``, for scripts, notebooks and threads.

Any thread may use any handle. Callbacks run on a worker thread, and may call back in.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any

import vc4rt
from vc4rt import bridge
from vc4rt.mirror import Call, Function, Handle, Mirror, targets

__all__ = [
    "Buffer",
    "Context",
    "Event",
    "Kernel",
    "Program",
    "Queue",
    "UserEvent",
    "open_context",
    "wait_for_events",
]


def _leave(block: bridge.Block[Any], failed: bool) -> None:
    if block.entered:
        bridge.run(block.exit, failed)


class _Blocking(Mirror):
    awaits_callbacks = False
    block: bridge.Block[Any] | None = None  # that keeps the context open

    def __del__(self) -> None:
        """No handle is left, as when a notebook's cell is run again, so give the device back."""
        if self.block and self.block.entered:
            bridge.Task(lambda _: None, self.block.exit, True)

    @staticmethod
    def waiting(function: Function) -> Function:
        def method(self: Handle, /, *args: Any, **options: Any) -> Any:
            return bridge.run(Call(self._mirror, function, (self, *args), options).awaited)

        return method

    @staticmethod
    def managing(function: Function) -> Function:
        @contextmanager
        def method(self: Handle, /, *args: Any, **options: Any) -> Iterator[Any]:
            call = Call(self._mirror, function, (self, *args), options)
            block, failed = call.block(), True
            try:
                yield bridge.run(call.enter, block)
                failed = False
            finally:
                _leave(block, failed)

        return method

    @staticmethod
    def iterating(function: Function) -> tuple[str, Function]:
        def method(self: Handle) -> Iterator[Any]:
            steps = function(self._target)
            try:
                while (item := bridge.run(anext, steps, None)) is not None:
                    yield item
            finally:
                bridge.Task(lambda _: None, steps.aclose)

        return "__iter__", method

    def call_back(self, callback: Callable[[], object]) -> Awaitable[object]:
        return bridge.call_back(callback)

    def notify(self, callback: Callable[[], object]) -> None:
        callback()


if TYPE_CHECKING:
    from vc4rt.sync._types import (
        Buffer,
        Context,
        Event,
        Kernel,
        Program,
        Queue,
        UserEvent,
        open_context,
        wait_for_events,
    )
else:

    def _close(self):
        """Stop all its work and give the device back. Raises the first failure of a callback."""
        _exit(self, None, None, None)

    def _exit(self, kind, error, traceback):
        try:
            _leave(self._mirror.block, failed=kind is not None)
        finally:
            bridge.watch_sigterm()

    Buffer = _Blocking.derive(vc4rt.Buffer)
    Context = _Blocking.derive(vc4rt.Context, close=_close, __exit__=_exit)
    Event = _Blocking.derive(vc4rt.Event)
    Kernel = _Blocking.derive(vc4rt.Kernel)
    Program = _Blocking.derive(vc4rt.Program)
    Queue = _Blocking.derive(vc4rt.Queue)
    UserEvent = _Blocking.derive(vc4rt.UserEvent)

    @wraps(vc4rt.open_context, assigned=())
    def open_context(*args, **options):
        """Open a device, as `vc4rt.open_context` does. A ``with`` block or ``close`` ends it."""
        mirror = _Blocking()
        call = Call(mirror, vc4rt.open_context, args, options)
        mirror.block = call.block()
        context = bridge.run(call.enter, mirror.block)
        bridge.watch_sigterm()
        return context

    @wraps(vc4rt.wait_for_events, assigned=["__doc__"])
    def wait_for_events(events):
        bridge.run(vc4rt.wait_for_events, targets(events))
