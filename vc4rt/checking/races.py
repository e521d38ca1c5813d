"""Finds two commands that touch the same bytes, one of them writing, in no fixed order."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product, takewhile
from typing import NamedTuple

import numpy as np

from vc4rt.checking.order import Node
from vc4rt.checking.quoting import quote, variable
from vc4rt.plugins.contracts import Counters, Footprint, Ranges
from vc4rt.plugins.observations import Access, Origin


class Race(NamedTuple):
    message: str
    origins: tuple[Origin, ...]  # of the two commands, sorted
    events: tuple[int, ...]  # that the message names


class _Touch(NamedTuple):
    ranges: Ranges
    writes: bool
    atomic: bool = False


class _Use(NamedTuple):
    node: Node
    access: Access
    start: int
    end: int
    counters: Counters

    @property
    def footprint(self) -> Footprint | None:
        """What a kernel really touched, if the backend can tell. Asking may be expensive."""
        footprints = self.counters.footprints and self.counters.footprints()
        return footprints.get(self.access.buffer) if footprints else None

    def touches(self) -> list[_Touch]:
        if found := self.footprint:
            return [
                _Touch(found.writes, writes=True),
                _Touch(found.atomic_writes, writes=True, atomic=True),
                _Touch(found.reads, writes=False),
                _Touch(found.atomic_reads, writes=False, atomic=True),
            ]
        box = self.access.box
        starts = np.fromiter(box.row_starts(), np.int64)
        return [_Touch(np.stack([starts, starts + box.width], axis=1), self.access.writes)]

    def describe(self, exact: _Touch | None) -> str:
        info, access = self.node.info, self.access
        if exact and self.footprint:
            verb = f"{'atomically ' * exact.atomic}{'writes' if exact.writes else 'reads'}"
            part, (start, end) = "", map(int, exact.ranges[0])
        else:
            verb = "writes" if access.writes else "reads"
            if info.is_map:
                verb = "maps for writing" if access.writes else "maps for reading"
            start, end = self.start, self.end
            part = "a rectangle in " if access.box.size < end - start else ""
        where = f"{access.noun} {access.buffer}"
        if access.buffer != access.allocation:
            child = "sub-buffer" if access.noun == "buffer" else access.noun
            where = f"buffer {access.allocation}, through {child} {access.buffer}"
        where = f"{part}bytes {start}..{end - 1} of {where}"
        return f"  {self.node} on queue {info.queue} {verb} {where}\n    {quote(info.origin)}"


_Clash = tuple[_Use, _Touch | None]  # with the range in which it meets its rival, if that is known


@dataclass(slots=True)
class _Allocation:
    """Reads and writes are kept for each chain of `Order`, oldest first."""

    reads: dict[int, deque[_Use]] = field(default_factory=dict)
    writes: dict[int, deque[_Use]] = field(default_factory=dict)
    maps: list[_Use] = field(default_factory=list)
    waived: bool = False


class RaceDetector:
    def __init__(self) -> None:
        self._allocations: defaultdict[int, _Allocation] = defaultdict(_Allocation)
        self._unmaps: dict[int, Node] = {}  # by the id of the map

    def waive(self, allocation: int) -> None:
        self._allocations[allocation].waived = True

    def forget(self, allocation: int) -> None:
        if deleted := self._allocations.pop(allocation, None):
            for use in deleted.maps:
                self._unmaps.pop(use.node.info.id, None)

    def enqueued(self, node: Node) -> None:
        if node.info.unmaps is not None:
            self._unmaps[node.info.unmaps] = node

    def ran(self, node: Node, counters: Counters) -> Race | None:
        """Compare a command that has just run with those that ran before it."""
        if node.info.unmaps is not None:
            return None  # its map stands for it
        kept = Counters(footprints=counters.footprints)
        uses = [
            _Use(node, access, access.box.start, access.box.end, kept)
            for access in node.info.accesses
            if not self._allocations[access.allocation].waived
        ]
        for use in uses:
            for other in self._unordered(use):
                if clashes := _clash(other, use):
                    return self._describe(*clashes)
        for use in uses:
            allocation = self._allocations[use.access.allocation]
            if node.info.is_map:
                allocation.maps.append(use)
            else:
                chains = allocation.writes if use.access.writes else allocation.reads
                chains.setdefault(node.chain, deque()).append(use)
        return None

    def _unordered(self, use: _Use) -> Iterator[_Use]:
        """Yield the earlier uses that it does not follow, unless both only read."""
        node, allocation = use.node, self._allocations[use.access.allocation]
        _drop_settled(allocation.reads)
        _drop_settled(allocation.writes)
        for chains in (allocation.writes, allocation.reads)[: 1 + use.access.writes]:
            for uses in chains.values():
                for other in takewhile(lambda u: not node.follows(u.node), reversed(uses)):
                    if not _ordered_by_cancellation(node, other.node):
                        yield other
        for other in allocation.maps[::-1]:
            unmap = self._unmaps.get(other.node.info.id)
            if unmap and unmap.settled:
                allocation.maps.remove(other)
                del self._unmaps[other.node.info.id]
            elif (use.access.writes or other.access.writes) and not (unmap and node.follows(unmap)):
                yield other

    def _describe(self, *clashes: _Clash) -> Race:
        clashes = tuple(sorted(clashes, key=lambda clash: clash[0].node.info.id))
        first, second = (use.node for use, _ in clashes)
        last = self._unmaps.get(first.info.id) if first.info.is_map else first
        if last is None or last.info.id > second.info.id:
            title = f"{second} uses memory that is still mapped"
            cure = f"Unmap first, and have {second} wait for the unmap."
        else:
            title = f"nothing orders {last} and {second}"
            name = variable(last.info.origin) or f"<event {last.info.id}>"
            cure = f"{second} is missing wait_for=[{name}]"
            if last.info.queue == second.info.queue:
                cure += ", or a barrier before it in this out-of-order queue"
            cure += "."
            for node, other in ((first, second), (second, first)):
                if node.gate:
                    cure += f" Or else user event {node.gate} is set before {other} has ended."
        return Race(
            "\n".join([title, *(use.describe(exact) for use, exact in clashes), cure]),
            tuple(sorted((first.info.origin, second.info.origin))),
            (first.info.id, second.info.id, *([last.info.id] if last else [])),
        )


def _drop_settled(chains: dict[int, deque[_Use]]) -> None:
    for chain, uses in list(chains.items()):
        while uses and uses[0].node.settled:
            uses.popleft()
        if not uses:
            del chains[chain]


def _ordered_by_cancellation(one: Node, other: Node) -> bool:
    """The device starts nothing until a cancelled command's last slice is over.

    A map does not wait for the device, so it gains nothing from this.
    """
    return not one.info.is_map and (
        one.follows_cancellation(other) or other.follows_cancellation(one)
    )


def _clash(one: _Use, other: _Use) -> tuple[_Clash, _Clash] | None:
    near = one.start < other.end and other.start < one.end
    if not (near and one.access.box.overlaps(other.access.box)):
        return None
    if not (one.footprint or other.footprint):
        return (one, None), (other, None)
    for a, b in product(one.touches(), other.touches()):
        conflicting = (a.writes or b.writes) and not (a.atomic and b.atomic)
        if conflicting and (met := _first_overlap(a.ranges, b.ranges)):
            i, j = met
            return (one, a._replace(ranges=a.ranges[i:])), (other, b._replace(ranges=b.ranges[j:]))
    return None


def _first_overlap(ranges: Ranges, others: Ranges) -> tuple[int, int] | None:
    candidates = np.searchsorted(others[:, 1], ranges[:, 0], side="right")
    candidates = candidates[candidates < len(others)]
    (met,) = np.nonzero(others[candidates, 0] < ranges[: len(candidates), 1])
    return (int(met[0]), int(candidates[met[0]])) if len(met) else None
