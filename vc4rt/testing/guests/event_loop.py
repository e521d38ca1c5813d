"""asyncio's own loop on a guest, with the virtual clock and a selector that passes the turn on.

Callbacks that are ready still run first in, first out. The schedule decides only what asyncio
leaves open: in which round the news of a command, a thread or a timer arrives.
"""

from __future__ import annotations

import asyncio
import heapq
import itertools
import math
import selectors
import sys
from collections.abc import Callable, Coroutine, Iterator
from typing import Any
from weakref import WeakValueDictionary

from vc4rt.checking.source import is_library, package_that_spawns, suspended_at
from vc4rt.plugins.observations import Origin
from vc4rt.testing.engine import current_engine
from vc4rt.testing.errors import ScenarioError
from vc4rt.testing.guests.guest import Guest, here


class Numbered:
    """Libraries keep tasks, futures and threads in sets, whose order would go by address."""

    number: int

    def __hash__(self) -> int:
        return self.number


class _Future(Numbered, asyncio.Future[Any]):
    def __init__(self, loop: VirtualLoop, number: int) -> None:
        self.number = number
        super().__init__(loop=loop)


class _Task(Numbered, asyncio.Task[Any]):
    def __init__(self, coroutine: Any, number: int, title: str, **options: Any) -> None:
        self.number, self.title = number, title
        super().__init__(coroutine, **options)


class _Selector(selectors.SelectSelector):
    def __init__(self, idle: Callable[[bool], None]) -> None:
        super().__init__()
        self._idle = idle
        self.refuse: Callable[[], None] = lambda: None

    def register(self, *args: Any, **options: Any) -> selectors.SelectorKey:
        self.refuse()
        return super().register(*args, **options)

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        self._idle(timeout == 0)
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self, guest: Guest) -> None:
        self._engine = guest.engine
        self._run = guest.engine.run
        self._numbers = itertools.count(1)
        self._tasks: WeakValueDictionary[int, _Task] = WeakValueDictionary()
        self._timers: list[asyncio.TimerHandle] = []  # a heap
        self._ties: dict[float, float] = {}
        self._woken = False  # from another thread
        self._just_woke = False
        super().__init__(selector := _Selector(self._idle))
        selector.refuse = self._refuse_io  # its own pipe is registered by now
        self.set_task_factory(self._make_task)  # type: ignore[arg-type]
        self.set_exception_handler(self._handle_exception)

    def time(self) -> float:
        return self._run.clock.now

    def call_at(self, when: float, *args: Any, **options: Any) -> Any:  # type: ignore[override]
        """A real clock moves between two calls, so of two equal sleeps the earlier ends first."""
        due = self._ties.get(when, when)
        self._ties[when] = math.nextafter(due, math.inf)
        heapq.heappush(self._timers, timer := super().call_at(due, *args, **options))
        return timer

    def call_soon_threadsafe(self, *args: Any, **options: Any) -> Any:  # type: ignore[override]
        if not (here.guest or current_engine()):
            message = "a thread that the explorer does not steer has called into the asyncio loop"
            self._run.give_up(ScenarioError(message))
        handle = super().call_soon_threadsafe(*args, **options)
        self._woken = True
        return handle

    def create_future(self) -> asyncio.Future[Any]:
        return _Future(self, next(self._numbers))

    def run_forever(self) -> None:
        guest = self._guest()
        guest.tasks = self
        try:
            super().run_forever()
        finally:
            guest.tasks = None

    def close(self) -> None:
        for task in self._tasks.values():
            if task._log_traceback:  # it failed, and nobody has asked
                self._run.caught(task.exception() or RuntimeError())
        self._timers.clear()
        super().close()

    async def cancel_other_tasks(self) -> None:
        """All but vc4rt's callbacks, which have until their context closes."""
        current = asyncio.current_task()
        tasks = [t for t in self._pending() if t is not current and t.title != "callback"]
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks)

    def current_title(self) -> str | None:
        return getattr(asyncio.current_task(self), "title", None)

    def places(self) -> Iterator[tuple[str, Origin | None]]:
        return ((task.title, suspended_at(task.get_coro())) for task in self._pending())

    def _pending(self) -> list[_Task]:
        return [task for task in self._tasks.values() if not task.done()]

    def _guest(self) -> Guest:
        if here.guest is None:
            raise RuntimeError("this loop was made in a run of the explorer, and ended with it")
        return here.guest

    def _idle(self, has_work: bool) -> None:
        """Between two rounds. The first after a sleep only wakes a task, so it is no step."""
        just_woke, self._just_woke = self._just_woke, not has_work
        self._woken = False
        if not (has_work and just_woke):
            self._guest().wait_until(lambda: has_work or self._woken, self._next_deadline())

    def _next_deadline(self) -> float:
        """Just past the next timer, which asyncio runs only when its time is over."""
        timers, now = self._timers, self.time()
        while timers and (timers[0].cancelled() or timers[0].when() < now):
            heapq.heappop(timers)
        return math.nextafter(timers[0].when(), math.inf) if timers else math.inf

    def _make_task(
        self, loop: VirtualLoop, coroutine: Coroutine[Any, Any, Any], **options: Any
    ) -> _Task:
        number, package = next(self._numbers), package_that_spawns(sys._getframe(1))
        ordinal, controller = None, self._engine.controller
        if not self.is_running():
            title = self._guest().title  # it is what the loop is run for
        elif package == "vc4rt":
            title = "callback"
        elif is_library(package):
            title = self.current_title() or "runtime"  # it works for the task that made it
        else:
            title = f"task {(ordinal := controller.next_task_number())}"
        task = self._tasks[number] = _Task(coroutine, number, title, loop=self, **options)
        if ordinal and controller.cancels_tasks:
            controller.victims[ordinal] = lambda: self.call_soon_threadsafe(task.cancel)
            task.add_done_callback(lambda _: controller.victims.pop(ordinal, None))
        return task

    def _handle_exception(self, loop: object, context: dict[str, Any]) -> None:
        if "handle" in context or isinstance(context.get("future"), asyncio.Task):
            self._run.caught(context.get("exception") or RuntimeError(context["message"]))

    def _refuse_io(self) -> None:
        error = ScenarioError(
            "the scenario waits for a socket, a pipe or a process, whose timing the explorer "
            "cannot steer. Drive a service in-process, as httpx.ASGITransport does"
        )
        self._run.give_up(error)
        raise error
