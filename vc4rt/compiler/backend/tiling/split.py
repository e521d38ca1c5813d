"""Splits each value of a tile into vectors of 16 elements.

The builder simplifies each vector anew. So what is the same in several is made once, and what no
active work-item needs becomes dead.
"""

from __future__ import annotations

from functools import reduce

import numpy as np

from vc4rt.compiler.backend.ir import WORD, Block, Guard, Loop, Node, Transfer, Value, walk
from vc4rt.compiler.backend.tiling import indexing
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.ir import ANYTHING, LEAVES, UnsuitableError, vectors_of
from vc4rt.qpu.isa import LANES


def split(b: TileBuilder, body: list[Node], most_operations: int) -> list[Node]:
    values = [node for node in walk(body) if isinstance(node, Value)]
    if sum(b.width(value) // LANES for value in values) > most_operations:
        raise UnsuitableError("it would take too much code")
    result = b.restart(LANES)
    _Splitter(b, {value.args[0] for value in values if value.op == "previous"}).nodes(body)
    return result


class _Splitter:
    def __init__(self, b: TileBuilder, answered: set[Value]) -> None:
        self._b = b
        self._answered = answered  # the updates whose previous words are used
        self._vectors: dict[Value, list[Value]] = {}
        self._found: dict[Value, list[Value]] = {}

    def _get(self, old: Value, count: int = 0) -> list[Value]:
        """Return a value's vectors. A uniform one stands for as many as are asked for."""
        b = self._b
        if old.op == "table" and old not in self._vectors:
            self._vectors[old] = [b.table(vector) for vector in vectors_of(b.attached(old))]
        vectors = [old] if old.op in LEAVES - {"table"} else self._vectors[old]
        return vectors if b.width(old) else vectors * max(count, 1)

    def _count(self, old: Value) -> int:
        return max(self._b.width(old) // LANES, 1)

    def nodes(self, body: list[Node]) -> None:
        for node in body:
            if isinstance(node, Value):
                self._b.origin = node.origin
                self._vectors[node] = self._value(node)
            elif isinstance(node, Loop):
                self._loop(node)
            else:
                assert isinstance(node, Guard)
                self._guard(node)

    def _value(self, old: Value) -> list[Value]:
        b, count = self._b, self._count(old)
        match old.op:
            case "barrier":
                return []
            case "shuffle":
                return self._shuffle(old)
            case "pick":
                array = self._get(old.args[0])
                return [indexing.pick(b, array, index) for index in self._get(old.args[1])]
            case "update":
                return self._update(old)
            case "previous":
                return self._found[old.args[0]]
            case "load_block" | "store_block" | "atomic_block":
                assert isinstance(old.attr, Block)
                operands = [vector for arg in old.args[1:] for vector in self._get(arg, count)]
                block = b.effect(
                    old.op, *self._get(old.args[0]), *operands, attr=old.attr, claim=old.claim
                )
                return [
                    b.make("vector", (block, b.const(n)), width=LANES, bits=WORD)
                    for n in range(count)
                ]
        rows = zip(*(self._get(arg, count) for arg in old.args), strict=True)
        masked = old.op in ("load", "store", "atomic")
        return [b.undef if masked and args[1] is b.false else b.copy(old, args) for args in rows]

    def _shuffle(self, old: Value) -> list[Value]:
        b, parts = self._b, [self._get(arg) for arg in old.args]
        starts = np.cumsum([0, *map(len, parts)])
        sources = [vector for part in parts for vector in part]
        which, element = b.moves(old)
        vector = np.where(which == ANYTHING, ANYTHING, starts[which] + element // LANES)
        patterns = (each.reshape(self._count(old), -1) for each in (vector, element % LANES))
        return [b.shuffle(sources, *pattern) for pattern in zip(*patterns, strict=True)]

    def _update(self, old: Value) -> list[Value]:
        assert isinstance(old.attr, Transfer)
        b, operation = self._b, old.attr.operation
        array = [*self._get(old.args[0], self._count(old))]
        requests = list(zip(*(self._get(arg, old.attr.items) for arg in old.args[1:]), strict=True))
        counts = operation == "add" and old not in self._answered
        if together := counts and indexing.vectors_per_count(b, old.args[2]):
            requests = [request for request in requests if request[0].constant != WORD]
            together = -(-len(requests) // (-(-len(requests) // together) or 1)) or 1
            for at in range(0, len(requests), together):
                indexing.count(b, array, [(r[0], r[1]) for r in requests[at : at + together]])
        else:
            self._found[old] = [
                indexing.update(b, array, index, operands, operation)
                for index, *operands in requests
            ]
        return array

    def _anywhere(self, condition: Value) -> Value:
        b, vectors = self._b, self._get(condition)
        truths = dict.fromkeys(b.somewhere(vector) for vector in vectors)
        return reduce(lambda x, y: b("or", x, y), truths)

    def _loop(self, old: Loop) -> None:
        b = self._b
        loop, phis = Loop(b.false, trips=old.trips), []
        for phi in old.phis:
            b.origin, width = phi.value.origin, min(b.width(phi.value), LANES)
            befores = self._get(phi.before, self._count(phi.value))
            phis.append([b.carry_like(loop, before, phi.value, width) for before in befores])
            self._vectors[phi.value] = [each.value for each in phis[-1]]
        with b.inside(loop):
            self.nodes(old.body)
            loop.condition = self._anywhere(old.condition)
        for phi, parts in zip(old.phis, phis, strict=True):
            for part, after in zip(parts, self._get(phi.after, len(parts)), strict=True):
                part.after = after

    def _guard(self, old: Guard) -> None:
        b, guard = self._b, Guard(self._anywhere(old.condition), chance=old.chance)
        if guard.condition is b.false:
            for phi in old.phis:
                self._vectors[phi.value] = self._get(phi.before, self._count(phi.value))
            return
        with b.inside(guard):
            self.nodes(old.body)
        for phi in old.phis:
            count, width = self._count(phi.value), min(b.width(phi.value), LANES)
            pairs = zip(self._get(phi.before, count), self._get(phi.after, count), strict=True)
            self._vectors[phi.value] = [b.result(guard, x, y, width) for x, y in pairs]
