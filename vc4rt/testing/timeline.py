"""What a user could see of a run, in order."""

from __future__ import annotations

import zlib
from collections.abc import Collection
from typing import NamedTuple

from vc4rt.checking.quoting import quote
from vc4rt.plugins.observations import Origin
from vc4rt.testing.schedule import Check

_SHOWN_WHOLE = 40  # rows
_LAST_ROWS = 12


class Row(NamedTuple):
    who: str
    facts: tuple[str | int, ...]  # for the checksum, which must outlast a change of wording
    text: str
    origin: Origin | None
    event: int | None


class Timeline:
    def __init__(self) -> None:
        self.rows: list[Row] = []

    def add(
        self,
        who: str,
        *facts: str | int,
        text: str,
        origin: Origin | None = None,
        event: int | None = None,
    ) -> None:
        self.rows.append(Row(who, facts, text, origin, event))

    def check(self, rows: int) -> Check:
        facts = "\n".join(" ".join(map(str, row.facts)) for row in self.rows[:rows])
        return Check(rows, zlib.crc32(facts.encode()))

    def render(self, rows: int, *, about: Collection[int] | None = None) -> str:
        """The first rows. Given events, a long timeline keeps their rows, faults and its end."""
        whole = about is None or rows <= _SHOWN_WHOLE
        shown = {
            number: row
            for number, row in enumerate(self.rows[:rows], 1)
            if whole
            or row.event in (about or ())
            or row.who == "fault"
            or number > rows - _LAST_ROWS
        }
        width = max((len(row.text) for row in shown.values() if row.origin), default=0)
        lines = []
        for number, row in shown.items():
            if number > 1 and number - 1 not in shown:
                lines.append(" ...")
            source = quote(row.origin) if row.origin else ""
            lines.append(f"{number:4}  {row.who:9} {row.text:{width}}  {source}".rstrip())
        return "\n".join(lines)
