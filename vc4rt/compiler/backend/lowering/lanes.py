"""What the lowering of every instruction works on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from vc4rt.compiler.backend.builder import Builder
from vc4rt.compiler.backend.ir import Guard, Loop, Value


class Variable(NamedTuple):
    """Something that control flow changes. Until it is set it is undefined, or false if a mask."""

    kind: Literal["waiting", "phi", "kept", "result", "word"]
    name: str
    part: int = 0
    bits: int = 32


def waiting(block: str) -> Variable:
    """The mask of the lanes that are to run a block."""
    return Variable("waiting", block, bits=1)


class Lanes:
    """Which lanes are running, and the variables, kept in SSA form as control flow is built."""

    def __init__(self, b: Builder) -> None:
        self.b = b
        self.mask = b.true
        self.variables: dict[Variable, Value] = {}

    def get(self, key: Variable) -> Value:
        return self.variables.get(key, self.b.false if key.kind == "waiting" else self.b.undef)

    def take(self, key: Variable) -> Value:
        value = self.get(key)
        self.variables.pop(key, None)
        return value

    def assign(self, key: Variable, value: Value) -> None:
        """Set a variable in the running lanes."""
        self.variables[key] = self.b.select(self.mask, value, self.get(key))

    @contextmanager
    def only(self, mask: Value) -> Iterator[None]:
        outer, self.mask = self.mask, mask
        yield
        self.mask = outer

    @contextmanager
    def skipping_unless(self, condition: Value) -> Iterator[None]:
        """Build code that is skipped unless the condition holds in some lane."""
        if condition is self.b.true:
            yield
            return
        guard, before = Guard(condition), self.variables.copy()
        with self.b.inside(guard):
            yield
        after, self.variables = self.variables, before
        self.variables = {
            key: ran if ran is self.get(key) else self.b.result(guard, self.get(key), ran)
            for key, ran in after.items()
        }

    @contextmanager
    def repeating(self, changed: Iterable[Variable]) -> Iterator[Loop]:
        """Build a loop that may change these variables. The caller sets its condition."""
        loop, phis = Loop(self.b.false), {}
        for key in dict.fromkeys(changed):
            phis[key] = self.b.carry(loop, self.get(key), (1 << key.bits) - 1)
            self.variables[key] = phis[key].value
        with self.b.inside(loop):
            yield loop
        for key, phi in phis.items():
            # A register's leftovers would break the promise that the high bits are zero.
            undefined = self.get(key) is self.b.undef and key.bits < 32
            phi.after = self.b.false if undefined else self.get(key)
