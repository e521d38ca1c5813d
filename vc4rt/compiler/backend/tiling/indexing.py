"""Reads and writes an array in registers at an index for each lane.

Word i lies in lane i % 16 of register i // 16. The 16 requests rotate once round the lanes, and
each is served as it passes its word's lane. No two meet, so every update is atomic.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from vc4rt.compiler.backend.ir import WORD, Guard, Loop, Phi, Value
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.scans import apply_atomic
from vc4rt.qpu.isa import LANES

_LANES = np.arange(LANES)
_COUNTER_BITS = 8
_COUNTERS = 32 // _COUNTER_BITS  # in a word


def _reachable(b: TileBuilder, index: Value, rows: int) -> range:
    low, high = b.range(index)
    return range(max(low, 0) // LANES, min(high // LANES + 1, rows))


def _rotated(b: TileBuilder, value: Value) -> Value:
    return b.shuffle([value], 0 * _LANES, (_LANES - 1) % LANES)


@contextmanager
def _circuit(
    b: TileBuilder, index: Value, rows: range, travelling: list[Value], staying: list[Value]
) -> Iterator[tuple[list[Value], list[Phi], list[Phi]]]:
    """Build the loop. Yield the test for each row, and the phis of what rotates and what stays."""
    loop = Loop(b.false, trips=LANES)
    left = b.carry(loop, b.const(LANES), width=0)
    moving = [b.carry(loop, value) for value in (index, *travelling)]
    fixed = [b.carry(loop, value) for value in staying]
    bias = rows.start + LANES * (len(rows) > LANES)  # so that each test has a small immediate
    with b.inside(loop):
        row = b("ror", b("sub", moving[0].value, b.table(_LANES + LANES * bias)), 4)
        for phi in moving + fixed:
            phi.after = phi.value
        tests = [b("eq", row, (number - bias) % (1 << 28)) for number in rows]
        yield tests, moving[1:], fixed
        for phi in moving:
            phi.after = _rotated(b, phi.after)
        left.after = b("sub", left.value, 1)
        loop.condition = b.nonzero(left.after)


def pick(b: TileBuilder, array: Sequence[Value], index: Value) -> Value:
    rows = _reachable(b, index, len(array))
    if not b.width(index):
        chosen = b.undef
        for row in rows:
            chosen = b.select(b("eq", b("shr", index, 4), row), array[row], chosen)
        return (
            b.make("broadcast", (chosen, index), width=0, bits=WORD) if b.width(chosen) else chosen
        )
    with _circuit(b, index, rows, [b.undef], []) as (tests, (found,), _):
        for test, row in zip(tests, rows, strict=True):
            found.after = b.select(test, array[row], found.after)
    return found.after


def update(
    b: TileBuilder, array: list[Value], index: Value, operands: list[Value], operation: str
) -> Value:
    """Change the list of registers, and return what each lane found. An index of -1 is idle."""
    rows = _reachable(b, index, len(array))
    if not rows:
        return b.undef
    wanted = b("gt", index, WORD)
    guard, before = Guard(wanted), array[rows.start : rows.stop]
    with b.inside(guard) if wanted.op not in ("const", "table") else _directly():
        with _circuit(b, index, rows, [b.undef, *operands], before) as (tests, moving, words):
            found, own = moving[0], [phi.value for phi in moving[1:]]
            for test, word in zip(tests, words, strict=True):
                found.after = b.select(test, word.value, found.after)
                changed = apply_atomic(b, operation, word.value, *own)
                word.after = b.select(test, changed, word.value)
        after = [found.after, *(word.after for word in words)]
    if guard.body:
        after = [
            b.result(guard, x, y, LANES) for x, y in zip([b.undef, *before], after, strict=True)
        ]
    array[rows.start : rows.stop] = after[1:]
    return after[0]


@contextmanager
def _directly() -> Iterator[None]:
    yield


def vectors_per_count(b: TileBuilder, operand: Value) -> int:
    """Return how many vectors of such operands `count` can take at once, which may be none."""
    low, high = b.range(operand)
    return ((1 << _COUNTER_BITS) - 1) // (LANES * max(high, 1)) if low >= 0 else 0


def count(b: TileBuilder, array: list[Value], requests: Sequence[tuple[Value, Value]]) -> None:
    """Add small numbers at these indices. Packed into bytes, they have fewer registers to test."""
    counters = [b.false] * -(-len(array) // _COUNTERS)
    for index, operand in requests:
        amount = b("shl", operand, b("shl", b("shr", index, 4), 3))
        place = b("or", b("and", index, LANES - 1), b("shl", b("asr", index, 6), 4))
        with _circuit(b, place, range(len(counters)), [amount], counters) as (tests, (own,), words):
            for test, word in zip(tests, words, strict=True):
                word.after = b.select(test, b("add", word.value, own.value), word.value)
        counters = [word.after for word in words]
    for row, total in enumerate(array):
        packed = b("shr", counters[row // _COUNTERS], _COUNTER_BITS * (row % _COUNTERS))
        array[row] = b("add", total, b("and", packed, (1 << _COUNTER_BITS) - 1))
