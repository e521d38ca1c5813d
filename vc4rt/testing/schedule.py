"""A schedule, and its text.

By default the step that has waited longest is taken. A schedule lists only the departures from
that: which steps were *held*, and which faults were injected. A held step goes behind every
step that is not held, so any order can be written down, and most bugs need a hold or two.

Version 1 is ``v1-<entry>-...-<length>.<crc>``. An entry is ``<name>.<ordinal>``, and then
``x<times>`` if it was held more than once. The end is a checksum of the timeline's first rows.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from vc4rt.testing.errors import ScheduleError

_VERSION = "v1"
_ENTRY = re.compile(r"([a-z][a-z_0-9]*)\.([0-9]{1,9})(?:x([0-9]{1,9}))?")
_CHECK = re.compile(r"([0-9]{1,9})\.([0-9a-f]{8})")


class Step(NamedTuple):
    """The n-th message on a link (``hq2``: host to queue 2), a task's turn or a fault's chance."""

    name: str
    ordinal: int

    def __str__(self) -> str:
        return f"{self.name}.{self.ordinal}"


class Check(NamedTuple):
    rows: int
    crc: int


@dataclass(frozen=True)
class Schedule:
    entries: Mapping[Step, int]
    check: Check

    def __str__(self) -> str:
        entries = (f"{step}x{n}" if n > 1 else str(step) for step, n in self.entries.items())
        return "-".join((_VERSION, *entries, f"{self.check.rows}.{self.check.crc:08x}"))

    @classmethod
    def parse(cls, text: str) -> Schedule:
        if not isinstance(text, str):
            raise ScheduleError(f"a schedule is a str, not {type(text).__name__}")
        version, *parts = text.lstrip("\ufeff").strip().split("-")
        if version != _VERSION and re.fullmatch(r"v[0-9]+", version):
            raise ScheduleError(f"the schedule is {version:.10}, and this vc4rt reads {_VERSION}")
        check = _CHECK.fullmatch(parts.pop()) if parts else None
        entries = [entry for part in parts if (entry := _ENTRY.fullmatch(part))]
        if version != _VERSION or not check or len(entries) < len(parts):
            raise ScheduleError(
                f"{text!r:.80} is no schedule, or only part of one: "
                "a whole one looks like v1-hq2.1-14.0c5e21f7"
            )
        return cls(
            {Step(entry[1], int(entry[2])): int(entry[3] or 1) for entry in entries},
            Check(int(check[1]), int(check[2], 16)),
        )
