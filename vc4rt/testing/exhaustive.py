"""Depth-first search of every order, but one for each class of orders that cannot differ.

This is dynamic partial-order reduction with source sets and sleep sets. Two moves commute unless
they touch the same state. After each run, the search finds the pairs that do not commute and
that nothing else orders, and plans a run in which the second comes first.

While no command fails, a queue sends the same messages in whatever order its own arrive, and to
hold those that it sends has the same effect as to hold those that it gets. So the search at first
assumes that no command fails, and makes each step that only relays part of the step before it. It
starts again without that saving if a command does fail.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

from vc4rt.testing.errors import ScenarioError
from vc4rt.testing.faults import BETWEEN_STEPS, kind_of
from vc4rt.testing.schedule import Step
from vc4rt.testing.strategies import Chooser, Move, RunRecord, Search


@dataclass(slots=True)
class _Node:
    """A state on the present path."""

    options: list[Step]
    planned: list[Step]  # to try from here
    asleep: dict[Step, Move]  # all that may follow these has been tried, from here or from above
    move: Move


def exhaust() -> Search:
    """Every order without a fault, and then every order with each single fault."""
    chances = yield from _Tree(None).search()
    del chances["close"]  # a scenario cannot tell it from "cancel", and closing has many orders
    for name, count in chances.items():
        for ordinal in range(1, count + 1):
            yield from _Tree(Step(name, ordinal)).search()


class _Tree(Chooser):
    def __init__(self, fault: Step | None) -> None:
        super().__init__([fault] if fault else [])
        # A fault between steps must meet every state at its depth, so all steps above are planned.
        between_steps = fault and kind_of(fault.name) in BETWEEN_STEPS
        self._fault_depth = fault.ordinal - 1 if fault and between_steps else 0
        self._failure_free = fault is None
        self._path: list[_Node] = []
        self._depth = 0
        self._depths: list[int] = []  # for each move of this run, the state that it belongs to
        self._relays: list[Move] = []  # since the last state

    def search(self) -> Generator[Chooser, RunRecord, Counter[str]]:
        chances: Counter[str] = Counter()
        while True:
            self._depth, self._depths = 0, []
            record = yield self
            chances |= Counter(record.chances)
            self._absorb_relays()
            if self._depth < len(self._path):
                raise _strayed()
            if self._failure_free and not record.failure_free:
                self._failure_free, self._path = False, []
                continue
            self._plan_reversals()
            if not self._turn_back():
                return chances

    def choose(self, moves: Sequence[Move]) -> int:
        for index, move in enumerate(moves if self._failure_free else ()):
            if move.relays:
                self._relays.append(move)
                self._depths.append(self._depth - 1)
                return index
        self._absorb_relays()
        self._depths.append(self._depth)
        self._depth += 1
        return self._branch(moves, self._depth - 1)

    def _absorb_relays(self) -> None:
        relays, self._relays = self._relays, []
        if relays and self._depth <= len(self._path):
            move = self._path[self._depth - 1].move
            if move.touches is not None:
                move.touches += tuple(state for relay in relays for state in relay.touches or ())

    def _branch(self, moves: Sequence[Move], depth: int) -> int:
        path = self._path
        options = [move.step for move in moves]
        if depth < len(path):
            if options != path[depth].options:
                raise _strayed()
            index = options.index(path[depth].planned[-1])
            path[depth].move = moves[index]
            return index
        if depth == len(path):
            asleep = {} if depth in (0, self._fault_depth) else self._still_asleep(path[-1])
            if awake := [step for step in reversed(options) if step not in asleep]:
                planned = awake if depth < self._fault_depth else awake[-1:]
                index = options.index(planned[-1])
                path.append(_Node(options, planned, asleep, moves[index]))
                return index
        return 0  # all that may follow has been tried

    @staticmethod
    def _still_asleep(parent: _Node) -> dict[Step, Move]:
        if parent.move.touches is None:
            return {}
        touched = set(parent.move.touches)
        return {
            step: move
            for step, move in parent.asleep.items()
            if move.touches is not None and touched.isdisjoint(move.touches)
        }

    def _turn_back(self) -> bool:
        """Go up to the deepest state that has a step left to try."""
        while self._path:
            node = self._path[-1]
            node.asleep[node.planned.pop()] = node.move
            if node.planned:
                return True
            self._path.pop()
        return False

    def _plan_reversals(self) -> None:
        moves = [node.move for node in self._path]
        pasts: list[int] = []  # for each move, a bit for each move that must come before it
        for second, rivals in enumerate(_rivals(moves)):
            causes = moves[second].causes
            ordered = (1 << second) - 1 if causes is None else 0
            for earlier in (self._depths[cause] for cause in causes or ()):
                ordered |= pasts[earlier] | 1 << earlier
            for earlier in rivals:
                ordered |= pasts[earlier]
            pasts.append(ordered | sum(1 << earlier for earlier in rivals))
            for first in rivals:
                if not ordered >> first & 1:
                    self._plan_reversal(first, second, pasts)

    def _plan_reversal(self, first: int, second: int, pasts: list[int]) -> None:
        """In place of ``first``, take a step that leads to ``second`` without it."""
        leads, between = [], 0
        for index in range(first + 1, second + 1):
            if index == second or not pasts[index] >> first & 1:
                if not pasts[index] & between:
                    leads.append(self._path[index].move.step)
                between |= 1 << index
        node = self._path[first]
        if any(step in node.planned or step in node.asleep for step in leads):
            return
        # A lead is missing only if it is the turn of a task that has been told to stop spinning.
        node.planned[:0] = [step for step in leads if step in node.options][:1]


def _rivals(moves: Sequence[Move]) -> Iterator[list[int]]:
    """For each move, the latest earlier ones that touch the same state."""
    latest: dict[object, int] = {}
    touched_all: list[int] = []
    for index, move in enumerate(moves):
        if move.touches is None:
            yield sorted({*latest.values(), *touched_all})
            latest, touched_all = {}, [index]
        else:
            yield sorted({*(latest[s] for s in move.touches if s in latest), *touched_all})
            latest.update(dict.fromkeys(move.touches, index))


def _strayed() -> ScenarioError:
    return ScenarioError.nondeterministic("the same choices led to different steps")
