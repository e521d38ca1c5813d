"""Has the program's threads take turns with the commands, though it sees only their calls.

A thread's turn lasts from an answer to its next call, for which the engine blocks. With one thread
the schedule thus decides everything, but for one thing. A thread that makes no call may be waiting
for a callback, so after a while it counts as *idle*, and the schedule records that it did.
"""

from __future__ import annotations

import math
import os
import select
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

import trio

from vc4rt.core.session import open_sessions
from vc4rt.errors import ErrorCode
from vc4rt.icd.server import Server
from vc4rt.icd.shim import Call
from vc4rt.plugins.observations import CALLER, Origin
from vc4rt.testing.engine import Engine
from vc4rt.testing.programs.journal import Journal, Orders
from vc4rt.testing.schedule import Step

T = TypeVar("T")

_IDLE_SECONDS = 0.05  # of real time, while a callback or another thread needs the turn
_RETURNED = 0  # in place of a call, from a callback


@dataclass(eq=False)
class _Thread:
    title: str
    ident: int = 0
    is_callback: bool = False
    calls: deque[int] = field(default_factory=deque)  # the addresses of those that await an answer
    idle: bool = False
    in_call: bool = False


class Host:
    def __init__(self, engine: Engine, server: Server, journal: Journal, orders: Orders) -> None:
        self._engine, self._server, self._journal, self._orders = engine, server, journal, orders
        self._threads: dict[int, _Thread] = {}
        self._own_threads = self._turns = self._callbacks_ended = 0
        self._exiting = False
        self._wake = os.eventfd(0)  # rung by what is no call

    def exit(self) -> None:
        """From any thread."""
        self._server.state.callbacks.silenced = self._exiting = True
        os.eventfd_write(self._wake, 1)

    def call_back(self, work: Callable[[], T], deliver: Callable[[T], object]) -> None:
        thread, results = _Thread("callback", is_callback=True), []

        def run() -> None:
            results.append(work())
            thread.calls.append(_RETURNED)
            os.eventfd_write(self._wake, 1)

        async def attend() -> None:
            self._journal.write(self._engine.run)
            (worker := threading.Thread(target=run, name="vc4rt-callback", daemon=True)).start()
            thread.ident = worker.ident or 0
            self._threads[thread.ident] = thread
            await self._attend(thread)
            del self._threads[thread.ident]
            self._callbacks_ended += 1
            if results:
                deliver(results.pop())

        self._server.state.nursery.start_soon(attend, name="guest")

    def await_any_call(self) -> bool:
        """Nothing can move. Return True when something can again, and False at the exit."""
        threads = self._threads.values()
        waiting = any(thread.in_call for thread in threads)
        known = self._calls_heard()
        if self._listen(
            lambda: self._calls_heard() != known or any(t.idle and t.calls for t in threads),
            self._orders.stall if waiting else math.inf,
        ):
            for thread in threads:
                thread.idle &= not thread.calls
            return True
        if not self._exiting:
            self._engine.note_stuck(f"nothing has moved for {self._orders.stall:g} s")
            self._journal.write(self._engine.run)
            self._server.shim.write_output(b"", 0)  # which flushes what the program has printed
            os._exit(1)
        return False

    def _calls_heard(self) -> int:
        """Grows with each call that needs a new task."""
        return self._engine.controller.spawned

    async def _attend(self, thread: _Thread) -> None:
        task = self._engine.controller.current
        assert task is not None
        task.title = thread.title
        try:
            while call := await self._next_call(thread):
                thread.in_call = True
                task.origin = self._server.origin_of(call)
                await self._answer(call, task.origin)
                thread.in_call, task.origin = False, None
        finally:
            while thread.calls and (call := thread.calls.popleft()):
                self._server.shim.answer(call, 0, ErrorCode.INVALID_OPERATION)

    async def _next_call(self, thread: _Thread) -> int:
        while not self._exiting:
            self._turns += 1
            idle = Step("idle", self._turns)
            if idle not in self._journal.faults and self._hear(thread):
                return thread.calls.popleft()
            if not (self._journal.threaded or self._exiting):
                self._journal.held.append(idle)
            await self._step_aside(thread)
        self._server.state.nursery.cancel_scope.cancel()  # what is in flight stops, as ever
        return _RETURNED

    def _hear(self, thread: _Thread) -> bool:
        """Block until its next call, unless it seems to be idle."""
        journal = self._journal

        def another_calls() -> bool:
            return journal.threaded and any(other.calls for other in self._threads.values())

        hurried = journal.threaded or (self._has_callbacks() and not self._orders.repeats)
        seconds = _IDLE_SECONDS if hurried else self._orders.stall
        self._listen(lambda: bool(thread.calls) or another_calls(), seconds)
        return bool(thread.calls)

    async def _step_aside(self, thread: _Thread) -> None:
        """Until a callback has returned, or else until nothing can move without this thread."""
        callbacks_ended, thread.idle = self._callbacks_ended, True

        def is_back() -> bool:
            if self._journal.threaded:
                self._take_calls()
                return bool(thread.calls) or self._exiting
            return not thread.idle or self._callbacks_ended != callbacks_ended or self._exiting

        await self._engine.controller.wait_until(is_back, math.inf)
        thread.idle = False

    async def _answer(self, call: int, origin: Origin | None) -> None:
        server, scheduler = self._server, self._engine.scheduler
        CALLER.set(origin)
        before = scheduler.progress
        result, status = 0, int(ErrorCode.INVALID_OPERATION)  # if the process ends first
        try:
            result, status, waited = await server.perform(call)
            is_poll = server.name_of(call) == "clGetEventInfo"
            if is_poll or (scheduler.progress != before and not waited):
                await trio.lowlevel.cancel_shielded_checkpoint()  # others may get in first
        finally:
            self._journal.write(self._engine.run)
            server.shim.answer(call, result, status)

    def _listen(self, heard: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while True:
            self._take_calls()
            if (found := heard()) or self._exiting or (left := deadline - time.monotonic()) <= 0:
                return found
            bells = [self._server.shim.bell, self._wake]
            if self._wake in select.select(bells, [], [], min(left, 60))[0]:
                os.eventfd_read(self._wake)

    def _take_calls(self) -> None:
        nursery = self._server.state.nursery
        while call := self._server.shim.take():
            if not (ident := Call.from_address(call)[1]):  # a destructor's, for which none waits
                nursery.start_soon(self._answer, call, None)
                continue
            if ident not in self._threads:
                self._own_threads += 1
                self._journal.threaded = self._own_threads > 1
                title = f"thread {self._own_threads}" if self._journal.threaded else "program"
                self._threads[ident] = _Thread(title, ident)
                nursery.start_soon(self._attend, self._threads[ident], name="guest")
            self._threads[ident].calls.append(call)

    def _has_callbacks(self) -> bool:
        return len(self._threads) > 1 or any(
            session.system.has_tasks for session in open_sessions()
        )
