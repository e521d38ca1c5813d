"""Says who waits for what, when nothing can move."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from vc4rt.checking.order import Node
from vc4rt.checking.quoting import quote
from vc4rt.plugins.observations import Origin
from vc4rt.testing.findings import Finding
from vc4rt.testing.history import History
from vc4rt.testing.tasks import ControlledTask

_CHAIN_END = 5  # links shown at each end of a long chain


def stuck_tasks(title: str, tasks: Iterable[ControlledTask], history: History) -> Finding:
    waiters: dict[tuple[str, Origin], Node | None] = {}  # a guest and its call are at one place
    for task in tasks:
        for who, origin in task.places():
            if origin:
                waiters[who, origin] = history.awaited_by(task) or waiters.get((who, origin))
    lines, places = [title], [origin for _, origin in waiters]
    events: list[int] = []
    for (who, origin), awaited in waiters.items():
        chain = list(_chain(awaited, history))
        lines += [f"  {who} waits at {quote(origin)}", *_describe(chain, history)]
        events += (node.info.id for node in chain)
    if not events:  # a task that polls, or a context that cannot close, names no event
        chain = list(_chain(history.first_pending(), history))
        if chain:
            lines += ["  and the context waits", *_describe(chain, history)]
        else:
            lines.append(
                "A wait for I/O, or for a thread from outside the run, looks like this too."
            )
        events += (node.info.id for node in chain)
    return Finding("deadlock", "\n".join(lines), tuple(sorted(places)), tuple(events))


def stranded_commands(history: History) -> Finding | None:
    """Commands that can never run, although the scenario has returned."""
    if history.stranded:
        chain = list(history.stranded)
    elif not (chain := list(_chain(history.first_pending(), history))):
        return None
    lines = ["the scenario returned, but whoever finishes its queues would wait for ever"]
    lines += _describe(chain, history)
    places, events = (chain[-1].info.origin,), tuple(node.info.id for node in chain)
    return Finding("deadlock", "\n".join(lines), places, events)


def _chain(node: Node | None, history: History) -> Iterator[Node]:
    while node:
        yield node
        node = history.order.blocker(node) if history.was_flushed(node) else None


def _describe(chain: list[Node], history: History) -> list[str]:
    lines = []
    for node in chain:
        if node is not chain[-1]:
            state = "which waits"
        elif node.info.queue is None:
            state = "which nobody sets"
        elif not history.was_flushed(node):
            state = f"but nobody flushes queue {node.info.queue}"
        else:
            state = "which the device does not finish"
        lines.append(f"    for {node}, {state}: {quote(node.info.origin)}")
    if (hidden := len(lines) - 2 * _CHAIN_END) > 1:
        lines[_CHAIN_END:-_CHAIN_END] = [f"    for {hidden} more commands in turn, which wait"]
    return lines
