"""The ways to pick the next step: as a schedule says, at random, or by priority (PCT)."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random

from vc4rt.testing.faults import kind_of
from vc4rt.testing.schedule import Step


@dataclass(slots=True, eq=False)
class Move:
    """A step that can be taken."""

    step: Step
    # Where the moves that made it possible stand in the run. None stands for all earlier ones.
    causes: tuple[int, ...] | None
    relays: bool = False  # while no command fails or is stopped, it only passes news on
    # The state that it reads or changes, known once it is taken. None stands for all state.
    touches: tuple[object, ...] | None = None


@dataclass
class Steps:
    """The steps of a run so far."""

    moves: list[Move] = field(default_factory=list)
    holds: Counter[Step] = field(default_factory=Counter)
    ordinals: dict[str, int] = field(default_factory=dict)  # the latest for each name
    failure_free: bool = True


@dataclass(frozen=True)
class RunRecord:
    """How a run went, for a search to learn from."""

    moves: Sequence[Move]
    chances: Mapping[str, int]  # how often each fault could have been injected
    failure_free: bool  # no command failed or was stopped


class Chooser:
    """Steers one run. This one takes the default order, with the given faults."""

    def __init__(self, faults: Collection[Step] = ()) -> None:
        self.faults = faults

    def choose(self, moves: Sequence[Move]) -> int:
        return 0


Search = Generator[Chooser, RunRecord, None]


class Follow(Chooser):
    """Follows the entries of a schedule, and passes over those that never come up."""

    def __init__(self, entries: Mapping[Step, int]) -> None:
        super().__init__(entries)
        self._holds = Counter(entries)

    def choose(self, moves: Sequence[Move]) -> int:
        index = 0
        while index < len(moves) - 1 and self._holds[moves[index].step]:
            self._holds[moves[index].step] -= 1
            index += 1
        return index


class Uniform(Chooser):
    def __init__(self, faults: Collection[Step], random: Random) -> None:
        super().__init__(faults)
        self._random = random

    def choose(self, moves: Sequence[Move]) -> int:
        return self._random.randrange(len(moves))


class Priorities(Chooser):
    """PCT: each link and task has a random priority, and a few drop to the bottom on the way.

    Unlike uniform choice, this can starve one step for as long as anything else can move.
    """

    def __init__(self, faults: Collection[Step], random: Random, length: int) -> None:
        super().__init__(faults)
        self._random = random
        self._priorities: dict[str, float] = {}
        self._drops = {random.randint(1, length) for _ in range(random.randrange(3))}
        self._taken = 0

    def choose(self, moves: Sequence[Move]) -> int:
        priorities = self._priorities
        best, highest = 0, float("-inf")
        for index, move in enumerate(moves):
            if (priority := priorities.get(move.step.name)) is None:
                priority = priorities[move.step.name] = self._random.random()
            if priority > highest:
                best, highest = index, priority
        self._taken += 1
        if self._taken in self._drops:
            priorities[moves[best].step.name] = -self._taken
        return best


def _pick_faults(names: list[str], random: Random) -> list[str]:
    """Each kind is as likely as any other, however many tasks there are to cancel."""
    kinds = Counter(map(kind_of, names))
    weights = [1 / kinds[kind_of(name)] for name in names]
    return random.choices(names, weights, k=random.choice((0, 1, 1, 2)))


def sample(strategy: str, seed: int) -> Search:
    """The default order, and then random ones without end, most of them with a fault or two."""
    random = Random(seed)
    record = yield Chooser()
    length = 1
    chances: Counter[str] = Counter()
    for run in itertools.count():
        length = max(length, len(record.moves))
        chances |= Counter(record.chances)
        names = _pick_faults(list(chances), random) if chances else []
        faults = {Step(name, random.randint(1, chances[name])) for name in names}
        if strategy == "random" or (strategy == "mixed" and run % 4 == 3):
            record = yield Uniform(faults, random)
        else:
            record = yield Priorities(faults, random, length)
