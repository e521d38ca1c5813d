"""Nests a kernel's blocks into loops, so that each level of the nest is free of cycles.

A loop is a strongly connected set of blocks, and its headers are the blocks that can be entered
from outside it. An irreducible loop simply has several.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from vc4rt.compiler.llvm.module import Block, Kernel


@dataclass(eq=False)
class Node:
    """A block or an inner loop, with its place in the dominator tree of its level."""

    content: Block | Loop
    dominated: list[Node] = field(default_factory=list)  # in an order fit to run them
    inevitable: bool = False  # every lane that reaches its dominator comes here too


@dataclass(eq=False)
class Loop:
    """A loop, or with no parent the whole kernel."""

    parent: Loop | None
    headers: list[str]
    blocks: dict[str, Block]  # those of inner loops too
    roots: list[Node] = field(default_factory=list)  # the nodes that no other dominates

    def exits(self) -> list[tuple[str, str]]:
        return [
            (name, target)
            for name, block in self.blocks.items()
            for target in block.successors
            if target not in self.blocks
        ]


class Flow:
    def __init__(self, kernel: Kernel) -> None:
        entry = next(iter(kernel.blocks))
        order = postorder([entry], lambda name: kernel.blocks[name].successors, set())[::-1]
        self.blocks = {name: kernel.blocks[name] for name in order}  # the reachable ones
        self.predecessors: dict[str, list[str]] = {name: [] for name in order}
        for name, block in self.blocks.items():
            for target in block.successors:
                self.predecessors[target].append(name)
        self.defined_in = {
            instruction.name: name
            for name, block in self.blocks.items()
            for instruction in (*block.phis, *block.body)
        }
        self.loop_of: dict[str, Loop] = {}  # the innermost
        self.loops: list[Loop] = []
        self.top = Loop(None, [entry], self.blocks)
        self._nest(self.top)

    def loops_left(self, source: str, target: str) -> list[Loop]:
        """Return the loops that hold block ``source`` but not block ``target``."""
        left, loop = [], self.loop_of[source]
        while loop.parent and target not in loop.blocks:
            left.append(loop)
            loop = loop.parent
        return left

    def _nest(self, loop: Loop) -> None:
        def inside(name: str) -> bool:
            return name in loop.blocks and name not in loop.headers

        def onward(name: str) -> Iterable[str]:
            return filter(inside, self.blocks[name].successors)

        def backward(name: str) -> Iterable[str]:
            return self.predecessors[name] if inside(name) else ()

        # Kosaraju's algorithm, which finds the components in topological order.
        nodes: list[Node] = []
        members: list[list[str]] = []
        seen: set[str] = set()
        for name in reversed(postorder(loop.headers, onward, set())):
            if component := postorder([name], backward, seen):
                members.append(component)
                if len(component) == 1 and name not in onward(name):
                    self.loop_of[name] = loop
                    nodes.append(Node(self.blocks[name]))
                else:
                    nodes.append(Node(self._inner_loop(loop, component)))

        index = {name: i for i, component in enumerate(members) for name in component}
        leave = len(nodes)
        edges = [
            {index[t] if inside(t) else leave for n in names for t in self.blocks[n].successors}
            - {i}
            or {leave}
            for i, names in enumerate(members)
        ]
        _build_dominator_tree(loop, nodes, edges)

    def _inner_loop(self, parent: Loop, names: list[str]) -> Loop:
        blocks = {name: self.blocks[name] for name in names}
        headers = [n for n in names if any(p not in blocks for p in self.predecessors[n])]
        loop = Loop(parent, headers, blocks)
        self.loops.append(loop)
        self._nest(loop)
        return loop


def _build_dominator_tree(loop: Loop, nodes: list[Node], edges: list[set[int]]) -> None:
    """Nodes are in topological order, and the index after the last stands for leaving."""
    dominator: dict[int, int] = {}
    for i, targets in enumerate(edges):
        dominator.setdefault(i, -1)
        for target in targets:
            dominator[target] = _meet(dominator.get(target, i), i, dominator, max)
    post_dominator: dict[int, int] = {}
    for i in reversed(range(len(nodes))):
        for target in edges[i]:
            post_dominator[i] = _meet(post_dominator.get(i, target), target, post_dominator, min)
    for i, node in enumerate(nodes):
        above = dominator[i]
        (nodes[above].dominated if above >= 0 else loop.roots).append(node)
        node.inevitable = post_dominator.get(above) == i


def _meet(a: int, b: int, parent: dict[int, int], deeper: Callable[[int, int], int]) -> int:
    while a != b:
        a, b = (parent[a], b) if deeper(a, b) == a else (a, parent[b])
    return a


def postorder(starts: list[str], step: Callable[[str], Iterable[str]], seen: set[str]) -> list[str]:
    order = []
    # Later successors first, so that the reverse of this order follows the source.
    stack = [("", starts.copy())]
    while stack:
        name, pending = stack[-1]
        if not pending:
            order.append(name)
            stack.pop()
        elif (following := pending.pop()) not in seen:
            seen.add(following)
            stack.append((following, list(step(following))))
    return order[:-1]
