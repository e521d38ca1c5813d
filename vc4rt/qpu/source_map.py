"""The origin of each instruction of a kernel's code, and the compact form that binaries store.

Only a profile, a listing or a fault needs it, so it stays packed until then.
"""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

from vc4rt.qpu.executable import Code
from vc4rt.qpu.isa import INSTRUCTION_BYTES
from vc4rt.qpu.location import Location
from vc4rt.qpu.origins import UNKNOWN, Cause, Origin

_MAX_UNPACKED_BYTES = 64 << 20


class SharedRoutine(NamedTuple):
    """Code that several places call. Its own instructions have a cause at most."""

    instructions: range
    calls: tuple[int, ...]  # the index of each branch to it


@dataclass(frozen=True)
class SourceMap:
    origins: tuple[Origin, ...]  # by instruction
    routines: tuple[SharedRoutine, ...] = ()

    @classmethod
    def of(cls, code: Code) -> SourceMap:
        """Read a code's map. A malformed one counts as missing, since the code runs without it."""
        count = len(code.instructions) // INSTRUCTION_BYTES
        try:
            text = zlib.decompressobj().decompress(code.source_map, _MAX_UNPACKED_BYTES)
            return cls._read(json.loads(text), count)
        except (zlib.error, ValueError, TypeError, LookupError, OverflowError, RecursionError):
            origins = (Origin(Location("", line)) if line else UNKNOWN for line in code.lines)
            return cls(tuple(origins) or (UNKNOWN,) * count)

    @classmethod
    def _read(cls, tables: Any, count: int) -> SourceMap:
        locations: list[Location | None] = [None]
        for file, line, column, function, caller, builtin in tables["locations"]:
            fields = str(file), int(line), int(column), str(function)
            locations.append(Location(*fields, locations[caller], bool(builtin)))
        distinct = [Origin(locations[place], Cause(cause)) for place, cause in tables["origins"]]
        indices = range(count)
        return cls(
            tuple(distinct[tables["instructions"][index]] for index in indices),
            tuple(
                SharedRoutine(indices[start:end], tuple(indices[call] for call in calls))
                for start, end, calls in tables["routines"]
            ),
        )

    def pack(self) -> bytes:
        numbers: dict[Location | None, int] = {None: 0}
        locations: list[tuple[object, ...]] = []

        def number(at: Location | None) -> int:
            if at and at not in numbers:
                caller = number(at.caller)
                locations.append((at.file, at.line, at.column, at.function, caller, at.builtin))
                numbers[at] = len(locations)
            return numbers[at]

        distinct: dict[Origin, int] = {}
        tables = {
            "instructions": [distinct.setdefault(origin, len(distinct)) for origin in self.origins],
            "origins": [(number(origin.location), origin.cause) for origin in distinct],
            "locations": locations,
            "routines": [(span.start, span.stop, calls) for span, calls in self.routines],
        }
        return zlib.compress(json.dumps(tables, separators=(",", ":")).encode())

    def origin(self, index: int, call: int | None = None) -> Origin:
        """``call`` is the index of the latest call, which matters inside a shared routine."""
        for instructions, calls in self.routines:
            if index in instructions and call is not None and call in calls:
                return self.origins[index].called_from(self.origins[call])
        return self.origins[index] if index < len(self.origins) else UNKNOWN
