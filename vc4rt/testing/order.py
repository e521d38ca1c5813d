"""Which commands are sure to have ended before which: the happens-before graph.

A *past* is a set of facts, as an int with two bits for each event: it has ended, and it has been
cancelled. The host has one past for all its tasks. That never invents a race, and other schedules
show those that it hides.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from vc4rt.constants import CommandType
from vc4rt.plugins.observations import CommandInfo

_MARKERS = (CommandType.MARKER, CommandType.BARRIER)


def ended_bit(event: int) -> int:
    return 1 << 2 * event


def _cancelled_bit(event: int) -> int:
    return 2 << 2 * event


@dataclass(slots=True, eq=False)
class Node:
    info: CommandInfo
    past: int  # complete once it has ended, and then with its own bit
    barrier: int | None  # the latest before it in its queue
    ended: bool = False

    def __str__(self) -> str:
        if self.info.queue is None:
            return f"user event {self.info.id}"
        return f"{self.info.label} (event {self.info.id})"

    @property
    def follows_queue(self) -> bool:
        """Whether it waits for every earlier command of its queue."""
        info = self.info
        return info.in_order or (info.type in _MARKERS and not info.wait_for)

    def follows(self, event: int) -> bool:
        return bool(self.past & ended_bit(event))

    def follows_cancellation(self, event: int) -> bool:
        return bool(self.past & _cancelled_bit(event))


@dataclass(slots=True)
class _Queue:
    commands: list[int] = field(default_factory=list)
    pasts: list[int] = field(default_factory=lambda: [0])  # of the first n, once all have ended
    barrier: int | None = None


class Order:
    def __init__(self) -> None:
        self.nodes: dict[int, Node] = {}
        self._queues: defaultdict[int, _Queue] = defaultdict(_Queue)
        self._host = 0

    def add(self, info: CommandInfo) -> Node:
        node = self.nodes[info.id] = Node(info, self._host, None)
        if info.queue is not None:
            queue = self._queues[info.queue]
            queue.commands.append(info.id)
            node.barrier = queue.barrier
            if info.type == CommandType.BARRIER:
                queue.barrier = info.id
        return node

    def set_by_host(self, event: int) -> None:
        self.nodes[event].past |= self._host

    def end(self, event: int) -> Node:
        node = self.nodes[event]
        for earlier in self._named(node):
            if earlier.ended:  # a failure need not wait for all
                node.past |= earlier.past
        if node.info.queue is not None and node.follows_queue:
            node.past |= self._past_of_queue(node.info.queue, event)
        node.past |= ended_bit(event)
        node.ended = True
        return node

    def host_waited(self, event: int) -> None:
        self._host |= self.nodes[event].past

    def host_cancelled(self, event: int) -> None:
        self._host |= _cancelled_bit(event)

    def host_finished(self, queue: int, before: int) -> None:
        self._host |= self._past_of_queue(queue, before)

    def blocker(self, node: Node) -> Node | None:
        """Something that this command waits for, and that has not ended."""
        named = next((earlier for earlier in self._named(node) if not earlier.ended), None)
        if named is None and node.info.queue is not None and node.follows_queue:
            return self.oldest_pending(node.info.queue, node.info.id)
        return named

    def oldest_pending(self, queue: int, before: int) -> Node | None:
        nodes = (self.nodes[event] for event in self._queues[queue].commands if event < before)
        return next((node for node in nodes if not node.ended), None)

    def _named(self, node: Node) -> Iterator[Node]:
        for event in node.info.wait_for:
            yield self.nodes[event]
        if node.barrier is not None:
            yield self.nodes[node.barrier]

    def _past_of_queue(self, queue: int, before: int) -> int:
        commands, pasts = self._queues[queue].commands, self._queues[queue].pasts
        count = bisect_left(commands, before)
        while len(pasts) <= count and (node := self.nodes[commands[len(pasts) - 1]]).ended:
            pasts.append(pasts[-1] | node.past)
        return pasts[min(count, len(pasts) - 1)]
