"""Calls from the trio thread to users' functions, on worker threads where they may block."""

from __future__ import annotations

import contextvars
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Generic, TypeVar, TypeVarTuple

import outcome
import trio

from vc4rt.bridge.thread import current, send

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_running: contextvars.ContextVar[_Callback[Any]] = contextvars.ContextVar("callback")


def call_back(function: Callable[[*Ts], T], /, *args: *Ts) -> Awaitable[T]:
    """Call it once, in its turn, even if the wait for its result is cancelled.

    Callbacks take turns in the order given. One that waits in `run` gives up its turn, as an async
    callback does under trio.
    """
    turns = current().callbacks
    turns.append(callback := _Callback(partial(function, *args)))
    if len(turns) == 1:
        callback.start()
    return callback.result()


def call_now(function: Callable[[*Ts], T], /, *args: *Ts) -> Awaitable[T]:
    """Call it out of turn, for a thread that waits meanwhile and may have the turn itself."""
    callback = _Callback(partial(function, *args))
    callback.start()
    return callback.result()


def give_up_turn() -> None:
    """If these context variables are a callback's, let the next one start."""
    if callback := _running.get(None):
        callback.step_aside()


class _Callback(Generic[T]):
    def __init__(self, function: Callable[[], T]) -> None:
        self._function = function
        self._variables = contextvars.copy_context()
        self._outcomes: list[outcome.Outcome[T]] = []
        self._ended = trio.Event()
        self._turns = current().callbacks

    @property
    def _has_turn(self) -> bool:
        return bool(self._turns) and self._turns[0] is self

    def start(self) -> None:
        work = partial(self._variables.run, self._call)
        del self._variables
        try:
            current().start_thread(work, self._deliver)
        except RuntimeError as error:  # the system has no thread to spare
            self._deliver(outcome.Error(error))

    def step_aside(self) -> None:
        if self._has_turn:
            self._turns.popleft()
            if self._turns:
                self._turns[0].start()

    async def result(self) -> T:
        try:
            await self._ended.wait()
        except trio.Cancelled:
            if self._has_turn:  # it is stuck, and must not hold up the others
                send(self.step_aside)  # later, or the next, cancelled with it, would seem stuck too
            raise
        return self._outcomes.pop().unwrap()

    def _call(self) -> T:
        _running.set(self)
        try:
            return self._function()
        finally:
            del self._function  # copies of the variables may outlive it, and its handles must not

    def _deliver(self, result: outcome.Outcome[T]) -> None:
        send(self._end, result)

    def _end(self, result: outcome.Outcome[T]) -> None:
        self._outcomes.append(result)
        self._ended.set()
        self.step_aside()
