"""Finds two commands that touch the same bytes, one of them writing, in no fixed order."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from vc4rt.constants import CommandType
from vc4rt.plugins.observations import Access
from vc4rt.testing.findings import Finding
from vc4rt.testing.order import Node, ended_bit
from vc4rt.testing.source import quote, variable


class _Use(NamedTuple):
    node: Node
    access: Access
    start: int
    end: int

    @property
    def is_map(self) -> bool:
        return self.node.info.type == CommandType.MAP_BUFFER

    def __str__(self) -> str:
        info, access = self.node.info, self.access
        if self.is_map:
            verb = "maps for writing" if access.writes else "maps for reading"
        else:
            verb = "writes" if access.writes else "reads"
        part = "a rectangle in " if access.box.size < self.end - self.start else ""
        where = f"{part}bytes {self.start}..{self.end - 1} of buffer {access.allocation}"
        if access.buffer != access.allocation:
            where += f", through sub-buffer {access.buffer}"
        return f"  {self.node} on queue {info.queue} {verb} {where}\n    {quote(info.origin)}"


def _ordered_by_cancellation(one: _Use, other: _Use) -> bool:
    """The device starts nothing until a cancelled command's last slice is over.

    A map does not wait for the device, so it gains nothing from this.
    """
    return any(
        not (first.is_map or second.is_map) and second.node.follows_cancellation(first.node.info.id)
        for first, second in ((one, other), (other, one))
    )


class RaceDetector:
    def __init__(self) -> None:
        self._uses: defaultdict[int, list[_Use]] = defaultdict(list)  # by allocation
        self._used: defaultdict[int, int] = defaultdict(int)  # the same, as sets of events
        self._written: defaultdict[int, int] = defaultdict(int)
        self._unmaps: dict[int, Node] = {}
        self._gates: set[int] = set()

    def enqueued(self, node: Node) -> None:
        if node.info.queue is None:
            self._gates.add(node.info.id)
        elif node.info.unmaps is not None:
            self._unmaps[node.info.unmaps] = node

    def ran(self, node: Node) -> Finding | None:
        """Compare a command that has just ended with those that ran before it."""
        if node.info.unmaps is not None:
            return None  # its map stands for it
        uses = [
            _Use(node, access, access.box.start, access.box.end) for access in node.info.accesses
        ]
        for use in uses:
            if rival := self._rival(use):
                return self._describe(rival, use)
        for use in uses:
            allocation = use.access.allocation
            # Event 0 is in nobody's past, so after a map every command takes the closer look.
            bit = ended_bit(0 if use.is_map else node.info.id)
            self._uses[allocation].append(use)
            self._used[allocation] |= bit
            self._written[allocation] |= bit * use.access.writes
        return None

    def _rival(self, use: _Use) -> _Use | None:
        node, access, start, end = use
        conflicting = (self._used if access.writes else self._written)[access.allocation]
        if not conflicting & ~node.past:
            return None
        near = [u for u in self._uses[access.allocation] if u.start < end and start < u.end]
        for other in reversed(near):
            if access.writes or other.access.writes:
                last = self._last(other)
                ordered = last is not None and node.follows(last.info.id)
                ordered = ordered or _ordered_by_cancellation(use, other)
                if not ordered and access.box.overlaps(other.access.box):
                    return other
        return None

    def _last(self, use: _Use) -> Node | None:
        """The command whose end is the end of this use."""
        return self._unmaps.get(use.node.info.id) if use.is_map else use.node

    def _describe(self, *uses: _Use) -> Finding:
        first, second = sorted(uses, key=lambda use: use.node.info.id)
        last = self._last(first)
        if last is None or last.info.id > second.node.info.id:
            title = f"{second.node} uses memory that is still mapped"
            cure = f"Unmap first, and have {second.node} wait for the unmap."
        else:
            title = f"nothing orders {last} and {second.node}"
            name = variable(last.info.origin) or f"<event {last.info.id}>"
            cure = f"{second.node} is missing wait_for=[{name}]"
            if last.info.queue == second.node.info.queue:
                cure += ", or a barrier before it in this out-of-order queue"
            cure += "."
            for use, other in ((first, second), (second, first)):
                if gate := min(self._gates.intersection(use.node.info.wait_for), default=None):
                    cure += f" Or else user event {gate} is set before {other.node} has ended."
        return Finding(
            "race",
            f"{title}\n{first}\n{second}\n{cure}",
            tuple(sorted(use.node.info.origin for use in uses)),
            (first.node.info.id, second.node.info.id, *([last.info.id] if last else [])),
        )
