"""Passes over the IR. LLVM has done the classic ones; these clean up after the lowering."""

from __future__ import annotations

from vc4rt.compiler.backend.ir import (
    EFFECTS,
    LEAVES,
    PURE,
    Batches,
    Guard,
    Loop,
    Merge,
    Node,
    Value,
    operands,
    walk,
)

_HOISTED_PER_LOOP = 16  # each holds a register for the whole loop


def remove_dead_code(body: list[Node]) -> None:
    """Keep what an effect or a loop needs; a loop may be endless. Cycles of dead merges go."""
    parent: dict[Node, Node] = {}
    merges: dict[Node, Merge] = {}
    for node in walk(body):
        if not isinstance(node, Value):
            parent.update(dict.fromkeys(node.body, node))
        if isinstance(node, Loop | Guard):
            merges.update((merge.value, merge) for merge in node.merges)
            parent.update((merge.value, node) for merge in node.merges)

    live: set[Node] = set()
    pending: list[Node] = [
        n for n in walk(body) if isinstance(n, Loop) or (isinstance(n, Value) and n.op in EFFECTS)
    ]
    while pending:
        if (node := pending.pop()) in live:
            continue
        live.add(node)
        if node in parent:
            pending.append(parent[node])
        if node in merges:
            pending += merges[node].before, merges[node].after
        elif isinstance(node, Value):
            pending += node.args
        elif not isinstance(node, Batches):
            pending.append(node.condition)

    for nodes in (body, *(n.body for n in live if not isinstance(n, Value))):
        nodes[:] = [node for node in nodes if node in live]
    for node in live:
        if isinstance(node, Loop | Guard):
            node.merges = [merge for merge in node.merges if merge.value in live]


def hoist_invariants(body: list[Node]) -> None:
    """Move what a loop does not change out of it, the costliest first, innermost loops first."""
    result: list[Node] = []
    for node in body:
        if not isinstance(node, Value):
            hoist_invariants(node.body)
        if isinstance(node, Loop | Batches):
            result += _take_invariants(node)
        result.append(node)
    body[:] = result


def _take_invariants(loop: Loop | Batches) -> list[Value]:
    nodes = list(walk([loop]))
    inside = {n for n in nodes if isinstance(n, Value)}
    inside |= {m.value for n in nodes if isinstance(n, Loop | Guard) for m in n.merges}

    def changes(value: Value) -> bool:
        if value.op in LEAVES:
            return value.op in ("batch", "frame") and any_batches
        return value in inside and value not in cost

    any_batches = any(isinstance(node, Batches) for node in nodes)
    cost: dict[Value, int] = {}  # of each invariant value, with all that it is made from
    for node in nodes:
        if isinstance(node, Value) and node.op in PURE and not any(map(changes, node.args)):
            cost[node] = min(1 + sum(cost.get(arg, 0) for arg in node.args), 1000)

    wanted = dict.fromkeys(v for n in nodes if n not in cost for v in operands(n) if v in cost)
    pending = sorted(wanted, key=cost.__getitem__, reverse=True)[:_HOISTED_PER_LOOP]
    moved: set[Node] = set()
    while pending:
        if (value := pending.pop()) in cost and value not in moved:
            moved.add(value)
            pending += value.args
    for node in nodes:
        if not isinstance(node, Value):
            node.body[:] = [inner for inner in node.body if inner not in moved]
    return [value for value in cost if value in moved]
