"""Trio in one background thread, for callers that do not run under trio.

The thread starts on first use, starts afresh in a forked child, and stops at exit. Work reaches
it in the order given, with the caller's context variables.
"""

from __future__ import annotations

import atexit
import contextvars
import math
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Generic, TypeVar, TypeVarTuple

import outcome
import trio

from vc4rt import log
from vc4rt.errors import CommandCancelledError, Error, ErrorCode

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_EXIT_SECONDS = 5.0  # a backend that is stuck must not keep the process alive


class _Loop:
    token: trio.lowlevel.TrioToken
    nursery: trio.Nursery

    def __init__(self) -> None:
        self.blocks = 0  # that are open
        self.last_turn = trio.Event()  # of the newest callback
        self.last_turn.set()
        started = threading.Event()
        self.thread = threading.Thread(
            target=trio.run, args=(self._serve, started), name="vc4rt-bridge", daemon=True
        )
        self.thread.start()
        started.wait()

    async def _serve(self, started: threading.Event) -> None:
        self.token = trio.lowlevel.current_trio_token()
        async with trio.open_nursery() as self.nursery:
            started.set()
            await trio.sleep_forever()


_loop: _Loop | None = None
_starting = threading.Lock()
_turn: contextvars.ContextVar[trio.Event] = contextvars.ContextVar("turn")


def _current() -> _Loop:
    global _loop
    if _loop is None:
        with _starting:
            _loop = _loop or _Loop()
    return _loop


def _send(function: Callable[..., object], *args: object) -> bool:
    """Queue a call that must not raise, and say whether there was still a loop to take it."""
    if sys.is_finalizing():  # no other thread may run any more
        return False
    try:
        _current().token.run_sync_soon(contextvars.copy_context().run, function, *args)
    except trio.RunFinishedError:
        return False
    return True


def on_loop() -> bool:
    """Whether this is the trio thread, as it is in a hook or a destructor callback."""
    return _loop is not None and _loop.thread.ident == threading.get_ident()


def post(function: Callable[[*Ts], object], /, *args: *Ts) -> None:
    """Have a plain function called on the trio thread, and do not wait. A failure is logged."""
    _send(_logged, function, args)


def _logged(function: Callable[..., object], args: tuple[object, ...]) -> None:
    try:
        function(*args)
    except Exception as fault:
        log.error("posted_call_failed", exc_info=fault)


def call(function: Callable[[*Ts], T], /, *args: *Ts) -> T:
    """Call a plain function on the trio thread, and return or raise as it does."""
    reply: _Reply[T] = _Reply()
    if on_loop() or not _send(reply.capture, function, *args):
        return function(*args)  # after `shutdown`, closed objects know what to say
    reply.wait()
    return reply.take()


def run(function: Callable[[*Ts], Awaitable[T]], /, *args: *Ts) -> T:
    """Run an async function to its end. Ctrl-C cancels it, and a second one stops waiting."""
    if on_loop():
        message = "a hook or a destructor callback must not wait, since it holds up the runtime"
        raise Error(ErrorCode.INVALID_OPERATION, message)
    reply: _Reply[T] = _Reply()
    task = Task(reply.give, function, *args)
    try:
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
            self._given.acquire()

    def take(self) -> T:
        return self._outcomes.pop().unwrap()

    def discard(self) -> None:
        self._outcomes.clear()  # an error's frames lead back here, and may hold device memory


class Task:
    """Starts an async function. ``done`` gets its outcome, once, and must not block or raise."""

    def __init__(
        self,
        done: Callable[[outcome.Outcome[T]], object],
        function: Callable[[*Ts], Awaitable[T]],
        /,
        *args: *Ts,
    ) -> None:
        self._scope = trio.CancelScope()
        if not _send(self._spawn, done, function, args):
            done(_stopped())

    def cancel(self) -> None:
        """Cancel it, from any thread. ``done`` still hears how it ended."""
        post(self._scope.cancel)

    def _spawn(
        self,
        done: Callable[[outcome.Outcome[T]], object],
        function: Callable[..., Awaitable[T]],
        args: tuple[object, ...],
    ) -> None:
        if (turn := _turn.get(None)) is not None:  # a callback that waits lets the next one start
            turn.set()
        try:
            _current().nursery.start_soon(self._run, done, function, args, name="bridged")
        except RuntimeError:  # the nursery has closed
            done(_stopped())

    async def _run(
        self,
        done: Callable[[outcome.Outcome[T]], object],
        function: Callable[..., Awaitable[T]],
        args: tuple[object, ...],
    ) -> None:
        async def cancellable() -> T:
            with self._scope, suppress(trio.Cancelled):  # that of `shutdown` too
                return await function(*args)
            raise CommandCancelledError(ErrorCode.INVALID_OPERATION, "the call was cancelled")

        done(await outcome.acapture(cancellable))


def _stopped() -> outcome.Error:
    message = "the runtime has shut down, since the process is ending"
    return outcome.Error(CommandCancelledError(ErrorCode.INVALID_CONTEXT, message))


class Block(Generic[T]):
    """An ``async with`` block that stays open between two calls, in a task of its own.

    Give `enter` and `exit` to `run` or `Task`. One that is never left ends at `shutdown`.
    """

    def __init__(self, manager: AbstractAsyncContextManager[T]) -> None:
        self._manager = manager
        self._loop: _Loop | None = None
        self._scope = trio.CancelScope()
        self._leave, self._left = trio.Event(), trio.Event()
        self._failures: list[BaseException] = []

    @property
    def entered(self) -> bool:
        """Whether it was entered in this process, and the trio thread is there to leave it."""
        return self._loop is not None and self._loop is _loop and self._loop.thread.is_alive()

    async def enter(self) -> T:
        loop = _current()
        value: T = await loop.nursery.start(self._hold, name="block")
        self._loop = loop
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
        loop, entered = _current(), False
        loop.blocks += 1
        try:
            with self._scope:
                async with self._manager as value:
                    entered = True
                    task_status.started(value)
                    await self._leave.wait()
        except BaseException as failure:  # even a callback's SystemExit must spare the thread
            if not entered or isinstance(failure, trio.Cancelled):
                raise
            self._failures.append(failure)
        finally:
            loop.blocks -= 1
            self._left.set()


def call_back(function: Callable[[*Ts], T], /, *args: *Ts) -> Awaitable[T]:
    """From the trio thread, call a user's function on a worker thread, where it may block.

    Such calls take turns in the order given, and one that waits in `run` gives up its turn.
    """
    loop = _current()
    previous, turn = loop.last_turn, trio.Event()
    loop.last_turn = turn

    async def in_turn() -> T:
        try:
            await previous.wait()
            _turn.set(turn)
            return await trio.to_thread.run_sync(
                function, *args, abandon_on_cancel=True, limiter=trio.CapacityLimiter(math.inf)
            )
        finally:
            turn.set()

    return in_turn()


@atexit.register
def shutdown() -> None:
    """Cancel every call, close every block and end the thread, for good."""
    if (loop := _loop) is None:
        return
    with suppress(trio.RunFinishedError):
        loop.token.run_sync_soon(loop.nursery.cancel_scope.cancel)
    if not on_loop():
        loop.thread.join(_EXIT_SECONDS)


def watch_sigterm() -> None:
    """While any block is open, have SIGTERM close it first, unless the application handles it.

    Call this after a block is entered or left. Only the main thread can do anything about it.
    """
    on_main_thread = threading.current_thread() is threading.main_thread()
    if on_main_thread and signal.getsignal(signal.SIGTERM) in (signal.SIG_DFL, _terminate):
        signal.signal(signal.SIGTERM, _terminate if _loop and _loop.blocks else signal.SIG_DFL)


def _terminate(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # so a second one does not wait
    shutdown()
    signal.raise_signal(signal.SIGTERM)
    os._exit(128 + signal.SIGTERM)  # a container's first process is deaf to the default action


def _forget_parents_loop() -> None:
    global _loop, _starting
    _loop, _starting = None, threading.Lock()


os.register_at_fork(after_in_child=_forget_parents_loop)
