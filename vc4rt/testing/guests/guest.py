"""A thread that runs only while its task has the turn, so that the schedule orders it too."""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from queue import Empty, SimpleQueue
from typing import Protocol

import trio

from vc4rt.checking.quoting import quote
from vc4rt.checking.source import in_debugger, users_line
from vc4rt.plugins.observations import Origin
from vc4rt.testing.engine import Engine
from vc4rt.testing.errors import ScenarioError
from vc4rt.testing.tasks import Abandoned, ControlledTask

_TURN_SECONDS = 30.0  # of real time
_LAST_TURN_SECONDS = 1.0  # once the exploration has been given up
_POLLS = 16  # calls in a row that change nothing, after which a guest counts as polling

# What a guest's task does for it, and which may end in an interruption for it to raise.
_Request = Callable[[], Awaitable[BaseException | None]]


class Cancelled(KeyboardInterrupt):
    """The fault "cancel" in a plain function, which only Ctrl-C can cancel."""


class Dismissed(SystemExit):
    """Ends a thread that the scenario has left waiting."""


class Tasks(Protocol):
    """An event loop that runs on a guest."""

    def current_title(self) -> str | None: ...

    def places(self) -> Iterator[tuple[str, Origin | None]]: ...


class _Here(threading.local):
    guest: Guest | None = None


here = _Here()


class Guest:
    """Its thread and its task each block while the other runs, so they share state freely."""

    def __init__(self, engine: Engine, title: str, company: list[Guest]) -> None:
        self.engine, self.title = engine, title
        self.ident = threading.get_ident()
        self.tasks: Tasks | None = None
        self.ended = False
        self.free = False  # it has no task any more
        self.patient = False  # its turn may take any time
        self._company = company  # the guests that have not ended
        self._requests: SimpleQueue[_Request | None] = SimpleQueue()
        self._answers: list[BaseException | None] = []
        self._bell: SimpleQueue[None] = SimpleQueue()  # apart, since Ctrl-C can lose what is taken
        self._interruption: BaseException | None = None
        self._idle_calls = 0
        self._spawned = 0  # the engine's count of tasks, as this turn began
        company.append(self)

    # On the guest's thread.

    def arrive(self) -> None:
        """Wait for the first turn."""
        self.ident = threading.get_ident()
        self._await_turn()

    def leave(self) -> None:
        self.free = True
        self._requests.put(None)

    def call(self, function: Callable[[], object]) -> bool:
        """Have a function called on the engine's thread, and say whether that is still there."""
        title = (self.tasks and self.tasks.current_title()) or self.title
        return self._ask(partial(self._call, function, title, users_line(sys._getframe(1))))

    def wait_until(self, condition: Callable[[], object], deadline: float = math.inf) -> None:
        """Give up the turn until the condition holds, or until that time on the virtual clock."""
        if not self._ask(partial(self._wait, condition, deadline)):
            raise Abandoned

    def _ask(self, request: _Request) -> bool:
        if not self.free:
            self._requests.put(request)
            self._await_turn()
        return not self.free

    def _await_turn(self) -> None:
        try:
            self._await_answer()
        except KeyboardInterrupt as interrupt:  # the run ends in order, but for a second Ctrl-C
            self.engine.run.give_up(interrupt)
            self.free = True
            self._await_answer()
            self.free = False
        if isinstance(answer := self._answers.pop(0), Abandoned):
            self.free = True
        elif answer:
            try:
                raise answer
            finally:
                del answer  # a cycle through this frame would keep the scenario's handles

    def _await_answer(self) -> None:
        while not self._answers:
            self._bell.get()

    # On the engine's thread.

    def interrupt(self, interruption: BaseException | None) -> None:
        """Have its present or its next wait raise this."""
        self._interruption = interruption

    def release(self) -> None:
        """The engine has ended, so no turn will come."""
        self._answers.append(Abandoned())
        self._bell.put(None)

    async def attend(self) -> None:
        task = self.engine.controller.current
        assert task is not None
        self._task: ControlledTask = task
        task.title, task.find_places = self.title, self._places
        self._spawned = self.engine.controller.spawned
        self._answers.append(None)
        self._bell.put(None)
        while request := await self._next_request():
            answers = [await request()]
            del request  # what it refers to must go before the guest moves on, and not meanwhile
            self._answers.append(answers.pop())
            self._bell.put(None)
        self.ended = True
        self._company.remove(self)

    async def _next_request(self) -> _Request | None:
        run = self.engine.run
        while True:
            try:
                return self._requests.get(
                    timeout=_LAST_TURN_SECONDS if run.fatal else _TURN_SECONDS
                )
            except Empty:
                frame = sys._current_frames().get(self.ident)
                if not (self.patient or in_debugger(frame)):
                    run.give_up(_stuck(self.title, users_line(frame)))
                    await self.engine.controller.wait_until(self._requests.qsize, math.inf)

    async def _call(
        self, function: Callable[[], object], title: str, origin: Origin | None
    ) -> BaseException | None:
        scheduler = self.engine.scheduler
        if self.engine.controller.spawned != self._spawned:
            await self._pause()  # a call that was sent earlier may get in first
        self._task.title, self._task.origin = title, origin
        before = scheduler.progress
        function()
        if scheduler.progress == before:
            self._idle_calls += 1
            if self._idle_calls >= _POLLS:
                await self._pause()
                return self._take_interruption() if self._idle_calls > 2 * _POLLS else None
        else:
            self._idle_calls = 0
            has_callbacks = self.engine.environment.history.has_callbacks and not self.tasks
            if has_callbacks or len(self._company) > 1:
                await self._pause()  # another thread may get in before this one's next line
        return None

    async def _pause(self) -> None:
        await trio.lowlevel.cancel_shielded_checkpoint()
        self._spawned = self.engine.controller.spawned

    async def _wait(self, condition: Callable[[], object], deadline: float) -> BaseException | None:
        controller = self.engine.controller
        await controller.wait_until(lambda: self._interruption or condition(), deadline)
        self._idle_calls, self._spawned = 0, controller.spawned
        return self._take_interruption()

    def _take_interruption(self) -> BaseException | None:
        interruption, self._interruption = self._interruption, None
        return interruption

    def _places(self) -> Iterator[tuple[str, Origin | None]]:
        yield self.title, users_line(sys._current_frames().get(self.ident))
        if self.tasks:
            yield from self.tasks.places()


def _stuck(title: str, origin: Origin | None) -> ScenarioError:
    where = f", at {quote(origin)}" if origin else ""
    return ScenarioError(
        f"{title} has kept the turn for {_TURN_SECONDS:g} s{where}\n"
        "Nothing else runs meanwhile. The explorer cannot follow a wait for I/O, for a process, or "
        "for a lock or a thread from before this run, so make those inside the scenario."
    )
