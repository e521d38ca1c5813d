"""Makes IR, and simplifies it on the way: constants fold and equal values are made once."""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

from vc4rt.compiler.backend.ir import (
    COMPARISONS,
    SIGN,
    WORD,
    Batches,
    Guard,
    Loop,
    Merge,
    Node,
    Value,
)
from vc4rt.qpu.executable import Uniform

Source = Value | int | float  # a number stands for the constant with its bits


def signed(bits: int) -> int:
    return bits - (bits & SIGN) * 2


_FOLD: dict[str, Callable[..., int]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "not": lambda a: ~a,
    "shl": lambda a, b: a << b % 32,
    "shr": lambda a, b: a >> b % 32,
    "asr": lambda a, b: signed(a) >> b % 32,
    "ror": lambda a, b: (a << 32 | a) >> b % 32,
    "min": lambda a, b: min(a, b, key=signed),
    "max": lambda a, b: max(a, b, key=signed),
    "clz": lambda a: 32 - a.bit_length(),
    "mul24": lambda a, b: (a & 0xFFFFFF) * (b & 0xFFFFFF),
    "eq": lambda a, b: a == b,
    "gt": lambda a, b: signed(a) > signed(b),
    "ltu": lambda a, b: a < b,
}
_COMMUTATIVE = frozenset({"add", "and", "or", "xor", "min", "max", "mul24", "eq", "fmul"})


class Builder:
    def __init__(self) -> None:
        self.body: list[Node] = []
        self.line = 0
        self.undef = Value("undef")
        self._leaves: dict[Hashable, Value] = {}
        self._made: dict[Hashable, Value] = {}  # the pure values in scope, oldest first
        self.false, self.true = self.const(0), self.const(1)

    def const(self, number: Source) -> Value:
        if isinstance(number, Value):
            return number
        if isinstance(number, float):
            number = int.from_bytes(struct.pack(">f", number))
        return self.leaf("const", number & WORD, ones=number & WORD)

    def uniform(self, kind: Uniform, index: int = 0, ones: int = WORD) -> Value:
        return self.leaf("uniform", (kind, index), ones)

    def leaf(self, op: str, attr: Hashable = None, ones: int = WORD) -> Value:
        if (op, attr) not in self._leaves:
            self._leaves[op, attr] = Value(op, attr=attr, ones=ones)
        return self._leaves[op, attr]

    def __call__(self, op: str, *sources: Source) -> Value:
        """Return the result of a pure operation."""
        args = tuple(self.false if s is self.undef else self.const(s) for s in sources)
        if op in _FOLD and all(arg.op == "const" for arg in args):
            return self.const(int(_FOLD[op](*(arg.ones for arg in args))))
        if op in _COMMUTATIVE and args[0].op == "const":
            args = args[::-1]
        return (len(args) == 2 and self._simplify(op, *args)) or self._make(op, args)

    def select(self, condition: Value, if_true: Source, if_false: Source) -> Value:
        yes, no = self.const(if_true), self.const(if_false)
        if negated := negation_of(condition):
            condition, yes, no = negated, no, yes
        if condition.op == "const":
            return yes if condition.ones else no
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

    def effect(self, op: str, *sources: Source, attr: Hashable = None) -> Value:
        """Add a memory operation or a barrier, which keeps its place among the others."""
        value = Value(op, tuple(map(self.const, sources)), attr, line=self.line)
        self.body.append(value)
        return value

    def gather(self, address: Value) -> Value:
        """Load a word that no store has changed, so that one load serves for all."""
        return self._make("gather", (address,))

    def _make(self, op: str, args: tuple[Value, ...]) -> Value:
        ones = _possible_ones(op, args)
        if not ones:
            return self.false
        if (op, args) not in self._made:
            self._made[op, args] = Value(op, args, ones=ones, line=self.line)
            self.body.append(self._made[op, args])
        return self._made[op, args]

    def _simplify(self, op: str, a: Value, b: Value) -> Value | None:
        if a is b and op in ("and", "or", "min", "max"):
            return a
        if a is b and op in ("xor", "sub", "gt", "ltu", "eq"):
            return self.const(int(op == "eq"))
        if b.op == "const":
            return self._simplify_with_constant(op, a, b.ones)
        if op in ("and", "or") and a.ones == b.ones == 1:
            # A comparison lives in the flags, where it can drive a select for nothing.
            test, other = (b, a) if is_comparison(b) else (a, b)
            if is_comparison(test):
                return self.select(test, *((other, 0) if op == "and" else (1, other)))
            if op == "and" and b.op == "select" and b.args[2] is self.false:
                return self.select(b.args[0], self("and", a, b.args[1]), 0)
            if op == "and" and b.op == "select" and b.args[1] is self.false:
                return self.select(b.args[0], 0, self("and", a, b.args[2]))
        if op == "gt" and a is self.false and not b.ones & SIGN:
            return self.false
        return None

    def _simplify_with_constant(self, op: str, a: Value, n: int) -> Value | None:
        inner = a.args[1].constant if a.op == op else None
        match op:
            case "add" | "or" | "xor" if n == 0:
                return a
            case "sub":
                return self("add", a, -n)
            case "and" if a.ones & n == a.ones:
                return a
            case "or" if a.ones | n == n:
                return self.const(n)
            case "xor" if n == WORD:
                return self("not", a)
            case "add" | "and" | "or" | "xor" if inner is not None:
                return self(op, a.args[0], _FOLD[op](inner, n))
            case "shl" | "shr" | "asr" | "ror" if n % 32 == 0:
                return a
            case "shl" | "shr" if inner is not None:
                total = inner % 32 + n % 32
                return self(op, a.args[0], total) if total < 32 else self.false
            case "asr" if not a.ones & SIGN:
                return self("shr", a, n)
            case "mul24" if n == 1 and a.ones < 1 << 24:
                return a
            case "eq" if n & ~a.ones:
                return self.false
            case "eq" if a.ones == 1:
                return a if n else self.negate(a)
            case "ltu" if a.ones < n or n == 0:
                return self.const(int(n != 0))
        return None

    # Structure

    def carry(self, loop: Loop, initial: Value, ones: int = WORD) -> Merge:
        """Add a value that a loop updates. Set its ``after`` before the loop ends."""
        return self._merge(loop, initial, self.undef, ones)

    def result(self, guard: Guard, skipped: Value, ran: Value) -> Value:
        """Return a value that depends on whether a guard, now ended, ran its body."""
        ones = ran.ones | (0 if skipped is self.undef else skipped.ones)
        return self._merge(guard, skipped, ran, ones).value

    def _merge(self, node: Loop | Guard, before: Value, after: Value, ones: int) -> Merge:
        if before is self.undef and ones != WORD:
            before = self.false  # a register's leftovers would break the promise of zero bits
        node.merges.append(Merge(Value("merge", ones=ones, line=self.line), before, after))
        return node.merges[-1]

    @contextmanager
    def inside(self, node: Loop | Guard | Batches) -> Iterator[None]:
        outer, self.body, known = self.body, node.body, len(self._made)
        yield
        self.body = outer
        self.body.append(node)
        while len(self._made) > known and not isinstance(node, Loop):
            self._made.popitem()


def negation_of(value: Value) -> Value | None:
    is_negation = value.op == "xor" and value.args[1].constant == 1 and value.args[0].ones == 1
    return value.args[0] if is_negation else None


def split_offset(value: Value) -> tuple[Value, int]:
    """Return a value as a base and a constant that is added to it."""
    offset = value.args[1].constant if value.op == "add" else None
    return (value, 0) if offset is None else (value.args[0], signed(offset))


def is_comparison(value: Value) -> bool:
    return (negation_of(value) or value).op in COMPARISONS


def _possible_ones(op: str, args: tuple[Value, ...]) -> int:
    a, b = args[0].ones, args[-1].ones
    amount = args[-1].constant
    match op:
        case "and":
            return a & b
        case "or" | "xor":
            return a | b
        case "select":
            return args[1].ones | b
        case "add":
            return _up_to(a + b) & -_lowest(a | b) if a & b else a | b
        case "sub":
            return -_lowest(a | b) & WORD
        case "mul24":
            return _up_to((a & 0xFFFFFF) * (b & 0xFFFFFF)) & -_lowest(a) * _lowest(b)
        case "shl" | "shr" | "asr" | "ror" if amount is not None:
            return _FOLD[op](a, amount) & WORD
        case "shl" | "asr" | "ror" if not a:
            return 0
        case "shr":
            return _up_to(a)
        case "min" | "max" if not (a | b) & SIGN:
            return _up_to(_FOLD[op](a, b))
        case "clz":
            return 63
    return 1 if op in COMPARISONS else WORD


def _up_to(limit: int) -> int:
    return (1 << limit.bit_length()) - 1 & WORD


def _lowest(bits: int) -> int:
    return bits & -bits
