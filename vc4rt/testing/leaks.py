"""Finds what a test leaves behind."""

from __future__ import annotations

import gc
from collections.abc import Callable, Sequence

from vc4rt.checking.quoting import quote
from vc4rt.errors import DeviceLostError
from vc4rt.plugins.hookspecs import hookimpl
from vc4rt.plugins.observations import CommandInfo, Deletion, ObjectInfo, Origin, Outcome
from vc4rt.testing.findings import Finding

# An event holds nothing once it has ended, and a test may well keep one to look at.
NOUNS = {
    "cl_command_queue": "queue",
    "cl_mem": "buffer",
    "cl_program": "program",
    "cl_kernel": "kernel",
    "cl_sampler": "sampler",
    "vc4rt_pool": "pool",
}
_MOST_SHOWN = 10


def describe(leaks: Sequence[tuple[str, Origin | None]], when: str) -> str:
    lines = [f"{len(leaks)} left behind {when}"]
    for what, origin in leaks[:_MOST_SHOWN]:
        lines.append(f"  {what}\n    made at {quote(origin)}" if origin else f"  {what}")
    return "\n".join(lines)


class LeakCheck:
    """An add-on for one run or test at a time. A handle that was dropped is no leak."""

    def __init__(self, excused: Callable[[], bool] = lambda: False) -> None:
        self._is_excused = excused  # asked as each object is made
        self.begin()

    def finding(self) -> Finding | None:
        """Call this once the contexts have closed."""
        for generation in range(3):  # a handle in a garbage cycle has been dropped too
            if any(info.handle() for info in self._unreleased):
                gc.collect(generation)
        leaks: list[tuple[str, Origin]] = [
            (f"{NOUNS[info.type]} {info.id} {fault}", info.origin)
            for infos, fault in (
                (self._retained, "was retained more often than released"),
                ([i for i in self._unreleased if i.handle()], "is still referred to, unreleased"),
            )
            for info in sorted(infos, key=lambda info: info.id)
        ]
        if not self._device_lost:  # or else an unmap is refused
            leaks += ((f"map {id} was never unmapped", at) for id, at in self._maps.items())
        if not leaks:
            return None
        return Finding("leak", describe(leaks, "when the context closed"), (leaks[0][1],))

    def begin(self) -> None:
        self._unreleased: list[ObjectInfo] = []
        self._retained: list[ObjectInfo] = []
        self._maps: dict[int, Origin] = {}
        self._excused: set[int] = set()
        self._device_lost = False

    @hookimpl
    def vc4rt_object_created(self, info: ObjectInfo) -> None:
        if self._is_excused():
            self._excused.add(info.id)

    @hookimpl
    def vc4rt_object_deleted(self, info: ObjectInfo, cause: Deletion) -> None:
        if info.type in NOUNS and cause in ("closed", "retained") and info.id not in self._excused:
            (self._unreleased if cause == "closed" else self._retained).append(info)

    @hookimpl
    def vc4rt_command_enqueued(self, command: CommandInfo) -> None:
        if command.is_map:
            self._maps[command.id] = command.origin
        elif command.unmaps is not None:
            self._maps.pop(command.unmaps, None)

    @hookimpl
    def vc4rt_command_ended(self, command: CommandInfo, outcome: Outcome) -> None:
        if outcome.error:
            self._maps.pop(command.id, None)
            self._device_lost |= isinstance(outcome.error, DeviceLostError)
