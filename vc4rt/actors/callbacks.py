"""Runs the user's callbacks in a task of their own, so that no actor or wait waits for them."""

from __future__ import annotations

import contextvars
import inspect
import math
from collections import deque
from collections.abc import Awaitable, Callable

import trio

from vc4rt.actors.mailbox import Endpoint, Message
from vc4rt.actors.messages import Announce
from vc4rt.actors.system import System


class Callback(Endpoint):
    """A subscriber that is called once, with the status and its maker's context variables."""

    kind = "callback"

    def __init__(self, runner: CallbackRunner, id: int, function: Callable[[int], object]) -> None:
        super().__init__(id)
        self.function = function
        self.variables = contextvars.copy_context()
        self._runner = runner

    def deliver(self, message: Message) -> None:
        assert isinstance(message, Announce)
        self._runner.schedule(self, message.status)


class CallbackRunner:
    """Starts callbacks in order. One that is async goes on in a further task."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._due: deque[tuple[Callback, int]] = deque()
        self._scopes: dict[trio.CancelScope, None] = {}
        self._deadline = math.inf

    def add(self, function: Callable[[int], object]) -> Callback:
        """The context stays open until this has been scheduled and has run."""
        self._system.task_started()
        return Callback(self, next(self._system.endpoint_ids), function)

    def call_soon(self, function: Callable[[], object]) -> None:
        self.schedule(self.add(lambda _: function()), 0)

    def schedule(self, callback: Callback, status: int) -> None:
        if not self._due:
            self._system.nursery.start_soon(self._run_due, name="callbacks")
        self._due.append((callback, status))

    def cancel_at(self, deadline: float) -> None:
        self._deadline = deadline
        for scope in self._scopes:
            scope.deadline = deadline

    @trio.lowlevel.enable_ki_protection
    async def _run_due(self) -> None:
        while True:
            self._start(*self._due[0])
            self._due.popleft()
            if not self._due:
                return
            await trio.lowlevel.cancel_shielded_checkpoint()

    def _start(self, callback: Callback, status: int) -> None:
        try:
            result = callback.variables.run(callback.function, status)
            if inspect.isawaitable(result):
                callback.variables.run(self._system.nursery.start_soon, self._finish, result)
                return
        except BaseException as fault:
            self._system.record_fault(fault)
        self._system.task_ended()

    @trio.lowlevel.enable_ki_protection
    async def _finish(self, rest: Awaitable[object]) -> None:
        scope = trio.CancelScope(deadline=self._deadline)
        self._scopes[scope] = None
        try:
            with scope:
                await rest
        except BaseException as fault:
            self._system.record_fault(fault)
        del self._scopes[scope]
        self._system.task_ended()
