"""An add-on that records commands in Chrome's trace format, which Perfetto opens."""

from __future__ import annotations

import json
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.hookspecs import hookimpl
from vc4rt.plugins.observations import CommandInfo, Outcome, Times

_Record = dict[str, object]


class Trace:
    """Keeps the last ``limit`` commands that ran in one context."""

    def __init__(self, limit: int = 100_000) -> None:
        if not isinstance(limit, int) or limit < 1:
            message = f"limit is {limit!r}, and must be a number of commands, 1 or more"
            raise Error(ErrorCode.INVALID_VALUE, message)
        self._ran: deque[tuple[CommandInfo, Times, Outcome]] = deque(maxlen=limit)

    @hookimpl
    def vc4rt_command_ended(self, command: CommandInfo, outcome: Outcome) -> None:
        if outcome.times:
            self._ran.append((command, outcome.times, outcome))

    def to_json(self) -> str:
        """Return a track for each queue, with an arrow for each entry of a wait list."""
        return json.dumps({"traceEvents": list(self._records()), "displayTimeUnit": "ms"})

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.to_json(), encoding="utf-8")

    def _records(self) -> Iterator[_Record]:
        ran = list(self._ran)
        zero = min((times.queued for _, times, _ in ran), default=0)
        starts: dict[int, _Record] = {
            command.id: {"pid": 1, "tid": command.queue, "ts": (times.start - zero) / 1000}
            for command, times, _ in ran
        }
        for queue in dict.fromkeys(command.queue for command, _, _ in ran):
            name = {"name": f"queue {queue}"}
            yield {"ph": "M", "name": "thread_name", "pid": 1, "tid": queue, "args": name}
        arrows = 0
        for command, times, outcome in ran:
            details = {
                "event": command.id,
                "origin": str(command.origin),
                "waited_us": (times.start - times.queued) / 1000,
                "instructions": outcome.counters.instructions,
                "error": outcome.error and str(outcome.error),
            }
            yield starts[command.id] | {
                "ph": "X",
                "name": command.label,
                "cat": command.type.name.lower(),
                "dur": max(times.end - times.start, 1) / 1000,  # an arrow needs a slice to meet
                "args": {key: value for key, value in details.items() if value is not None},
            }
            for source in filter(starts.__contains__, command.wait_for):
                arrows += 1
                arrow = {"name": "wait_for", "cat": "dependency", "id": arrows}
                yield starts[source] | arrow | {"ph": "s"}
                yield starts[command.id] | arrow | {"ph": "f", "bp": "e"}
