"""Makes IR, and simplifies it on the way: constants fold and equal values are made once."""

from __future__ import annotations

import struct
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

from vc4rt.compiler.backend import known_bits
from vc4rt.compiler.backend.attribution import Attribution
from vc4rt.compiler.backend.ir import (
    COMPARISONS,
    FOLD,
    SIGN,
    WORD,
    Attribute,
    Batches,
    Guard,
    Loop,
    Node,
    Phi,
    Value,
    signed,
)
from vc4rt.qpu.claims import NO_CLAIM, Claim
from vc4rt.qpu.executable import Uniform
from vc4rt.qpu.isa import LANES

Source = Value | int | float  # a number stands for the constant with its bits


NEVER_NAN = frozenset({"fadd", "fsub", "fmul", "itof"})
_INFINITY = 0x7F800000
_COMMUTATIVE = frozenset({"add", "and", "or", "xor", "min", "max", "mul24", "eq", "fmul"})


class Builder(Attribution):
    native: frozenset[str] = frozenset()  # operations that a subclass keeps whole

    def __init__(self) -> None:
        self.body: list[Node] = []
        self.undef = Value("undef")
        self._leaves: dict[Hashable, Value] = {}
        self._made: dict[Hashable, Value] = {}  # the pure values in scope, oldest first
        self.false, self.true = self.const(0), self.const(1)

    def const(self, number: Source) -> Value:
        if isinstance(number, Value):
            return number
        if isinstance(number, float):
            number = int.from_bytes(struct.pack(">f", number))
        return self.leaf("const", number & WORD, nonzero_bits=number & WORD)

    def uniform(self, kind: Uniform, index: int = 0, nonzero_bits: int = WORD) -> Value:
        return self.leaf("uniform", (kind, index), nonzero_bits)

    def pattern(self, numbers: Sequence[int]) -> Value:
        """Return a constant with a number from 0 to 3 for each lane."""
        if len(set(numbers)) == 1:
            return self.const(numbers[0])
        bits = sum((n & 1 | n >> 1 << LANES) << lane for lane, n in enumerate(numbers))
        return self.leaf("pattern", bits, nonzero_bits=1 if max(numbers) == 1 else 3)

    def leaf(self, op: str, attr: Attribute = None, nonzero_bits: int = WORD) -> Value:
        if (op, attr) not in self._leaves:
            self._leaves[op, attr] = Value(op, attr=attr, nonzero_bits=nonzero_bits)
        return self._leaves[op, attr]

    def __call__(self, op: str, *sources: Source) -> Value:
        """Return the result of a pure operation."""
        args = tuple(self.false if s is self.undef else self.const(s) for s in sources)
        if op in FOLD and all(arg.op == "const" for arg in args):
            return self.const(int(FOLD[op](*(arg.number for arg in args))))
        if op in _COMMUTATIVE and args[0].op == "const":
            args = args[::-1]
        return (len(args) == 2 and self._simplify(op, *args)) or self._make(op, args)

    def select(self, condition: Value, if_true: Source, if_false: Source) -> Value:
        yes, no = self.const(if_true), self.const(if_false)
        if negated := negation_of(condition):
            condition, yes, no = negated, no, yes
        if condition.op == "const":
            return yes if condition.number else no
        if yes.op == "select" and yes.args[0] is condition:
            yes = yes.args[1]
        if no.op == "select" and no.args[0] is condition:
            no = no.args[2]
        if yes is no or no is self.undef or condition is self.undef:
            return yes
        if yes is self.undef:
            return no
        if {yes, no} == {self.true, self.false}:
            return condition if yes is self.true else self.negate(condition)
        return self._make("select", (condition, yes, no))

    def negate(self, truth: Value) -> Value:
        return self("xor", truth, 1)

    def nonzero(self, value: Source) -> Value:
        return self.negate(self("eq", value, 0))

    def effect(
        self, op: str, *sources: Source, attr: Attribute = None, claim: Claim = NO_CLAIM
    ) -> Value:
        """Add a memory operation or a barrier, which keeps its place among the others."""
        value = Value(op, tuple(map(self.const, sources)), attr, origin=self.origin, claim=claim)
        self.body.append(value)
        return value

    def gather(self, address: Value, claim: Claim = NO_CLAIM, attr: Attribute = None) -> Value:
        """Load a word that no store has changed, so that one load serves for all."""
        made = self._made.get(("gather", (address,)))
        value = made or self._make("gather", (address,))
        value.claim, value.attr = claim.joined(made.claim) if made else claim, attr
        return value

    def _make(self, op: str, args: tuple[Value, ...]) -> Value:
        nonzero_bits = known_bits.nonzero_bits(op, args)
        if not nonzero_bits:
            return self.false
        if (op, args) not in self._made:
            self._made[op, args] = Value(op, args, nonzero_bits=nonzero_bits, origin=self.origin)
            self.body.append(self._made[op, args])
        return self._made[op, args]

    def _simplify(self, op: str, a: Value, b: Value) -> Value | None:
        if a is b and op in ("and", "or", "min", "max"):
            return a
        if a is b and op in ("xor", "sub", "gt", "ltu", "eq"):
            return self.const(int(op == "eq"))
        if b.op == "const":
            return self._simplify_with_constant(op, a, b.number)
        if op in ("and", "or") and a.nonzero_bits == b.nonzero_bits == 1:
            # A comparison lives in the flags, where it can drive a select for nothing.
            test, other = (b, a) if is_comparison(b) else (a, b)
            if is_comparison(test):
                return self.select(test, *((other, 0) if op == "and" else (1, other)))
            if op == "and" and b.op == "select" and b.args[2] is self.false:
                return self.select(b.args[0], self("and", a, b.args[1]), 0)
            if op == "and" and b.op == "select" and b.args[1] is self.false:
                return self.select(b.args[0], 0, self("and", a, b.args[2]))
        if op == "gt" and a is self.false and not b.nonzero_bits & SIGN:
            return self.false
        return None

    def _simplify_with_constant(self, op: str, a: Value, n: int) -> Value | None:
        inner = a.args[1].constant if a.op == op else None
        match op:
            case "add" | "or" | "xor" if n == 0:
                return a
            case "sub":
                return self("add", a, -n)
            case "and" if a.nonzero_bits & n == a.nonzero_bits:
                return a
            case "or" if a.nonzero_bits | n == n:
                return self.const(n)
            case "xor" if n == WORD:
                return self("not", a)
            case "add" | "and" | "or" | "xor" if inner is not None:
                return self(op, a.args[0], FOLD[op](inner, n))
            case "shl" | "shr" | "asr" | "ror" if n % 32 == 0:
                return a
            case "shl" | "shr" if inner is not None:
                total = inner % 32 + n % 32
                return self(op, a.args[0], total) if total < 32 else self.false
            case "asr" if not a.nonzero_bits & SIGN:
                return self("shr", a, n)
            case "mul24" if n == 1 and a.nonzero_bits < 1 << 24:
                return a
            case "eq" if n & ~a.nonzero_bits:
                return self.false
            case "eq" if a.nonzero_bits == 1:
                return a if n else self.negate(a)
            case "gt" if n == _INFINITY and a.op in NEVER_NAN:
                return self.false
            case "ltu" if a.nonzero_bits < n or n == 0:
                return self.const(int(n != 0))
        return None

    # Structure

    def carry(self, loop: Loop, initial: Value, nonzero_bits: int = WORD) -> Phi:
        """Add a value that a loop updates. Set its ``after`` before the loop ends."""
        return self._phi(loop, initial, self.undef, nonzero_bits)

    def result(self, guard: Guard, skipped: Value, ran: Value) -> Value:
        """Return a value that depends on whether a guard, now ended, ran its body."""
        nonzero_bits = ran.nonzero_bits | (0 if skipped is self.undef else skipped.nonzero_bits)
        return self._phi(guard, skipped, ran, nonzero_bits).value

    def _phi(self, node: Loop | Guard, before: Value, after: Value, nonzero_bits: int) -> Phi:
        if before is self.undef and nonzero_bits != WORD:
            before = self.false  # a register's leftovers would break the promise of zero bits
        node.phis.append(
            Phi(Value("phi", nonzero_bits=nonzero_bits, origin=self.origin), before, after)
        )
        return node.phis[-1]

    @contextmanager
    def inside(self, node: Loop | Guard | Batches) -> Iterator[None]:
        outer, self.body, known = self.body, node.body, len(self._made)
        yield
        self.body = outer
        self.body.append(node)
        while len(self._made) > known and not isinstance(node, Loop):
            self._made.popitem()


def negation_of(value: Value) -> Value | None:
    is_negation = (
        value.op == "xor" and value.args[1].constant == 1 and value.args[0].nonzero_bits == 1
    )
    return value.args[0] if is_negation else None


def split_offset(value: Value) -> tuple[Value, int]:
    """Return a value as a base and a constant that is added to it."""
    offset = value.args[1].constant if value.op == "add" else None
    return (value, 0) if offset is None else (value.args[0], signed(offset))


def is_comparison(value: Value) -> bool:
    return (negation_of(value) or value).op in COMPARISONS
