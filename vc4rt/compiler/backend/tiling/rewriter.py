"""The base of the passes over the tile IR, each of which builds a new body from the old one."""

from __future__ import annotations

from collections import defaultdict

from vc4rt.compiler.backend.ir import Guard, Loop, Node, Value, walk
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.ir import LEAVES


class Rewriter:
    """By itself this copies a body, which lets the builder simplify it again."""

    def __init__(self, b: TileBuilder) -> None:
        self.b = b
        self.new: dict[Value, Value] = {}

    def run(self, body: list[Node]) -> list[Node]:
        result = self.b.restart(self.b.items)
        self.nodes(body)
        return result

    def get(self, old: Value) -> Value:
        return old if old.op in LEAVES else self.new[old]

    def nodes(self, body: list[Node]) -> None:
        for node in body:
            if isinstance(node, Value):
                self.b.origin = node.origin
                self.new[node] = self.value(node)
            elif isinstance(node, Loop):
                self.loop(node)
            else:
                assert isinstance(node, Guard)
                self.guard(node)

    def value(self, old: Value) -> Value:
        return self.b.copy(old, [self.get(arg) for arg in old.args])

    def before(self, old: Value, phi: Value) -> Value:
        return self.get(old)

    def phi_width(self, old: Value) -> int:
        return self.b.width(old)

    def loop(self, old: Loop) -> None:
        with self.b.inside(loop := self.enter(old)):
            self.nodes(old.body)
            self.leave(old, loop)

    def enter(self, old: Loop) -> Loop:
        loop = Loop(self.b.false, trips=old.trips)
        for phi in old.phis:
            self.b.origin = phi.value.origin
            before, width = self.before(phi.before, phi.value), self.phi_width(phi.value)
            self.new[phi.value] = self.b.carry_like(loop, before, phi.value, width).value
            if not width and before is self.b.true and phi.after is old.condition:
                self.new[phi.value] = before  # the mask of a loop that all leave together
        return loop

    def leave(self, old: Loop, loop: Loop) -> None:
        loop.condition = self.get(old.condition)
        for old_phi, phi in zip(old.phis, loop.phis, strict=False):
            phi.after = self.get(old_phi.after)

    def guard(self, old: Guard) -> None:
        b, condition = self.b, self.get(old.condition)
        if condition is b.false:
            self.new.update((phi.value, self.before(phi.before, phi.value)) for phi in old.phis)
        elif condition.op in ("const", "table"):
            self.nodes(old.body)
            self.new.update((phi.value, self.get(phi.after)) for phi in old.phis)
        else:
            self.uncertain_guard(old, Guard(condition, chance=old.chance))

    def uncertain_guard(self, old: Guard, guard: Guard) -> None:
        befores = [self.before(phi.before, phi.value) for phi in old.phis]
        with self.b.inside(guard):
            self.nodes(old.body)
            afters = [self.get(phi.after) for phi in old.phis]
            self.end_of_guard()
        for phi, before, after in zip(old.phis, befores, afters, strict=True):
            self.b.origin = phi.value.origin
            facts = self.b.facts[phi.value]
            if facts.is_memory:
                self.new[phi.value] = self.b.memory_result(guard, before, after, facts.width)
            else:
                self.new[phi.value] = self.b.result(guard, before, after)

    def end_of_guard(self) -> None:
        """A pass may add to a guard's body here."""


def dependants(body: list[Node], seeds: set[Value]) -> set[Value]:
    """Return these values, and all whose result depends on them through operands and phis."""
    users: dict[Value, list[Value]] = defaultdict(list)
    for node in walk(body):
        if isinstance(node, Value):
            for arg in node.args:
                users[arg].append(node)
        elif isinstance(node, Loop | Guard):
            for phi in node.phis:
                users[phi.before].append(phi.value)
                users[phi.after].append(phi.value)
                users[node.condition] += [phi.value] * isinstance(node, Guard)
    found, pending = set(seeds), list(seeds)
    while pending:
        fresh = set(users.get(pending.pop(), ())) - found
        found |= fresh
        pending += fresh
    return found


class _UniformPhis(Rewriter):
    def __init__(self, b: TileBuilder, body: list[Node]) -> None:
        super().__init__(b)
        sources = ("table", "shuffle", "atomic", "local_atomic", "update", "previous")
        seeds = {value for value in b.facts if value.op in sources and b.width(value)}
        self._varying = dependants(body, seeds)

    def phi_width(self, old: Value) -> int:
        return self.b.width(old) if old in self._varying else 0


def find_uniform_phis(b: TileBuilder, body: list[Node]) -> list[Node]:
    """A loop's phis start out as varying. Make those uniform that nothing varying reaches."""
    return _UniformPhis(b, body).run(body)
