"""What passes between ``vc4rt explore`` and the driver in the program, through a private folder.

The driver adds to its journal before each answer, so a program that crashes loses none of it.
"""

from __future__ import annotations

import pickle
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from vc4rt.testing.findings import Finding
from vc4rt.testing.run import Result, Run
from vc4rt.testing.schedule import Step
from vc4rt.testing.strategies import Chooser, Move, RunRecord
from vc4rt.testing.timeline import Row, Timeline

_ORDERS, _JOURNAL = "orders", "journal-"


@dataclass(frozen=True)
class Orders:
    chooser: Chooser
    faults: Collection[str]
    races: bool
    strict_flush: bool
    stall: float  # seconds of real time without a call, after which a wait is a deadlock
    repeats: bool  # it follows a schedule that says where the program was idle

    def write(self, folder: Path) -> None:
        (folder / _ORDERS).write_bytes(pickle.dumps(self))

    @staticmethod
    def read(folder: Path) -> Orders:
        orders: Orders = pickle.loads((folder / _ORDERS).read_bytes())
        return orders


class _Entry(NamedTuple):
    """What is new since the entry before, and then the whole of what is small."""

    first_row: int
    rows: list[Row]
    taken: list[Step]
    held: list[Step]
    injected: list[Step]
    chances: Mapping[str, int]
    finding: Finding | None
    rows_to_finding: int
    fatal: str | None
    threaded: bool


class Journal(Chooser):
    """Stands in front of the run's chooser, to see what it holds."""

    def __init__(self, folder: Path, chooser: Chooser) -> None:
        super().__init__(chooser.faults)
        self.held: list[Step] = []
        self.threaded = False  # more than one of the program's own threads has made calls
        self._folder, self._chooser = folder, chooser
        self._file: IO[bytes] | None = None
        self._rows = self._moves = 0

    def choose(self, moves: Sequence[Move]) -> int:
        index = self._chooser.choose(moves)
        self.held += (move.step for move in moves[:index])
        return index

    def write(self, run: Run) -> None:
        if self._file is None:
            if not (run.settings.history.objects_made or run.fatal):
                return  # a process that only lists the platforms has nothing to explore
            self._file = open(tempfile.mkstemp(prefix=_JOURNAL, dir=self._folder)[0], "wb", 0)  # noqa: SIM115
        rows, moves = run.timeline.rows, run.steps.moves
        first_row = max(self._rows - 1, 0)  # the last may have been replaced
        entry = _Entry(
            first_row,
            rows[first_row:],
            [move.step for move in moves[self._moves :]],
            self.held,
            run.injector.injected,
            run.injector.chances,
            run.finding,
            run.rows,
            str(run.fatal) if run.fatal else None,
            self.threaded,
        )
        self._file.write(pickle.dumps(entry))
        self._rows, self._moves, self.held = len(rows), len(moves), []


class Account(NamedTuple):
    result: Result
    fatal: str | None
    threaded: bool


def take_accounts(folder: Path) -> list[Account]:
    """Read and remove the journals: one for each process that opened a context."""
    accounts = []
    for path in folder.glob(f"{_JOURNAL}*"):
        timeline, moves, holds, entry = Timeline(), [], Counter[Step](), None
        for entry in _entries(path):
            timeline.rows[entry.first_row :] = entry.rows
            moves += [Move(step, None) for step in entry.taken]
            holds.update(entry.held)
        path.unlink()
        if entry:
            record = RunRecord(moves, entry.chances, failure_free=False)
            rows = entry.rows_to_finding if entry.finding else len(timeline.rows)
            entries = dict.fromkeys(entry.injected, 1) | holds
            result = Result(record, entries, timeline, entry.finding, rows, None)
            accounts.append(Account(result, entry.fatal, entry.threaded))
    return accounts


def _entries(path: Path) -> Iterator[_Entry]:
    with (
        path.open("rb") as file,
        suppress(EOFError, pickle.UnpicklingError),
    ):  # a kill cuts it short
        while True:
            yield pickle.load(file)
