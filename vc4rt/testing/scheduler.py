"""Holds every message and every task that is ready, and lets them go one at a time."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TypeVar

import trio
import trio.testing

from vc4rt.actors.mailbox import Actor, Endpoint, Message
from vc4rt.actors.messages import Advance, End, Enqueue, Halt, Run, Stop, Subscribe
from vc4rt.actors.queue import QueueActor
from vc4rt.actors.scheduler import Scheduler
from vc4rt.constants import Status
from vc4rt.errors import DeviceLostError
from vc4rt.plugins.contracts import Job
from vc4rt.testing.environment import Environment
from vc4rt.testing.errors import ScenarioError
from vc4rt.testing.run import Run as ExploredRun
from vc4rt.testing.schedule import Step
from vc4rt.testing.strategies import Chooser, Move
from vc4rt.testing.tasks import ControlledTask, TaskController

T = TypeVar("T")

_IDLE_TURNS = 16  # in a row, after which a task counts as spinning
_SPIN_SECONDS = 1e-5  # times the rounds so far, so that a long spin reaches a distant timer
_THREAD_SECONDS = 30.0  # of real time
_AGE = attrgetter("number")


@dataclass(slots=True, eq=False)
class _Link:
    name: str
    route: tuple[Endpoint, ...]  # the sender, the receiver, and perhaps an event
    messages: deque[tuple[Message, int]] = field(default_factory=deque)  # and the move that sent it
    last_move: tuple[int, ...] = ()  # that delivered on it


class ControlledScheduler(Scheduler):
    """A step delivers a message, gives a task its turn, runs a job, or lets time pass."""

    inspects = True

    def __init__(
        self, run: ExploredRun, environment: Environment, controller: TaskController
    ) -> None:
        self.strict_flush = run.settings.strict_flush
        self._run = run
        self.moves, self._ordinals = run.steps.moves, run.steps.ordinals
        self._environment = environment
        self._controller = controller
        self._chooser: Chooser | None = run.chooser
        self._links: dict[tuple[Endpoint, ...], _Link] = {}
        self._targets: dict[Move, _Link | ControlledTask] = {}
        self._fresh: list[Move] = []  # each in the default order
        self._held: list[Move] = []
        self._deferred: list[Move] = []  # until nothing else can move
        # The news of a lost device comes first by default, and is no chance for a fault. Saved
        # schedules count on both. Like any step, it may be held.
        self._loss: Move | None = None
        self._rounds = 0
        self._sent = 0
        self._busy_devices: set[ControlledTask | None] = set()
        # The task that has the turn, and the progress before it.
        self._watched: tuple[ControlledTask, int] | None = None
        self._disturbed = False  # faults have had their chance before the next step
        self._thread_deadline = math.inf
        self._closing: list[trio.lowlevel.Task] = []  # each keeps a closing context's actors
        self._steps_left = 0
        self._threads = trio.to_thread.current_default_thread_limiter()

    def send(self, sender: Endpoint, receiver: Endpoint, message: Message) -> None:
        route: tuple[Endpoint, ...] = (sender, receiver)
        if type(sender) is QueueActor and not sender.in_order and isinstance(message, Run | Stop):
            route += (message.command.event,)  # these may legally overtake each other
        if (link := self._links.get(route)) is None:
            name = "".join([f"{endpoint.kind[0]}{endpoint.id or ''}" for endpoint in route])
            link = self._links[route] = _Link(name, route)
        now = len(self.moves) - 1
        link.messages.append((message, now))
        if len(link.messages) == 1:
            self._offer(link.name, link, (now, *link.last_move))
            if _is_loss(message):
                self._loss = self._fresh.pop()
                self._fresh.insert(0, self._loss)
        self._sent += 1
        if self._chooser and (type(message) is Stop or (type(message) is End and message.error)):
            self._run.steps.failure_free = False
            if sender.kind == "device":  # it may be halting, which looks at every event
                self.moves[now].touches = None
        if type(message) is Halt and not _is_loss(message):
            assert isinstance(receiver, Actor)
            self._closing.append(receiver._supervisor.nursery.parent_task)
        self._environment.history.sent(sender, receiver, message)

    def object_ids(self) -> Iterator[int]:
        """All contexts share them, so that one history covers the run."""
        return self._run.object_ids

    def now(self) -> int:
        return round(self._environment.clock.now * 1e9)

    async def offload(self, function: Callable[[], T]) -> T:
        return function()

    def defer(self, pending: Future[object], resume: Callable[[], None]) -> bool:
        wait([pending])  # within this step, so that real time decides nothing
        return False

    async def advance(self, job: Job, first: bool) -> bool:
        self._busy_devices.add(self._controller.current)
        await trio.lowlevel.cancel_shielded_checkpoint()
        return await self._environment.run_job(job, first)

    @property
    def progress(self) -> int:
        """Grows with whatever the runtime can see."""
        return self._sent + self._environment.history.objects_made

    def belongs_to(self, run: ExploredRun) -> bool:
        return run is self._run

    def stop_choosing(self) -> None:
        """From now on take the default order, and record nothing."""
        self._chooser = None

    async def run(self, most_steps: int) -> bool:
        """Take steps until nothing can move, and return False if there are too many."""
        self._steps_left = most_steps
        self._thread_deadline = math.inf
        while True:
            await self._controller.run_turns(self._next_turn)
            if self._steps_left <= 0:
                return False
            if self._threads.borrowed_tokens:
                await self._wait_for_thread()
            elif _time_to_timer() <= 0:
                await trio.lowlevel.cancel_shielded_checkpoint()
            elif self._can_move():
                continue  # trio has just done its part
            else:
                if self._environment.scenario_running:  # it may be waiting for just this
                    await trio.testing.wait_all_tasks_blocked()
                if self._can_move():
                    continue
                if (timer := _time_to_timer()) == math.inf:
                    return True
                self._offer("clock", None, None)
                self._choose()
                self._environment.pass_time(timer)

    def _can_move(self) -> bool:
        self._controller.wake_sleepers()
        return bool(self._targets or self._controller.woken)

    def _next_turn(self) -> ControlledTask | None:
        """Take steps until one needs a task to run, or until trio has something to do first."""
        if self._watched:
            watched, before = self._watched
            if self._chooser and self._threads.borrowed_tokens:
                # A thread belongs to the step that started it, so its timing decides nothing.
                if watched not in self._controller.woken:
                    return None
                self._controller.woken.remove(watched)
                return watched
            self._note_progress(watched, before)
        while self._steps_left > 0 and (timer := _time_to_timer()) > 0:
            if self._controller.sleepers:
                self._controller.wake_sleepers()
            if self._controller.woken and (actor := self._offer_woken()):
                return actor  # still in the step that woke it
            if self._chooser and not self._disturbed and self._fresh[:1] != [self._loss]:
                self._disturbed = True
                if self._environment.disturb(timer):
                    continue
            if self._fresh or self._held:
                if task := self._take(self._choose()):
                    if not task.is_actor:
                        self._watched = task, self.progress
                        self._environment.history.waits.pop(task, None)
                    return task
            elif self._deferred:
                self._end_round(timer)
            else:
                break
        return None

    def _offer(
        self, name: str, target: _Link | ControlledTask | None, causes: tuple[int, ...] | None
    ) -> None:
        ordinal = self._ordinals[name] = self._ordinals.get(name, 0) + 1
        move = Move(Step(name, ordinal), causes)
        if target:
            self._targets[move] = target
        if type(target) is _Link:
            move.relays = target.route[1].kind == "queue" or _awaits_end(target.messages[0][0])
        deferred = type(target) is ControlledTask and self._must_defer(target)
        (self._deferred if deferred else self._fresh).append(move)

    def _must_defer(self, task: ControlledTask) -> bool:
        """A spinning task would starve the rest, and closing would strand the held messages."""
        if task.idle_turns >= _IDLE_TURNS:
            return True
        if self._closing:
            self._closing = [keeper for keeper in self._closing if keeper in self._controller.tasks]
        return bool(self._closing) and task.is_helper

    def _offer_woken(self) -> ControlledTask | None:
        """Offer the turns of woken tasks, but return one whose turn is no choice.

        That is an actor, or a guest's call in progress, since the guest's own turn comes after it.
        """
        woken = self._controller.woken
        woken.sort(key=_AGE, reverse=True)  # trio wakes several in no fixed order
        causes = (len(self.moves) - 1,) if self.moves else ()
        while woken:
            task = woken.pop()
            if task in self._busy_devices:
                self._busy_devices.remove(task)
                self._offer("d", task, causes)
            elif task.is_actor:
                return task
            elif task.started and task.is_bridged:
                if self._chooser:
                    self.moves[-1].touches = None
                return task
            else:
                self._offer(task.name, task, causes)
        return None

    def _choose(self) -> Move:
        self._steps_left -= 1
        self._disturbed = False
        fresh, held = self._fresh, self._held
        if self._chooser is None:
            return (fresh or held).pop(0)
        moves = fresh + held
        if index := self._chooser.choose(moves):
            passed = moves[:index]
            for move in passed:
                self._run.steps.holds[move.step] += 1
            del held[: max(index - len(fresh), 0)], fresh[:index]
            held += passed
        self.moves.append(moves[index])
        return (fresh or held).pop(0)

    def _take(self, move: Move) -> ControlledTask | None:
        target = self._targets.pop(move)
        if isinstance(target, ControlledTask):
            move.touches = ("device",) if target.is_actor else None
            return target
        receiver, (message, _) = target.route[1], target.messages.popleft()
        target.last_move = (len(self.moves) - 1,)
        if target.messages:
            self._offer(target.name, target, (target.messages[0][1], *target.last_move))
        elif not isinstance(receiver, Actor):
            del self._links[target.route]  # a callback keeps the user's objects alive
        move.touches = _touched(receiver, message)
        receiver.deliver(message)
        return self._controller.woken.pop() if self._controller.woken else None

    def _note_progress(self, task: ControlledTask, before: int) -> None:
        self._watched, self._thread_deadline = None, math.inf
        if self.progress == before:
            task.idle_turns += 1
        else:
            task.idle_turns = self._rounds = 0

    def _end_round(self, timer: float) -> None:
        for task in self._controller.tasks.values():
            task.idle_turns = 0
        self._fresh, self._deferred = self._deferred, []
        self._rounds += 1
        if timer < math.inf:
            self._environment.clock.now += min(self._rounds * _SPIN_SECONDS, timer)

    async def _wait_for_thread(self) -> None:
        self._thread_deadline = min(self._thread_deadline, time.monotonic() + _THREAD_SECONDS)
        await trio.testing.wait_all_tasks_blocked(0.001)  # the only sleep that is not virtual
        if self._threads.borrowed_tokens and time.monotonic() > self._thread_deadline:
            raise ScenarioError(
                f"a thread of the scenario has not ended after {_THREAD_SECONDS:g} s. "
                "Nothing else runs while a thread does, so it must not wait for a command or a task"
            )


def _time_to_timer() -> float:
    """Seconds until trio has work of its own. A call queued from outside a task is due at once."""
    statistics = trio.lowlevel.current_statistics()
    return 0 if statistics.run_sync_soon_queue_size else statistics.seconds_to_next_deadline


def _is_loss(message: Message) -> bool:
    return type(message) is Halt and isinstance(message.error, DeviceLostError)


def _awaits_end(message: Message) -> bool:
    return type(message) is Subscribe and message.status == Status.COMPLETE


def _touched(receiver: Endpoint, message: Message) -> tuple[object, ...] | None:
    """An actor's state is its own. An event's end, known by its id, is seen by queues too."""
    if not isinstance(receiver, Actor) or type(message) is Halt:
        return None
    if type(message) is Enqueue:
        return (receiver.name, *[event.id for event in message.command.wait_for])
    if receiver.kind != "event" or type(message) is Advance:
        return (receiver.name,)
    if _awaits_end(message):
        return (receiver.id,)
    return (receiver.name, receiver.id)
