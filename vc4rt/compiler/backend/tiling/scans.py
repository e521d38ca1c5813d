"""Atomics whose addresses are known at compile time: a prefix scan combines those on one word."""

from __future__ import annotations

import numpy as np

from vc4rt.compiler.backend.builder import Builder
from vc4rt.compiler.backend.ir import Value
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.ir import ANYTHING, Table


def apply_atomic(b: Builder, operation: str, word: Value, *operands: Value) -> Value:
    """Return what an atomic operation leaves in a word."""
    match operation:
        case "xchg":
            return operands[0]
        case "cmpxchg":
            return b.select(b("eq", word, operands[0]), operands[1], word)
        case "umin" | "umax":
            pair = (word, operands[0]) if operation == "umin" else (operands[0], word)
            return b.select(b("ltu", word, operands[0]), *pair)
        case "insert":  # the bits of the first operand that the second selects
            return b("xor", word, b("and", b("xor", word, operands[0]), operands[1]))
    return b(operation, word, operands[0])


class Segments:
    """The active elements, grouped by their addresses."""

    def __init__(self, b: TileBuilder, addresses: Table, active: np.ndarray) -> None:
        self._b, self._width = b, len(addresses)
        elements = np.flatnonzero(active)
        self._order = elements[np.argsort(addresses[elements], kind="stable")]
        _, starts, counts = np.unique(addresses[self._order], return_index=True, return_counts=True)
        self._rank = np.arange(len(elements)) - starts.repeat(counts)
        self._ends = (starts + counts - 1).repeat(counts)
        self.longest = int(counts.max())
        self.last = np.zeros(self._width, np.bool_)
        self.last[self._order[self._ends]] = True

    def scan(self, operation: str, operand: Value) -> Value:
        """Combine each operand with those before it."""
        b = self._b
        # The longest step comes first, so that a tree is left if only the last result is used.
        for bit in reversed(range((self.longest - 1).bit_length())):
            earlier, has_one = self.earlier(operand, 1 << bit)
            operand = b.select(has_one, apply_atomic(b, operation, operand, earlier), operand)
        return operand

    def choose(self, wanted: Value, value: Value) -> tuple[Value, Value]:
        """In each segment's last element, return if any is wanted, and the value of one that is."""
        b = self._b
        for bit in reversed(range((self.longest - 1).bit_length())):
            (earlier, has_one), (other, _) = (self.earlier(v, 1 << bit) for v in (wanted, value))
            value = b.select(b("and", has_one, b.negate(wanted)), other, value)
            wanted = b("or", wanted, b("and", has_one, earlier))
        return wanted, value

    def earlier(self, value: Value, distance: int) -> tuple[Value, Value]:
        """Return the element so far before each in its segment, and where there is one."""
        places = np.flatnonzero(self._rank >= distance)
        moved = self._moved(value, places, places - distance)
        return moved, self._b.table(np.isin(np.arange(self._width), self._order[places]))

    def from_last(self, value: Value) -> Value:
        return self._moved(value, np.arange(len(self._order)), self._ends)

    def _moved(self, value: Value, to: Table, from_: Table) -> Value:
        which, element = np.full(self._width, ANYTHING), np.zeros(self._width, np.int64)
        which[self._order[to]], element[self._order[to]] = 0, self._order[from_]
        return self._b.shuffle([value], which, element)

    def found(self, operation: str, word: Value, scanned: Value) -> Value:
        """Return what each element finds, given the word before any of them acted."""
        earlier, has_one = self.earlier(scanned, 1)
        return self._b.select(has_one, apply_atomic(self._b, operation, word, earlier), word)
