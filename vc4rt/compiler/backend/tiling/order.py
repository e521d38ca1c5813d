"""Orders a split tile's operations so that few values are live at once.

Two orders are tried for each body. Depth first finishes one vector before it starts the next, which
suits stencils and trees. Source order keeps the vectors in step, which suits those that share
loads, as in a matrix product. In both, an operation that frees a register goes as soon as it can.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import groupby

from vc4rt.compiler.backend.builder import is_comparison, split_offset
from vc4rt.compiler.backend.ir import (
    LEAVES,
    PURE,
    READ_ONLY,
    Guard,
    Loop,
    Node,
    Value,
    operands,
    walk,
)

_SIBLINGS = 4  # shorter runs are those of stencils, where grouping would cost registers


def order(body: list[Node]) -> None:
    uses = Counter(value for node in walk(body) for value in operands(node))
    _order(body, uses, set())


def _results(node: Node) -> list[Value]:
    """Return what a node defines for the nodes after it."""
    if isinstance(node, Value):
        return [node]
    assert isinstance(node, Loop | Guard)
    inner = (v for n in node.body for v in _results(n)) if isinstance(node, Loop) else ()
    return [*(phi.value for phi in node.phis), *inner]


def _order(body: list[Node], uses: Counter[Value], phis: set[Value]) -> Counter[Value]:
    """Order a body and those inside it. Return how often it uses each value."""
    reads: dict[Node, list[Value]] = {}
    own: Counter[Value] = Counter()
    for node in body:
        used = Counter(value for value in operands(node) if value.op not in LEAVES)
        if isinstance(node, Loop | Guard):
            used += _order(node.body, uses, {phi.value for phi in node.phis})
        own.update(used)
        reads[node] = list(used)
    maker = {value: node for node in body for value in _results(node)}
    outliving = {value for value in maker if uses[value] > own[value]}
    mortal = (maker.keys() | phis) - outliving
    for node in body:
        reads[node] = [
            v for v in reads[node] if maker.get(v, 0) is not node and (v in maker or v in phis)
        ]

    fixed = [node for node in body if not _floats(node)]
    joins = [node for node in body if len(reads[node]) > 1 and _floats(node)]
    lasts = [node for node in body if not outliving.isdisjoint(_results(node))]
    in_step = set(fixed + joins)
    starts = (fixed + lasts, [node for node in body if node in in_step] + lasts)
    orders = [_Schedule(body, reads, maker, mortal).run(roots) for roots in starts]
    body[:] = min(orders, key=lambda each: each[0])[1]
    return own


def _floats(node: Node) -> bool:
    """Whether only its operands say where it may go."""
    if not isinstance(node, Value):
        return False
    return (node.op in PURE and node.op != "vector") or (node.op, node.attr) == (
        "gather",
        READ_ONLY,
    )


def _siblings(body: list[Node]) -> dict[Node, list[Node]]:
    """Group the gathers of a vector of four words. Apart, other loads could evict its lines."""
    loads: dict[Value, dict[int, Node]] = defaultdict(dict)
    for node in body:
        if isinstance(node, Value) and node.op == "gather" and _floats(node):
            base, offset = split_offset(node.args[0])
            loads[base][offset] = node
    found: dict[Node, list[Node]] = {}
    for by_offset in loads.values():
        for _, pairs in groupby(enumerate(sorted(by_offset)), lambda pair: pair[1] - 4 * pair[0]):
            if len(run := [by_offset[offset] for _, offset in pairs]) == _SIBLINGS:
                found |= dict.fromkeys(run, run)
    return found


class _Schedule:
    def __init__(
        self,
        body: list[Node],
        reads: dict[Node, list[Value]],
        maker: dict[Value, Node],
        mortal: set[Value],
    ) -> None:
        self._body, self._reads, self._maker, self._mortal = body, reads, maker, mortal
        self._users: dict[Value, dict[Node, None]] = defaultdict(dict)  # that are still to come
        for node in body:
            for value in reads[node]:
                self._users[value][node] = None
        self._placed: dict[Node, None] = {}
        self._siblings, self._wanted = _siblings(body), list[Node]()
        self._live = self._peak = self._area = 0

    def run(self, roots: Iterable[Node]) -> tuple[tuple[int, int], list[Node]]:
        """Return the order, after its peak pressure and the sum of its pressures."""
        for root in (*roots, *self._body):
            stack = [root]
            while stack:
                if stack[-1] in self._placed:
                    stack.pop()
                elif missing := self._missing(stack[-1]):
                    stack.append(missing)
                else:
                    self._place(stack.pop())
                    stack += reversed(self._wanted)
                    self._wanted.clear()
        return (self._peak, self._area), list(self._placed)

    def _missing(self, node: Node) -> Node | None:
        """Return an operand's node that is not yet placed. A test comes last, next to its use."""
        found = None
        for value in self._reads[node]:
            source = self._maker.get(value)
            if source and source not in self._placed:
                if value.nonzero_bits != 1 and value.op not in ("rotate", "broadcast"):
                    return source
                found = found or source
        return found

    def _place(self, first: Node) -> None:
        pending = [first]
        while pending:
            node = pending.pop()
            if node in self._placed or (node is not first and not self._frees_a_register(node)):
                continue
            self._placed[node] = None
            self._wanted += self._siblings.get(node, ())
            for value in self._reads[node]:
                users = self._users[value]
                del users[node]
                self._live -= not users and value in self._mortal
                pending += users if len(users) == 1 else ()
            for value in _results(node):
                self._live += bool(self._users[value]) or value not in self._mortal
                pending += reversed(self._users[value])
            self._peak, self._area = max(self._peak, self._live), self._area + self._live

    def _frees_a_register(self, node: Node) -> bool:
        if not _floats(node) or (isinstance(node, Value) and is_comparison(node)):
            return False
        lasts = (v in self._mortal and len(self._users[v]) == 1 for v in self._reads[node])
        return any(lasts) and not self._missing(node)
