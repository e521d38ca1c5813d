"""How many registers the IR needs, and an order of its values that needs fewer."""

from __future__ import annotations

from itertools import groupby

from vc4rt.compiler.backend.ir import LEAVES, PURE, Guard, Loop, Node, Value, walk

_SPILLING = 54  # live values


def relieve(body: list[Node]) -> None:
    """Where registers run out, work through vectors an element at a time, if that helps."""
    before = estimate(body, set())
    if before < _SPILLING:
        return
    bodies = [body, *(node.body for node in walk(body) if not isinstance(node, Value))]
    originals = [nodes.copy() for nodes in bodies]
    for nodes in bodies:
        runs = groupby(nodes, _is_movable)
        nodes[:] = [n for movable, run in runs for n in (_depth_first([*run]) if movable else run)]
    if estimate(body, set()) >= before:
        for nodes, original in zip(bodies, originals, strict=True):
            nodes[:] = original


def _is_movable(node: Node) -> bool:
    return isinstance(node, Value) and (node.op in PURE or node.op == "gather")


def _depth_first(run: list[Node]) -> list[Node]:
    """Put each value straight after all that it is made from."""
    values = [node for node in run if isinstance(node, Value)]
    waiting, used = set(values), {arg for value in values for arg in value.args}
    stack = [value for value in reversed(values) if value not in used]
    order: list[Node] = []
    while stack:
        if missing := next((arg for arg in stack[-1].args if arg in waiting), None):
            stack.append(missing)
        else:
            waiting.remove(stack[-1])
            order.append(stack.pop())
    return order


def estimate(body: list[Node], live: set[Value], peaks: dict[int, int] | None = None) -> int:
    """Estimate the most values that are live at once, going backwards from ``live``.

    ``peaks`` gets that number for each body by itself, under the body's id.
    """
    peak = own = 0
    for node in reversed(body):
        phis = node.phis if isinstance(node, Loop | Guard) else []
        if isinstance(node, Value):
            live.discard(node)
            live.update(arg for arg in node.args if arg.op not in LEAVES)
        else:
            live.difference_update(phi.value for phi in phis)
            live.update(phi.after for phi in phis)
            peak = max(peak, estimate(node.body, live, peaks))
            live.difference_update(phi.value for phi in phis)
            live.update(phi.before for phi in phis)
        own = max(own, len(live))
    if peaks is not None:
        peaks[id(body)] = own
    return max(peak, own)
