"""Holds every message and every task that is ready, and lets them go one at a time."""

from __future__ import annotations

import math
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import trio
import trio.testing

from vc4rt.actors.mailbox import Actor, Party
from vc4rt.actors.messages import End, Enqueue, Halt, Message
from vc4rt.actors.scheduler import Scheduler
from vc4rt.plugins.contracts import Job
from vc4rt.testing.errors import ScenarioError
from vc4rt.testing.schedule import Step
from vc4rt.testing.stage import Stage
from vc4rt.testing.strategies import Chooser, Move
from vc4rt.testing.turns import Player, Turns

T = TypeVar("T")

_IDLE_TURNS = 16  # after so many, a task is spinning, and sits out until nothing else can move
_SPIN_SECONDS = 1e-5  # times the rounds so far, so that a long spin reaches a distant timer
_THREAD_SECONDS = 30.0  # of real time


class _Letter(NamedTuple):
    message: Message
    sent_in: int


@dataclass(slots=True, eq=False)
class _Link:
    name: str
    receiver: Party
    letters: deque[_Letter] = field(default_factory=deque)


class Gate(Scheduler):
    """A step delivers a message, gives a task its turn, runs a job, or lets time pass."""

    def __init__(self, stage: Stage, turns: Turns, chooser: Chooser, strict_flush: bool) -> None:
        self.strict_flush = strict_flush
        self.moves: list[Move] = []
        self.holds: Counter[Step] = Counter()
        self._stage = stage
        self._turns = turns
        self._chooser: Chooser | None = chooser
        self._links: dict[tuple[Party, Party], _Link] = {}
        self._ordinals: Counter[str] = Counter()
        self._targets: dict[Move, _Link | Player] = {}
        self._fresh: list[Move] = []  # each in the default order
        self._held: list[Move] = []
        self._spinning: list[Move] = []
        self._spins = 0
        self._sent = 0
        self._busy_device: Player | None = None
        self._touches_all = False
        self._threads = trio.to_thread.current_default_thread_limiter()

    def send(self, sender: Party, receiver: Party, message: Message) -> None:
        if (link := self._links.get((sender, receiver))) is None:
            name = f"{sender.kind[0]}{sender.id or ''}{receiver.kind[0]}{receiver.id or ''}"
            link = self._links[sender, receiver] = _Link(name, receiver)
        link.letters.append(_Letter(message, len(self.moves) - 1))
        if len(link.letters) == 1:
            self._offer(link.name, link, len(self.moves) - 1)
        self._sent += 1
        if type(message) is End and message.error and sender.kind == "device":
            self._touches_all = True  # it may be halting, which looks at every event
        self._stage.history.sent(sender, receiver, message)

    def now(self) -> int:
        return round(self._stage.clock.current_time() * 1e9)

    async def offload(self, function: Callable[[], T]) -> T:
        return function()

    async def advance(self, job: Job, first: bool) -> bool:
        self._busy_device = self._turns.current
        await trio.lowlevel.cancel_shielded_checkpoint()
        return await self._stage.run_job(job, first)

    def stop_choosing(self) -> None:
        """From now on take the default order, and record nothing."""
        self._chooser = None

    async def run(self, most_steps: int) -> bool:
        """Take steps until nothing can move, and return False if there are too many."""
        for _ in range(most_steps):
            timer = await self._settle()
            if self._chooser and self._stage.disturb(timer):
                await trio.lowlevel.cancel_shielded_checkpoint()  # trio now looks at its timers
                timer = await self._settle()
            if self._spinning and not self._fresh and not self._held:
                self._end_spin(timer)
            if not self._targets and self._turns.players:
                await trio.testing.wait_all_tasks_blocked()  # as a task of the user may, too
                timer = await self._settle()
            if self._targets:
                await self._take(self._choose())
            elif timer < math.inf:
                self._offer("clock", None, None)
                self._choose()
                self._stage.pass_time(timer)
                await trio.lowlevel.cancel_shielded_checkpoint()
            else:
                return True
        return False

    async def abandon_tasks(self, most_steps: int) -> None:
        """End the tasks that are left, children first. No message is delivered any more."""
        turns = self._turns
        turns.woken += (target for target in self._targets.values() if isinstance(target, Player))
        for _ in range(most_steps):
            if not turns.players:
                return
            if not turns.woken:
                turns.abandon(next(reversed(turns.players.values())))
            await turns.give(turns.woken.pop(0))
        raise ScenarioError("a task of the scenario cannot be stopped")

    def _offer(self, name: str, target: _Link | Player | None, *causes: int | None) -> None:
        self._ordinals[name] += 1
        known = tuple(cause for cause in causes if cause is not None and cause >= 0)
        move = Move(Step(name, self._ordinals[name]), known if target else None)
        if target:
            self._targets[move] = target
        spins = type(target) is Player and target.idle_turns >= _IDLE_TURNS
        (self._spinning if spins else self._fresh).append(move)

    def _choose(self) -> Move:
        fresh, held = self._fresh, self._held
        if self._chooser is None:
            return (fresh or held).pop(0)
        moves = fresh + held
        if index := self._chooser.choose(moves):
            passed = moves[:index]
            for move in passed:
                self.holds[move.step] += 1
            del held[: max(index - len(fresh), 0)], fresh[:index]
            held += passed
        self.moves.append(moves[index])
        return (fresh or held).pop(0)

    async def _take(self, move: Move) -> None:
        target = self._targets.pop(move)
        self._touches_all = False
        if isinstance(target, Player):
            if target.is_actor:
                move.touches = ("device",)
            await self._give_turn(target)
        else:
            message = target.letters.popleft().message
            if target.letters:
                self._offer(target.name, target, target.letters[0].sent_in, len(self.moves) - 1)
            move.touches = _touched(target.receiver, message)
            target.receiver.deliver(message)
            del message  # it may hold the last reference to one of the user's objects
            if self._turns.woken:
                await self._give_turn(self._turns.woken.pop())
        if self._touches_all:
            move.touches = None

    async def _give_turn(self, player: Player) -> None:
        if player.is_actor:
            await self._turns.give(player)
            return
        history = self._stage.history
        before = self._sent + history.objects_made
        history.waits.pop(player, None)
        await self._turns.give(player)
        if before == self._sent + history.objects_made:
            player.idle_turns += 1
        else:
            player.idle_turns = self._spins = 0
        if self._threads.borrowed_tokens:
            await self._wait_for_thread()

    async def _settle(self) -> float:
        """Let actors finish their step, offer other tasks, and return the time to the next timer."""
        woken = self._turns.woken
        while True:
            statistics = trio.lowlevel.current_statistics()
            if statistics.run_sync_soon_queue_size:
                await trio.lowlevel.cancel_shielded_checkpoint()
                continue
            woken.sort(key=_age, reverse=True)  # trio wakes several in no fixed order
            while woken:
                player = woken.pop()
                if player is self._busy_device:
                    self._busy_device = None
                    self._offer("d", player, len(self.moves) - 1)
                elif player.is_actor:
                    await self._turns.give(player)
                    break
                else:
                    self._offer(player.name, player, len(self.moves) - 1)
            else:
                return statistics.seconds_to_next_deadline

    def _end_spin(self, timer: float) -> None:
        for player in self._turns.players.values():
            player.idle_turns = 0
        self._fresh, self._spinning = self._spinning, []
        self._spins += 1
        if timer < math.inf:
            self._stage.clock.jump(min(self._spins * _SPIN_SECONDS, max(timer, 0)))

    async def _wait_for_thread(self) -> None:
        """A thread belongs to the step that started it, so its timing decides nothing."""
        deadline = time.monotonic() + _THREAD_SECONDS
        while self._threads.borrowed_tokens:
            await trio.testing.wait_all_tasks_blocked(0.001)
            if time.monotonic() > deadline:
                raise ScenarioError(
                    f"a thread of the scenario has not ended after {_THREAD_SECONDS:g} s. "
                    "Nothing else runs while a thread does, so it must not wait for a task"
                )


def _age(player: Player) -> int:
    return player.number


def _touched(receiver: Party, message: Message) -> tuple[object, ...] | None:
    """An actor's state is its own, except that a queue looks whether an event has ended."""
    if not isinstance(receiver, Actor) or type(message) is Halt:
        return None
    if type(message) is End:
        return (receiver.name, receiver.id)
    if type(message) is Enqueue:
        return (receiver.name, *(event.id for event in message.command.wait_for))
    return (receiver.name,)
