"""Which parts of an allocation the host has mapped, and the copies that a map may need."""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter

from vc4rt.actors import transfers
from vc4rt.constants import MapFlags
from vc4rt.core.checks import Array
from vc4rt.plugins.contracts import Job, Memory
from vc4rt.plugins.observations import Box

_SIZE_AND_AGE = attrgetter("box.size", "command")


@dataclass(eq=False)
class Map:
    buffer: int  # its id
    memory: Memory
    box: Box
    flags: MapFlags
    data: Array
    array: Array  # the user's view of it, which may be read-only
    in_place: bool
    command: int = 0

    @property
    def writes(self) -> bool:
        return self.flags != MapFlags.READ

    @property
    def reads(self) -> bool:
        return self.flags != MapFlags.WRITE_INVALIDATE_REGION

    @property
    def fetch(self) -> Callable[[], Job] | None:
        """The work of the map command."""
        return self._job(transfers.read_box) if self.reads and not self.in_place else None

    @property
    def store(self) -> Callable[[], Job] | None:
        """The work of the unmap command."""
        return self._job(transfers.write_box) if self.writes and not self.in_place else None

    def _job(self, steps: Callable[[Memory, Box, Array], transfers.Steps]) -> Callable[[], Job]:
        return lambda: transfers.Transfer(
            steps(self.memory, self.box, self.data), self.box.size, self.memory
        )


@dataclass
class _Ranges:
    """Ranges of bytes that may overlap each other."""

    starts: list[int] = field(default_factory=list)  # each list is sorted by itself
    ends: list[int] = field(default_factory=list)

    def add(self, box: Box) -> None:
        insort(self.starts, box.start)
        insort(self.ends, box.end)

    def remove(self, box: Box) -> None:
        del self.starts[bisect_right(self.starts, box.start) - 1]
        del self.ends[bisect_right(self.ends, box.end) - 1]

    def overlap(self, box: Box) -> bool:
        """More ranges start before its end than have ended by its start."""
        return bisect_left(self.starts, box.end) > bisect_right(self.ends, box.start)


class MapTable:
    """The live maps of a buffer and its children, indexed so that their number costs little."""

    def __init__(self) -> None:
        self._reading, self._writing = _Ranges(), _Ranges()
        self._by_buffer: dict[int, dict[int, Map]] = {}  # and then by the identity of the array
        self._by_address: dict[tuple[int, int], list[Map]] = {}

    def count(self, buffer: int) -> int:
        return len(self._by_buffer.get(buffer, ()))

    def of_buffer(self, buffer: int) -> list[Map]:
        return [*self._by_buffer.get(buffer, {}).values()]

    def conflict(self, box: Box, writes: bool) -> Map | None:
        """A map that overlaps this box, where one of the two is for writing."""
        if not (self._writing.overlap(box) or (writes and self._reading.overlap(box))):
            return None
        maps = (map for maps in self._by_buffer.values() for map in maps.values())
        return next((m for m in maps if (writes or m.writes) and box.overlaps(m.box)), None)

    def of_array(self, buffer: int, array: object) -> Map | None:
        return self._by_buffer.get(buffer, {}).get(id(array))

    def at_address(self, buffer: int, address: int) -> Map | None:
        """Of several at one address, the smallest."""
        maps = self._by_address.get((buffer, address))
        return maps[0] if maps else None

    def add(self, map: Map) -> None:
        (self._writing if map.writes else self._reading).add(map.box)
        self._by_buffer.setdefault(map.buffer, {})[id(map.array)] = map
        neighbours = self._by_address.setdefault((map.buffer, map.data.ctypes.data), [])
        insort(neighbours, map, key=_SIZE_AND_AGE)

    def remove(self, map: Map) -> None:
        """End a map, unless it has ended already."""
        if self._by_buffer.get(map.buffer, {}).pop(id(map.array), None) is None:
            return
        (self._writing if map.writes else self._reading).remove(map.box)
        neighbours = self._by_address[place := (map.buffer, map.data.ctypes.data)]
        del neighbours[bisect_left(neighbours, _SIZE_AND_AGE(map), key=_SIZE_AND_AGE)]
        if not neighbours:
            del self._by_address[place]
        map.array.flags.writeable = False  # the memory may soon be someone else's

    def remove_all(self, buffer: int) -> None:
        for map in reversed(self.of_buffer(buffer)):
            self.remove(map)
        self._by_buffer.pop(buffer, None)
