"""Runs trio's tasks one step at a time, in an order that the caller picks.

Trio shuffles the tasks that are ready, and has no public seed. So an instrument wraps each new
task's coroutine in one that waits for its turn whenever trio resumes it. To the task, this is only
a longer stay in the run queue.
"""

from __future__ import annotations

import sys
import threading
import types
from collections import Counter
from collections.abc import Callable, Coroutine, Generator, Iterable
from dataclasses import dataclass
from typing import Any

import outcome
import trio
from trio.lowlevel import Abort, Task, reschedule, wait_task_rescheduled

from vc4rt.checking.source import is_library, is_ours, package_that_spawns, suspended_at, users_line
from vc4rt.plugins.observations import Origin

_ACTORS = ("device", "queue", "event")
_HOSTS = ("scenario", "guest")  # tasks of ours that run the user's code
_LAST_TURNS = 20  # for a task to unwind in, once all are being abandoned


@dataclass(slots=True, eq=False)
class ControlledTask:
    """A task, as the scheduler knows it."""

    trio_task: Task
    coroutine: Coroutine[Any, Any, Any]
    number: int  # in the order of spawning
    is_actor: bool
    name: str  # "t1" for the user's first task, "r1" for the runtime's, "a1" for an actor
    title: str  # in reports
    # For a task that acts for another thread: the line that called, and where that thread waits.
    origin: Origin | None = None
    find_places: Callable[[], Iterable[tuple[str, Origin | None]]] | None = None
    ready: bool = False  # trio has woken it, and it has not had its turn
    parked: bool = False
    started: bool = False
    aborting: bool = False
    idle_turns: int = 0  # in a row, in which it did nothing that the runtime could see

    @property
    def is_users(self) -> bool:
        return self.name[0] == "t"

    @property
    def is_helper(self) -> bool:
        """A task of the runtime that is no actor."""
        return self.name[0] == "r"

    @property
    def is_bridged(self) -> bool:
        """It makes one call for a guest."""
        return self.is_helper and self.trio_task.name == "bridged"

    def current_line(self) -> Origin | None:
        """The user's line, while it has the turn."""
        return self.origin or users_line(sys._getframe(1))

    def places(self) -> Iterable[tuple[str, Origin | None]]:
        """Who waits in it, and at which of the user's lines."""
        if self.find_places:
            return self.find_places()
        return [(self.title, self.origin or suspended_at(self.coroutine))]


class Abandoned(BaseException):
    """Thrown into a task that not even cancellation has ended."""


class _Here(threading.local):
    controller: TaskController | None = None


_here = _Here()


def current_task() -> ControlledTask | None:
    """The task that has the turn on this thread."""
    return _here.controller.current if _here.controller else None


class TaskController(trio.abc.Instrument):
    """Make and use it in one task. It controls every task that is spawned while it is installed."""

    def __init__(self, cancels_tasks: bool) -> None:
        self.cancels_tasks = cancels_tasks
        self.victims: dict[int, Callable[[], object]] = {}  # how to cancel each, by its number
        self.spawned = 0
        self.sleepers: dict[trio.Event, Callable[[], object]] = {}
        self.tasks: dict[Task, ControlledTask] = {}
        self.woken: list[ControlledTask] = []  # for the caller to take
        self.current: ControlledTask | None = None
        self._caller = trio.lowlevel.current_task()
        self._pick: Callable[[], ControlledTask | None] = lambda: None
        self._turn_ended = False
        self._names: Counter[str] = Counter()
        self._last_task_number = 1  # the scenario's

    def __enter__(self) -> None:
        _here.controller = self
        trio.lowlevel.add_instrument(self)

    def __exit__(self, *_: object) -> None:
        trio.lowlevel.remove_instrument(self)
        _here.controller = None

    def next_task_number(self) -> int:
        self._last_task_number += 1
        return self._last_task_number

    async def wait_until(self, condition: Callable[[], object], deadline: float) -> None:
        """Give up the turn, even if the condition holds. `wake_sleepers` tests it."""
        self.sleepers[met := trio.Event()] = condition
        try:
            with trio.move_on_at(deadline):
                await met.wait()
        finally:
            self.sleepers.pop(met, None)

    def wake_sleepers(self) -> None:
        for met in [met for met, condition in self.sleepers.items() if condition()]:
            del self.sleepers[met]
            met.set()

    @trio.lowlevel.enable_ki_protection
    def task_spawned(self, task: Task) -> None:
        if task.name not in _HOSTS and is_ours(task.coro.cr_code.co_filename):
            letter = "a" if task.name in _ACTORS else "r"
        else:
            letter = "t"
        self.spawned += 1
        self._names[letter] += 1
        name = f"{letter}{self._names[letter]}"
        controlled = self.tasks[task] = ControlledTask(
            task, task.coro, self.spawned, letter == "a", name, "runtime"
        )
        if letter != "a":
            self._introduce(controlled)
        task.coro = self._take_turns(controlled)  # type: ignore[assignment]

    def _introduce(self, controlled: ControlledTask) -> None:
        name = controlled.trio_task.name
        if controlled.is_bridged and self.current:
            controlled.title, controlled.origin = self.current.title, self.current.origin
        elif controlled.is_helper:
            controlled.title = "callback" if "callback" in name.lower() else "runtime"
        elif name in _HOSTS and is_ours(controlled.trio_task.coro.cr_code.co_filename):
            controlled.title = name
        else:
            controlled.title = f"task {(number := self.next_task_number())}"
            if self.cancels_tasks and not is_library(package_that_spawns(sys._getframe(2))):
                controlled.coroutine = self._as_victim(controlled.coroutine, number)

    async def _as_victim(self, coroutine: Coroutine[Any, Any, Any], number: int) -> None:
        with trio.CancelScope() as scope:
            if trio.lowlevel.current_task().eventual_parent_nursery is None:  # or it is a service
                self.victims[number] = scope.cancel
            try:
                await coroutine
            finally:
                self.victims.pop(number, None)

    @trio.lowlevel.enable_ki_protection
    def task_scheduled(self, task: Task) -> None:
        if (controlled := self.tasks.get(task)) and not controlled.parked:
            controlled.ready = True
            self.woken.append(controlled)

    @trio.lowlevel.enable_ki_protection
    def after_task_step(self, task: Task) -> None:
        """Pass the turn on from here, since waking the caller for it would double trio's work."""
        if self._turn_ended:
            self._turn_ended = False
            try:
                if not self._give_next():
                    reschedule(self._caller)
            except BaseException as error:
                reschedule(self._caller, outcome.Error(error))

    async def run_turns(self, pick: Callable[[], ControlledTask | None]) -> None:
        """Let each woken task that ``pick`` returns run until it yields. None ends the series."""
        self._pick = pick
        if self._give_next():
            await wait_task_rescheduled(_keep_waiting)

    def _give_next(self) -> bool:
        self.current = controlled = self._pick()
        if controlled and controlled.parked:
            reschedule(controlled.trio_task)
        return controlled is not None

    async def abandon_all(self) -> None:
        """End every task by force: the user's children first, the runtime's parents first."""
        turns: Counter[ControlledTask] = Counter()

        def rank(controlled: ControlledTask) -> tuple[bool, int]:
            return (
                controlled.ready,
                controlled.number if controlled.is_users else -controlled.number,
            )

        def pick() -> ControlledTask | None:
            if controlled := max(self.tasks.values(), key=rank, default=None):
                turns[controlled] += 1
                controlled.aborting = not controlled.ready or turns[controlled] > _LAST_TURNS
                if not controlled.ready:
                    reschedule(controlled.trio_task)
            return controlled

        await self.run_turns(pick)

    @trio.lowlevel.enable_ki_protection
    async def _take_turns(self, controlled: ControlledTask) -> object:
        resume: Callable[[Any], object] = controlled.coroutine.send
        value: object = None
        while True:
            if self.current is not controlled:
                controlled.parked = True
                await wait_task_rescheduled(_keep_waiting)
            elif getattr(value, "value", value) is not None:  # an outcome that holds something
                # Trio would keep this until after the next pick, and dropping a handle is an act.
                controlled.parked = True
                await trio.lowlevel.cancel_shielded_checkpoint()
            controlled.ready = controlled.parked = False
            controlled.started = True
            if controlled.aborting:
                resume, value = controlled.coroutine.throw, Abandoned()
            try:
                request = _interruptibly(resume, value)
            except BaseException as end:
                del self.tasks[controlled.trio_task]
                if isinstance(end, StopIteration):
                    return end.value
                raise
            finally:
                self.current = value = None  # an exception in `value` would keep its frames alive
                self._turn_ended = True
            try:
                resume, value = controlled.coroutine.send, await _ask_trio(request)
            except TypeError as refusal:  # the task awaited something of another library
                resume, value = controlled.coroutine.throw, refusal


@trio.lowlevel.disable_ki_protection
def _interruptibly(resume: Callable[[Any], object], value: object) -> object:
    return resume(value)


@types.coroutine
def _ask_trio(request: object) -> Generator[object, object, object]:
    return (yield request)


def _keep_waiting(_: object) -> Abort:
    return Abort.FAILED
