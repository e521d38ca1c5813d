"""Calls from any thread to the trio thread. A caller that waits holds no GIL."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar, TypeVarTuple

import outcome
import trio

from vc4rt import log
from vc4rt.bridge.callbacks import give_up_turn
from vc4rt.bridge.thread import current, on_loop, send
from vc4rt.errors import CommandCancelledError, Error, ErrorCode

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


def post(function: Callable[[*Ts], object], /, *args: *Ts) -> None:
    """Have a plain function called on the trio thread, and do not wait. A failure is logged."""
    send(_logged, function, args)


def _logged(function: Callable[..., object], args: tuple[object, ...]) -> None:
    try:
        function(*args)
    except Exception as fault:
        log.error("posted_call_failed", exc_info=fault)


def call(function: Callable[[*Ts], T], /, *args: *Ts) -> T:
    """Call a plain function on the trio thread, and return or raise as it does."""
    reply: _Reply[T] = _Reply()
    if on_loop() or not send(reply.capture, function, *args):
        return function(*args)  # after `shutdown`, closed objects know what to say
    reply.wait()
    return reply.take()


def run(function: Callable[[*Ts], Awaitable[T]], /, *args: *Ts) -> T:
    """Run an async function to its end. Ctrl-C cancels it, and a second one stops waiting."""
    if on_loop():
        message = "a hook or a destructor callback must not wait, since it holds up the runtime"
        raise Error(ErrorCode.INVALID_OPERATION, message)
    reply: _Reply[T] = _Reply()
    task = _Task(reply.give, function, args)
    try:
        task.start()
        reply.wait()
    except BaseException:
        task.cancel()
        reply.wait()  # until then, it may be using the caller's memory
        reply.discard()
        raise
    return reply.take()


class _Reply(Generic[T]):
    """A future for one waiter, at a fraction of the cost of `concurrent.futures`."""

    __slots__ = ("_given", "_outcomes")

    def __init__(self) -> None:
        self._outcomes: list[outcome.Outcome[T]] = []
        self._given = threading.Lock()
        self._given.acquire()

    def capture(self, function: Callable[..., T], *args: object) -> None:
        self.give(outcome.capture(function, *args))

    def give(self, result: outcome.Outcome[T]) -> None:
        self._outcomes.append(result)
        self._given.release()

    def wait(self) -> None:
        if not self._outcomes:
            current().wait(self._outcomes, self._given)

    def take(self) -> T:
        return self._outcomes.pop().unwrap()

    def discard(self) -> None:
        self._outcomes.clear()  # an error's frames lead back here, and may hold device memory


class _Task:
    """An async function's run. ``done`` gets its outcome, once, and must not block or raise."""

    def __init__(
        self,
        done: Callable[[outcome.Outcome[Any]], object],
        function: Callable[..., Awaitable[object]],
        args: tuple[object, ...],
    ) -> None:
        self._scope = trio.CancelScope()
        self._unstarted = [(done, function, args)]  # whoever pops this answers

    def start(self) -> None:
        if not send(self._spawn):
            self._refuse(_stopped())

    def cancel(self) -> None:
        """Cancel it, from any thread. ``done`` hears of it even if `start` was interrupted."""
        if not send(self._cancel):
            self._refuse(_stopped())

    def _cancel(self) -> None:
        self._scope.cancel()
        self._refuse(outcome.Error(_cancelled()))

    def _refuse(self, error: outcome.Error) -> None:
        if self._unstarted:
            self._unstarted.pop()[0](error)

    def _spawn(self) -> None:
        give_up_turn()
        try:
            current().nursery.start_soon(self._run, *self._unstarted[0], name="bridged")
        except RuntimeError:  # the nursery has closed
            self._refuse(_stopped())
        self._unstarted.clear()

    async def _run(
        self,
        done: Callable[[outcome.Outcome[T]], object],
        function: Callable[..., Awaitable[T]],
        args: tuple[object, ...],
    ) -> None:
        async def cancellable() -> T:
            with self._scope, suppress(trio.Cancelled):  # that of `shutdown` too
                return await function(*args)
            raise _cancelled()

        done(await outcome.acapture(cancellable))


class Task(_Task):
    """Starts an async function. ``done`` gets its outcome, once, and must not block or raise."""

    def __init__(
        self,
        done: Callable[[outcome.Outcome[T]], object],
        function: Callable[[*Ts], Awaitable[T]],
        /,
        *args: *Ts,
    ) -> None:
        super().__init__(done, function, args)
        try:
            self.start()
        except KeyboardInterrupt:  # it may have been sent, and nobody else could cancel it
            self.cancel()
            raise


def _cancelled() -> Error:
    return CommandCancelledError(ErrorCode.INVALID_OPERATION, "the call was cancelled")


def _stopped() -> outcome.Error:
    message = "the runtime has shut down, since the process is ending"
    return outcome.Error(CommandCancelledError(ErrorCode.INVALID_CONTEXT, message))
