"""Runs trio's tasks one step at a time, in an order that the caller picks.

Trio shuffles the tasks that are ready, and has no public seed. So an instrument wraps each new
task's coroutine in one that waits for its turn whenever trio resumes it. To the task, this is only
a longer stay in the run queue.
"""

from __future__ import annotations

import types
from collections import Counter
from collections.abc import Callable, Coroutine, Generator
from dataclasses import dataclass
from typing import Any

import outcome
import trio
from trio.lowlevel import Abort, Task, reschedule, wait_task_rescheduled

from vc4rt.testing.source import is_ours

_ACTORS = ("device", "queue", "event")


@dataclass(slots=True, eq=False)
class Player:
    """A task, as the gate knows it."""

    task: Task
    coroutine: Coroutine[Any, Any, Any]
    number: int  # in the order of spawning
    name: str  # "t1" for the user's first task, "r1" for the runtime's, "a1" for an actor
    parked: bool = False
    idle_turns: int = 0  # in a row, in which it did nothing that the runtime could see

    @property
    def is_actor(self) -> bool:
        return self.name[0] == "a"

    @property
    def title(self) -> str:
        if self.name[0] != "t":
            return "callback"  # the only way for a task of the runtime to run the user's code
        return "scenario" if self.name == "t1" else f"task {self.name[1:]}"


class Abandoned(BaseException):
    """Thrown into a task that not even cancellation has ended."""


class Turns(trio.abc.Instrument):
    """Make and use it in one task. It controls every task that is spawned while it is installed."""

    def __init__(self) -> None:
        self.players: dict[Task, Player] = {}
        self.woken: list[Player] = []  # for the caller to take
        self.current: Player | None = None
        self._caller = trio.lowlevel.current_task()
        self._spawned = 0
        self._names: Counter[str] = Counter()

    def task_spawned(self, task: Task) -> None:
        if task.name != "scenario" and is_ours(task.coro.cr_code.co_filename):
            letter = "a" if task.name in _ACTORS else "r"
        else:
            letter = "t"
        self._spawned += 1
        self._names[letter] += 1
        player = Player(task, task.coro, self._spawned, f"{letter}{self._names[letter]}")
        self.players[task] = player
        task.coro = self._take_turns(player)  # type: ignore[assignment]

    def task_scheduled(self, task: Task) -> None:
        if (player := self.players.get(task)) and not player.parked:
            self.woken.append(player)

    async def give(self, player: Player) -> None:
        """Let a woken task run until it next yields."""
        self.current = player
        if player.parked:
            reschedule(player.task)
        await wait_task_rescheduled(_keep_waiting)

    def abandon(self, player: Player) -> None:
        """Wake a sleeping task with `Abandoned`."""
        reschedule(player.task, outcome.Error(Abandoned()))

    @trio.lowlevel.enable_ki_protection
    async def _take_turns(self, player: Player) -> object:
        resume: Callable[[Any], object] = player.coroutine.send
        value: object = None
        while True:
            if self.current is not player:
                player.parked = True
                await wait_task_rescheduled(_keep_waiting)
                player.parked = False
            try:
                request = _interruptibly(resume, value)
            except BaseException as end:
                del self.players[player.task]
                if isinstance(end, StopIteration):
                    return end.value
                raise
            finally:
                self.current = value = None  # an exception in `value` would keep its frames alive
                reschedule(self._caller)
            try:
                resume, value = player.coroutine.send, await _ask_trio(request)
            except TypeError as refusal:  # the task awaited something of another library
                resume, value = player.coroutine.throw, refusal


@trio.lowlevel.disable_ki_protection
def _interruptibly(resume: Callable[[Any], object], value: object) -> object:
    return resume(value)


@types.coroutine
def _ask_trio(request: object) -> Generator[object, object, object]:
    return (yield request)


def _keep_waiting(_: object) -> Abort:
    return Abort.FAILED
