"""Promotes local memory to values, so that it takes no transfer and its barriers cost nothing.

The pass follows what each byte holds. A load whose addresses are constant becomes a shuffle of
the values that were stored. Any other access works on a whole variable as one value.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from vc4rt.compiler.backend.ir import NEUTRAL, WORD, Guard, Loop, Node, Transfer, Value, walk
from vc4rt.compiler.backend.tiling.accumulation import Totals
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.contents import Contents
from vc4rt.compiler.backend.tiling.ir import (
    ANYTHING,
    LocalAccess,
    Table,
    UnsuitableError,
    filled,
    vectors_of,
)
from vc4rt.compiler.backend.tiling.recompute import can_recompute, recompute
from vc4rt.compiler.backend.tiling.rewriter import Rewriter
from vc4rt.compiler.backend.tiling.scans import Segments, apply_atomic
from vc4rt.compiler.backend.tiling.tables import as_signed
from vc4rt.qpu.isa import LANES
from vc4rt.qpu.launch import ROW_BYTES, align_up

_MOST_INDEXED_BYTES = 40 * ROW_BYTES  # a variable with a varying index must fit the registers
_MOST_CASES = 4  # of a uniform index, that are each given code with constant addresses
_MOST_RECOMPUTED = 64  # operations


def promote(
    b: TileBuilder, body: list[Node], size: int, totals: list[Totals], recomputes: bool
) -> tuple[list[Node], bool]:
    """With ``recomputes``, a reader repeats the writer's work where that is only a few loads.

    Return the new body, and whether any reader did.
    """
    promotion = _Promotion(b, size, totals, recomputes)
    return promotion.run(body), promotion.recomputed


class _Promotion(Rewriter):
    def __init__(self, b: TileBuilder, size: int, totals: list[Totals], recomputes: bool) -> None:
        super().__init__(b)
        self._memory = Contents.undefined(max([size, *(each.local.end for each in totals)]))
        self._totals, self._recomputes = totals, recomputes
        self._totalled = {atomic: each for each in totals for atomic in each.atomics}
        self._within_tile = self.recomputed = False
        self._guard_ends: list[Callable[[], None]] = []

    def value(self, old: Value) -> Value:
        if not (access := self._access(old)):
            return super().value(old)
        b, (address, mask, *operands) = self.b, map(self.get, old.args)
        if totals := self._totalled.get(old):
            address = b("add", b("sub", address, totals.buffer), access.start - totals.offset)
        if mask is b.false:
            return b.undef
        combines = not access.operation or access.operation in NEUTRAL
        if not (cases := combines and list(self._cases(address))):
            return self._indexed(old.op, access, address, mask, operands)
        result = b.undef
        for chosen, addresses in cases:
            addresses = np.where(b.active(mask, b.items), addresses, ANYTHING)
            addresses[(addresses < access.start) | (addresses >= access.end)] = ANYTHING
            dynamic = b("and", b.split_mask(mask)[0], chosen)
            if old.op == "local_load":
                result = b.select(chosen, self._load(addresses, access.size), result)
            elif addresses.max() == ANYTHING:
                continue
            elif old.op == "local_store":
                self._store(addresses, access.size, dynamic, operands[0])
            else:
                found = self._atomic(addresses, access.operation, dynamic, operands[0])
                result = b.select(chosen, found, result)
        return result

    def _access(self, old: Node) -> LocalAccess | None:
        if isinstance(old, Value) and old in self._totalled:
            return self._totalled[old].local
        return old.attr if isinstance(old, Value) and isinstance(old.attr, LocalAccess) else None

    def _cases(self, address: Value) -> Iterator[tuple[Value, Table]]:
        """Yield each table that the addresses may be, with the test for whether they are."""
        b = self.b
        varying, terms, _ = b.form(address)
        spans = [range(b.range(a)[0], b.range(a)[1] + 1, b.alignment(a)) for a, _ in terms]
        spans = [range(-(-s.start // s.step) * s.step, s.stop, s.step) for s in spans]
        if varying or np.prod([float(len(span)) for span in spans]) > _MOST_CASES:
            return
        for numbers in itertools.product(*spans):
            chosen, addresses = b.true, np.broadcast_to(b.offset(address), b.items)
            for (atom, factor), number in zip(terms, numbers, strict=True):
                chosen = b("and", chosen, b("eq", atom, number))
                addresses = addresses + factor * number
            yield chosen, np.asarray(as_signed(addresses))

    # Constant addresses

    def _load(self, addresses: Table, size: int) -> Value:
        return self._memory.read(self.b, addresses, size, self._fetch)

    def _fetch(self, sources: Sequence[Value], which: Table, element: Table) -> Value:
        if self._recomputes and self._can_recompute(which):
            self.recomputed = True
            return recompute(self.b, sources, which, element)
        return self.b.shuffle(sources, which, element)

    def _can_recompute(self, which: Table) -> bool:
        sources = (self._memory.sources[n] for n in np.unique(which) if n != ANYTHING)
        return all(can_recompute(self.b, source, _MOST_RECOMPUTED, True) for source in sources)

    def _store(self, addresses: Table, size: int, mask: Value, value: Value) -> None:
        b, active = self.b, addresses != ANYTHING
        if b.width(mask) and (np.diff(np.unique(addresses[active])) < size).any():
            # What an idle element puts back would cover a part of another's item.
            for byte in range(size):
                moved = np.where(active, addresses + byte, ANYTHING)
                self._store(moved, 1, mask, b("shr", value, 8 * byte))
            return
        if mask is not b.true:
            if b.width(mask):
                segments = Segments(b, addresses, active)
                (mask, value), active = segments.choose(mask, value), segments.last
            value = b.select(mask, value, self._load(np.where(active, addresses, ANYTHING), size))
        self._memory.write(addresses[active], size, value, np.flatnonzero(active))

    def _atomic(self, addresses: Table, operation: str, mask: Value, operand: Value) -> Value:
        b, segments = self.b, Segments(self.b, addresses, addresses != ANYTHING)
        word = b("or", self._memory.read(b, addresses, 4), 0)
        scanned = segments.scan(operation, b.select(mask, operand, NEUTRAL[operation]))
        updated = apply_atomic(b, operation, word, scanned)
        self._memory.write(addresses[segments.last], 4, updated, np.flatnonzero(segments.last))
        return segments.found(operation, word, scanned)

    # Other addresses

    def _indexed(
        self, op: str, access: LocalAccess, address: Value, mask: Value, operands: list[Value]
    ) -> Value:
        b, size = self.b, access.size
        low, high = b.range(address)
        start = max(access.start, low // ROW_BYTES * ROW_BYTES)
        end = min(access.end, high + size)
        if start >= end:
            return b.undef
        alone = np.flatnonzero(b.active(mask, b.items))
        if len(alone) == 1:  # as in `if (id == 0)`: its operands may as well be uniform
            address, mask, *operands = (
                b.shuffle([value], 0 * alone, alone) for value in (address, mask, *operands)
            )
        offset = b("sub", address, start)
        items = np.arange(start, end, size)
        if op == "local_load" and self._can_recompute(self._memory.at(items, size)[..., 0]):
            lookup = partial(b.lookup, index=b("shr", offset, size // 2))
            fetch = partial(recompute, b, constant=lookup)
            return self._memory.read(b, items, size, fetch, lookup)
        if end - start > _MOST_INDEXED_BYTES:
            raise UnsuitableError("a local variable with a varying index is too large")
        words = _padded(np.arange(start, end, 4))
        array, index, shift = self._words(words), b("shr", offset, 2), b("shl", offset, 3)
        if op == "local_load":
            word = b.pick(array, index)
            return b("shr", word, shift) if size < 4 else word
        operation = access.operation or "xchg"
        if size < 4:
            operation = "insert"
            operands = [b("shl", operands[0], shift), b("shl", 256**size - 1, shift)]
        index = b.select(mask, index, WORD)
        if len(alone) == 1:
            found = b.pick(array, index)
            changed = apply_atomic(b, operation, found, *operands)
            chosen = b("eq", index, b.table(np.arange(len(words))))
            self._set_words(words, b.select(chosen, changed, array))
            return found
        attr = Transfer(items=b.items // LANES, operation=operation)
        updated = b.update([array, index, *operands], attr, len(words))
        self._set_words(words, updated)
        return b.make("previous", (updated,), width=b.items, bits=WORD)

    def _words(self, addresses: Table) -> Value:
        return self._memory.read(self.b, addresses, 4)

    def _set_words(self, addresses: Table, value: Value) -> None:
        self._memory.write(addresses, 4, value, np.arange(len(addresses)))

    # Control flow: the words that a body may store to pass through phis

    def _stored_in(self, body: list[Node]) -> list[Table]:
        """Return the addresses of those words, in whole rows, for each variable."""
        b, rows = self.b, dict[tuple[int, int], set[int]]()
        for node in walk(body):
            if (
                isinstance(node, Value)
                and node.op != "local_load"
                and (access := self._access(node))
            ):
                start, end, size, _ = access
                if node in self._totalled:
                    touched = np.arange(start, end)
                elif (numbers := b.numbers(node.args[0])) is not None:
                    first = np.broadcast_to(numbers, b.items)[b.active(node.args[1], b.items)]
                    touched = np.concatenate([first, first + size - 1])
                else:
                    low, high = b.range(node.args[0])
                    touched = np.arange(max(start, low), min(end, high + size))
                touched = touched[(touched >= start) & (touched < end)]
                rows.setdefault((start, end), set()).update((touched // ROW_BYTES).tolist())
        seen: set[int] = set()
        groups = []
        for (_, end), own in rows.items():
            if fresh := sorted(own - seen):
                words = (np.array(fresh)[:, None] * ROW_BYTES + range(0, ROW_BYTES, 4)).ravel()
                groups.append(np.where(words < end, words, ANYTHING))
            seen |= own
        return groups

    def loop(self, old: Loop) -> None:
        if self._within_tile:
            self._loop(old, self._stored_in(old.body))
            return
        # Only the totals last from one tile to the next.
        b, self._within_tile = self.b, True
        groups = [_padded(np.arange(t.local.start, t.local.end, 4)) for t in self._totals]
        for totals, words in zip(self._totals, groups, strict=True):
            self._set_words(words, b.const(NEUTRAL[totals.local.operation]))
        self._loop(old, groups)
        for totals, words in zip(self._totals, groups, strict=True):
            for row in vectors_of(words):
                self._apply(totals, row)

    def _apply(self, totals: Totals, row: Table) -> None:
        """Leave out the words that are unchanged, which may not even be in the buffer."""
        b, operation, used = self.b, totals.local.operation, row != ANYTHING
        b.origin = totals.atomics[0].origin
        offsets = filled(row, used) - totals.local.start + totals.offset
        words = self._words(row)
        mask = b("and", b.nonzero(b("xor", words, NEUTRAL[operation])), b.table(used))
        args = b("add", totals.buffer, b.table(offsets)), mask, words
        b.effect(
            "atomic", *args, attr=Transfer(operation=operation), claim=totals.claim, width=LANES
        )

    def _loop(self, old: Loop, groups: list[Table]) -> None:
        b = self.b
        befores = [self._words(words) for words in groups]
        loop = self.enter(old)
        phis = [b.carry(loop, v, width=len(w)) for v, w in zip(befores, groups, strict=True)]
        for words, phi in zip(groups, phis, strict=True):
            b.facts[phi.value].is_memory = True
            self._set_words(words, phi.value)
        with b.inside(loop):
            self.nodes(old.body)
            self.leave(old, loop)
            for words, phi in zip(groups, phis, strict=True):
                phi.after = self._words(words)

    def uncertain_guard(self, old: Guard, guard: Guard) -> None:
        groups, outside = self._stored_in(old.body), self._memory.copy()
        befores, afters = [self._words(words) for words in groups], list[Value]()
        self._guard_ends.append(lambda: afters.extend(map(self._words, groups)))
        super().uncertain_guard(old, guard)
        self._memory = outside
        for words, before, after in zip(groups, befores, afters, strict=True):
            self._set_words(words, self.b.memory_result(guard, before, after, len(words)))

    def end_of_guard(self) -> None:
        self._guard_ends.pop()()


def _padded(addresses: Table) -> Table:
    spare = align_up(len(addresses), ROW_BYTES // 4) - len(addresses)
    return np.pad(addresses, (0, spare), constant_values=ANYTHING)
