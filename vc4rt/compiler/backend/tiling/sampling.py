"""Runs the index arithmetic of two sample tiles, to see which addresses and branches they take.

What depends on loaded data is unknown, and stands as None.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from vc4rt.compiler.backend.ir import SELDOM, WORD, Guard, Loop, Node, Value, operands, walk
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.ir import Numbers, Table
from vc4rt.compiler.backend.tiling.tables import FOLD_TABLES
from vc4rt.qpu.executable import Uniform
from vc4rt.qpu.isa import LANES, QPUS

ACCESSES = frozenset({"gather", "load", "store", "atomic"})
_MOST_ITERATIONS = 16  # after which a loop that creeps along a cache line has left it
_MOST_STEPS = 1_500  # for one loop
_TILES = 2
_UNKNOWN_VALUE = 1_216  # for an integer argument that was left open, or a multiple for a buffer
_BUFFER_SPACING = 1_000_000


@dataclass
class Sample:
    # The active addresses of each access, or None, each time that it ran.
    addresses: dict[Value, list[Table | None]] = field(default_factory=lambda: defaultdict(list))
    taken: dict[Guard, list[bool | None]] = field(default_factory=lambda: defaultdict(list))
    trips: dict[Loop, int] = field(default_factory=dict)  # of those that were seen to end


def sample(b: TileBuilder, body: list[Node], extents: list[int]) -> Sample:
    sampler = _Sampler(b, body, extents)
    for node in body:
        sampler.run(node, _TILES)
    return sampler.sample


class _Sampler:
    def __init__(self, b: TileBuilder, body: list[Node], extents: list[int]) -> None:
        self.sample = Sample()
        self._b, self._extents = b, extents
        self._values: dict[Value, Numbers | None] = {}
        nests = [node for node in walk(body) if isinstance(node, Loop | Guard)]
        inputs = {phi.value: (phi.before, phi.after) for node in nests for phi in node.phis}
        accesses = [node for node in walk(body) if isinstance(node, Value) and node.op in ACCESSES]
        pending = [node.condition for node in nests] + [a for n in accesses for a in n.args[:2]]
        self._needed: set[Node] = set(accesses)
        while pending:
            if (value := pending.pop()) not in self._needed:
                self._needed.add(value)
                computes = value.op in FOLD_TABLES or value.op in ("select", "lookup")
                pending += operands(value) if computes else inputs.get(value, ())

    def _get(self, value: Value) -> Numbers | None:
        if value in self._values:
            return self._values[value]
        if value.op != "uniform":
            return 0 if value.op in ("undef", "frame") else self._b.numbers(value)
        kind, index = value.key
        if kind is Uniform.UNIT_FIRST:
            return self._extents[index] // 3
        if kind is Uniform.UNIT_STEP:
            return QPUS // int(np.prod(self._extents[:index])) % self._extents[index]
        if kind is Uniform.ARGUMENT and not value.nonzero_bits & 3:
            return _BUFFER_SPACING * index + _UNKNOWN_VALUE
        return _UNKNOWN_VALUE

    def _holds(self, truth: Value) -> bool | None:
        numbers = self._get(truth)
        return None if numbers is None else bool(np.any(numbers))

    def run(self, node: Node, most: int = _MOST_ITERATIONS) -> None:
        if isinstance(node, Loop):
            self._loop(node, most)
        elif isinstance(node, Guard):
            taken = True if node.chance else self._holds(node.condition)
            self.sample.taken[node].append(taken)
            for inner in () if taken is False else node.body:
                self.run(inner)
            skipped = taken is False or node.chance == SELDOM
            for phi in node.phis:
                self._values[phi.value] = self._get(phi.before if skipped else phi.after)
        elif isinstance(node, Value) and node in self._needed:
            self._values[node] = self._value(node)

    def _loop(self, loop: Loop, most: int) -> None:
        size = sum(node in self._needed for node in walk(loop.body))
        nested = any(isinstance(node, Loop) for node in walk(loop.body))
        values = [self._get(phi.before) for phi in loop.phis]
        for count in range(max(min(most, _MOST_STEPS // (size + 1)) * (not nested), _TILES)):
            self._values.update(zip((phi.value for phi in loop.phis), values, strict=True))
            for node in loop.body:
                self.run(node)
            values = [self._get(phi.after) for phi in loop.phis]
            if self._holds(loop.condition) is False:
                self.sample.trips[loop] = max(self.sample.trips.get(loop, 0), count + 1)
                return

    def _value(self, value: Value) -> Numbers | None:
        args = [self._get(arg) for arg in value.args]
        if value.op in ACCESSES:
            address, mask = args[0], 1 if args[1] is None else args[1]
            active = np.broadcast_to(np.not_equal(mask, 0), LANES)
            known = None if address is None else np.broadcast_to(address, LANES)[active]
            self.sample.addresses[value].append(known)
            return None
        numbers = [arg for arg in args if arg is not None]
        if len(numbers) < len(args):
            ends = value.op == "and" and numbers and not np.any(numbers[0])
            return 0 if ends else None
        if value.op == "select":
            return np.where(numbers[0], numbers[1], numbers[2])
        if value.op == "lookup":
            return np.take(self._b.attached(value), numbers[0], mode="clip")
        return FOLD_TABLES[value.op](*numbers) & WORD if value.op in FOLD_TABLES else None
