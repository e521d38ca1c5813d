"""A builder that knows each value's width and range, and folds operations on tables."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from vc4rt.compiler.backend import known_bits
from vc4rt.compiler.backend.builder import Builder, Source
from vc4rt.compiler.backend.ir import (
    FOLD,
    SIGN,
    WORD,
    Attribute,
    Guard,
    Loop,
    Node,
    Phi,
    Value,
    signed,
)
from vc4rt.compiler.backend.tiling import ranges
from vc4rt.compiler.backend.tiling.ir import Numbers, Table
from vc4rt.compiler.backend.tiling.ranges import Range
from vc4rt.qpu.claims import NO_CLAIM, Claim


def as_signed(numbers: Numbers) -> Numbers:
    return (numbers + SIGN & WORD) - SIGN


# Products overflow 64 bits, but their low 32 are right.
FOLD_TABLES: dict[str, Callable[..., Numbers]] = FOLD | {
    "ror": lambda a, b: a >> b % 32 | a << (32 - b) % 32,
    "min": lambda a, b: np.minimum(as_signed(a), as_signed(b)),
    "max": lambda a, b: np.maximum(as_signed(a), as_signed(b)),
    "clz": lambda a: 32 - np.frexp(a)[1].astype(np.int64),
    "mul": lambda a, b: as_signed(a) * as_signed(b),
    "udiv": lambda a, b: a // np.maximum(b, 1),
    "urem": lambda a, b: a % np.maximum(b, 1),
}


@dataclass(slots=True)
class Facts:
    width: int
    range: Range
    serial: int  # values are numbered as they are made, so a loop's invariants come first
    is_memory: bool = False  # its elements are words of local memory, and not work-items


class TableBuilder(Builder):
    native = frozenset({"mul", "udiv", "urem"})

    def __init__(self, items: int) -> None:
        self.items = items  # the width of what differs among work-items
        self.facts: dict[Value, Facts] = {}
        self._tables: list[Table] = []
        self._table_numbers: dict[bytes, int] = {}
        super().__init__()
        self.facts[self.undef] = Facts(0, ranges.ANY, 0)

    def width(self, value: Value) -> int:
        return self.facts[value].width

    def range(self, value: Value) -> Range:
        return self.facts[value].range

    def restart(self, items: int) -> list[Node]:
        """Begin a new body, and return it. What is known of the old one's values stays."""
        self.items, self.body = items, []
        self._made.clear()
        return self.body

    @contextmanager
    def narrowed(self, items: int) -> Iterator[None]:
        outer, self.items = self.items, items
        yield
        self.items = outer

    # Constants

    def leaf(self, op: str, attr: Attribute = None, nonzero_bits: int = WORD) -> Value:
        value = super().leaf(op, attr, nonzero_bits)
        if value not in self.facts:
            exact = (signed(nonzero_bits),) * 2 if op == "const" else ranges.ANY
            self._describe(value, 0, exact)
        return value

    def table(self, numbers: Numbers | np.ndarray) -> Value:
        if not isinstance(numbers, np.ndarray) or not numbers.ndim:
            return self.const(int(numbers))
        bits = numbers.astype(np.int64) & WORD
        number = self.intern(bits)
        if known := self._leaves.get(("table", number)):
            return known
        entries = bits - (bits & SIGN) * 2
        low, high = int(entries.min()), int(entries.max())
        if low == high:
            value = self.const(low)
        else:
            value = Value("table", attr=number, nonzero_bits=int(np.bitwise_or.reduce(bits)))
            self._describe(value, len(bits), (low, high))
        self._leaves["table", number] = value
        return value

    def intern(self, table: Table) -> int:
        """Return a number that stands for a table, as an attribute."""
        number = self._table_numbers.setdefault(table.tobytes(), len(self._tables))
        if number == len(self._tables):
            self._tables.append(table)
        return number

    def attached(self, value: Value) -> Table:
        """Return the entries of a table or a lookup, or the pattern of a shuffle."""
        assert isinstance(value.attr, int)
        return self._tables[value.attr]

    def numbers(self, value: Value) -> Numbers | None:
        return self.attached(value) if value.op == "table" else value.constant

    def fold(self, op: str, args: tuple[Value, ...]) -> Value | None:
        if op in FOLD_TABLES and all(arg.op in ("const", "table") for arg in args):
            return self.table(FOLD_TABLES[op](*map(self.numbers, args)))
        return None

    # Values

    def _make(self, op: str, args: tuple[Value, ...]) -> Value:
        return self.make(op, args)

    def make(
        self,
        op: str,
        args: tuple[Value, ...],
        attr: Attribute = None,
        *,
        width: int | None = None,
        range_: Range | None = None,
        bits: int | None = None,
    ) -> Value:
        """Return a pure value, with no attempt to simplify it."""
        if made := self._made.get((op, args, attr)):
            return made
        facts = [self.facts[arg] for arg in args]
        low, high = range_ or ranges.of_result(op, [each.range for each in facts])
        assert len({each.width for each in facts} - {0}) < 2 or width is not None
        bits = known_bits.nonzero_bits(op, args) if bits is None else bits
        if low == high or not bits:
            return self.const(low if bits else 0)
        value = Value(op, args, attr, bits, self.origin)
        self._describe(value, max(f.width for f in facts) if width is None else width, (low, high))
        self._made[op, args, attr] = value
        self.body.append(value)
        return value

    def effect(
        self,
        op: str,
        *sources: Source,
        attr: Attribute = None,
        claim: Claim = NO_CLAIM,
        width: int | None = None,
    ) -> Value:
        value = super().effect(op, *sources, attr=attr, claim=claim)
        if width is None:
            width = self.items if "atomic" in op else max(map(self.width, value.args), default=0)
        self._describe(value, width, ranges.ANY)
        return value

    def _describe(self, value: Value, width: int, range_: Range) -> None:
        """Note the facts of a new value. Its range and its known bits sharpen each other."""
        low, high = range_
        if not value.nonzero_bits & SIGN:
            low, high = max(low, 0), min(high, value.nonzero_bits)
        if low >= 0 and value.op != "const":
            value.nonzero_bits &= (1 << high.bit_length()) - 1
        self.facts[value] = Facts(width, (low, high), len(self.facts))

    # Structure

    def carry(
        self,
        loop: Loop,
        initial: Value,
        nonzero_bits: int = WORD,
        width: int | None = None,
        range_: Range = ranges.ANY,
    ) -> Phi:
        if initial is self.undef and width == 0:
            initial = self.false  # a register's leftovers are not uniform
        phi = super().carry(loop, initial, nonzero_bits)
        self._describe(phi.value, self.items if width is None else width, range_)
        return phi

    def carry_like(self, loop: Loop, initial: Value, old: Value, width: int) -> Phi:
        phi = self.carry(loop, initial, old.nonzero_bits, width)
        self.facts[phi.value] = replace(self.facts[old], width=width, serial=len(self.facts))
        return phi

    def result(self, guard: Guard, skipped: Value, ran: Value, width: int | None = None) -> Value:
        if skipped is ran:
            return ran
        if width is None:  # a guard may come to be cut up, so its condition counts too
            width = max(map(self.width, (guard.condition, skipped, ran)))
        if ran is self.undef or (skipped is self.undef and not width):
            skipped, ran = (self.false if each is self.undef else each for each in (skipped, ran))
        value = super().result(guard, skipped, ran)
        self._describe(value, width, ranges.union(*map(self.range, (guard.phis[-1].before, ran))))
        return value

    def memory_result(self, guard: Guard, skipped: Value, ran: Value, width: int) -> Value:
        value = self.result(guard, skipped, ran, width)
        self.facts[value].is_memory |= skipped is not ran
        return value

    def mark(self) -> Callable[[], None]:
        """Return a call that takes back all that is built from now on."""
        body, nodes, made = self.body, len(self.body), len(self._made)

        def take_back() -> None:
            self.body = body
            del body[nodes:]
            while len(self._made) > made:
                self._made.popitem()

        return take_back
