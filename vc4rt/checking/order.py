"""Which commands are sure to have ended before which: the happens-before relation.

Commands order each other through vector clocks. A clock has an entry for each *chain*, which is a
row of commands that each follow the one before. An in-order queue is one chain.

The host orders commands too, by waiting for one before it enqueues another. Its time is a count of
the things that it has learnt, and all its tasks share it. That never invents a race, and the
explorer's other schedules show those that it hides.
"""

from __future__ import annotations

import math
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from vc4rt.constants import CommandType
from vc4rt.plugins.observations import CommandInfo

_MARKERS = (CommandType.MARKER, CommandType.BARRIER)

# For each chain, the id of the latest of its commands that has ended. A queue's own id stands for
# the chain of all its commands, and any other chain has the id of its first event.
Clock = dict[int, int]


@dataclass(slots=True, eq=False)
class Node:
    info: CommandInfo
    host_time: int  # it follows all that the host had learnt by then
    waits: list[Node]  # its wait list and the latest barrier of its queue, until it starts
    gate: int | None  # the oldest user event in its wait list
    clock: Clock = field(default_factory=dict)
    chain: int = 0  # set as it starts
    is_last_of_chain: bool = True
    ended: bool = False
    known_at: float = math.inf  # the host's time when it learnt of the end
    cancelled_at: float = math.inf
    deleted: bool = False
    settled: bool = False  # every command that has yet to end follows it

    def __str__(self) -> str:
        if self.info.queue is None:
            return f"user event {self.info.id}"
        return f"{self.info.label} (event {self.info.id})"

    @property
    def follows_queue(self) -> bool:
        """Whether it waits for every earlier command of its queue."""
        info = self.info
        return info.in_order or (info.type in _MARKERS and not info.wait_for)

    def follows(self, other: Node) -> bool:
        """Ask this of a command that has started."""
        latest = max(self.clock.get(other.chain, 0), self.clock.get(other.info.queue or 0, 0))
        return other.known_at <= self.host_time or other.info.id <= latest

    def follows_cancellation(self, other: Node) -> bool:
        return other.cancelled_at <= self.host_time


@dataclass(slots=True)
class _Queue:
    """``clock`` and ``host_time`` are those of all the commands before ``open``."""

    open: deque[Node] = field(default_factory=deque)  # from its oldest command that has not ended
    clock: Clock = field(default_factory=dict)
    host_time: int = 0
    barrier: Node | None = None


class Order:
    def __init__(self) -> None:
        self.nodes: dict[int, Node] = {}
        self._queues: defaultdict[int, _Queue] = defaultdict(_Queue)
        self._host_time = 0
        self._pending: OrderedDict[Node, int] = OrderedDict()  # with the host's time of each
        self._unknown: dict[int, OrderedDict[Node, None]] = {}  # to the host, for each chain
        self._known: deque[Node] = deque()  # and not yet settled
        self._unsettled: Counter[int] = Counter()  # commands of each chain

    def add(self, info: CommandInfo) -> Node:
        waits = [self.nodes[event] for event in info.wait_for]
        gate = min((each.info.id for each in waits if each.info.queue is None), default=None)
        node = self.nodes[info.id] = Node(info, self._host_time, waits, gate)
        if info.queue is not None:
            queue = self._queues[info.queue]
            queue.open.append(node)
            waits += filter(None, [queue.barrier])
            if info.type == CommandType.BARRIER:
                queue.barrier = node
            self._pending[node] = self._host_time
            self._join_chain(node, info.queue)
        return node

    def set_by_host(self, event: int) -> None:
        self.nodes[event].host_time = self._host_time

    def start(self, event: int) -> Node:
        """Work out what a command follows, now that nothing blocks it or it has failed."""
        node = self.nodes[event]
        if node.chain:
            return node
        waits = [earlier for earlier in node.waits if earlier.ended]  # a failure need not wait
        node.waits = []
        for earlier in waits:
            _merge(node, earlier)
        node.chain = event
        if (number := node.info.queue) is not None:
            queue = self._queues[number]
            if node.follows_queue:
                _merge(node, queue)
            if node.follows_queue and queue.open[0] is node:
                node.chain = number
            else:
                self._extend_chain(node, waits)
        node.clock = {chain: at for chain, at in node.clock.items() if chain in self._unsettled}
        return node

    def end(self, event: int) -> Node:
        node = self.start(event)
        node.ended = True
        if (number := node.info.queue) is not None:
            node.clock[node.chain] = event
            queue = self._queues[number]
            while queue.open and queue.open[0].ended:
                oldest = queue.open.popleft()
                _merge(queue, oldest)
                queue.clock.pop(oldest.chain, None)
                queue.clock[number] = oldest.info.id
            self._settle(queue)  # while it is pending, since it has yet to be compared with others
            del self._pending[node]
        return node

    def forget(self, number: int) -> None:
        """This event or queue has been deleted."""
        if node := self.nodes.get(number):
            node.deleted = True  # a scope may yet say that it has waited for it
            if node.settled or node.info.queue is None:
                del self.nodes[number]
        self._queues.pop(number, None)

    def host_waited(self, event: int) -> None:
        if node := self.nodes.get(event):
            self._learn(node.clock)

    def host_cancelled(self, event: int) -> None:
        self._host_time += 1
        if node := self.nodes.get(event):
            node.cancelled_at = min(node.cancelled_at, self._host_time)

    def host_finished(self, queue: int, before: int) -> None:
        self._learn({queue: before - 1})

    def blocker(self, node: Node) -> Node | None:
        """Something that this command waits for, and that has not ended."""
        named = next((earlier for earlier in node.waits if not earlier.ended), None)
        if named is None and node.info.queue is not None and node.follows_queue:
            return self.oldest_pending(node.info.queue, node.info.id)
        return named

    def oldest_pending(self, queue: int, before: int) -> Node | None:
        commands = self._queues[queue].open
        return commands[0] if commands and commands[0].info.id < before else None

    def _extend_chain(self, node: Node, waits: list[Node]) -> None:
        """Continue the chain of a command of the same queue, so that clocks stay short."""
        queue = node.info.queue
        for earlier in waits:
            if earlier.info.queue == queue != earlier.chain and earlier.is_last_of_chain:
                earlier.is_last_of_chain, node.chain = False, earlier.chain
                break
        self._join_chain(node, node.chain)

    def _join_chain(self, node: Node, chain: int) -> None:
        self._unknown.setdefault(chain, OrderedDict())[node] = None
        self._unsettled[chain] += 1

    def _learn(self, clock: Clock) -> None:
        self._host_time += 1
        news = list(clock.items())
        while news:
            chain, latest = news.pop()
            while unknown := self._unknown.get(chain):
                node = next(iter(unknown))
                if node.info.id > latest or not node.ended:
                    break
                node.known_at = self._host_time
                self._known.append(node)
                news += node.clock.items()
                for each in _chains(node):
                    del self._unknown[each][node]

    def _settle(self, queue: _Queue) -> None:
        """Drop what can no longer race with anything, so that a long run takes no more memory."""
        horizon = next(iter(self._pending.values()))
        while self._known and self._known[0].known_at <= horizon:
            node = self._known.popleft()
            node.settled = True
            if node.deleted:
                del self.nodes[node.info.id]
            for chain in _chains(node):
                self._unsettled[chain] -= 1
                if not self._unsettled[chain]:
                    del self._unsettled[chain], self._unknown[chain]
        if len(queue.clock) > 2 * len(self._unsettled):
            queue.clock = {c: at for c, at in queue.clock.items() if c in self._unsettled}


def _chains(node: Node) -> Iterator[int]:
    yield node.chain
    if node.info.queue is not None and node.info.queue != node.chain:
        yield node.info.queue


def _merge(later: Node | _Queue, earlier: Node | _Queue) -> None:
    later.host_time = max(later.host_time, earlier.host_time)
    for chain, latest in earlier.clock.items():
        if latest > later.clock.get(chain, 0):
            later.clock[chain] = latest
