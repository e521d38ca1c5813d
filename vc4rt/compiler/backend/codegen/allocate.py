"""Register allocation: coalesce copies, choose a file for each value, scan, and spill.

This deals only in the register files. The scheduler later moves what it can to accumulators.
"""

from __future__ import annotations

import math
from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from vc4rt.compiler.backend.codegen.liveness import blocks_of
from vc4rt.compiler.backend.codegen.machine import (
    FILE_SIZE,
    LANE,
    PHYSICAL,
    A,
    B,
    Op,
    Reg,
    Source,
)
from vc4rt.qpu.isa import Cond

# Operation i reads at position 2i and writes at 2i + 1. A span leaves out its end.
Span = tuple[int, int]
_SHORT = 12  # positions; such a value will probably live in an accumulator
_RELOAD_REUSE = 6  # operations for which a reloaded value is kept


@dataclass
class Allocation:
    ops: list[Op]  # on `PHYSICAL` registers and numbered slots
    slots: int


def allocate(ops: list[Op], homes: Sequence[int]) -> Allocation:
    ops = _coalesce(ops)
    while True:
        spans = _live_spans(ops)
        scan = _Scan(ops, spans, homes)
        if not scan.spilled:
            break
        ops = _spill(ops, scan.spilled)
    slots = _number_slots(spans)
    ops = _renamed(ops, {reg: PHYSICAL[home] for reg, home in scan.homes.items()})
    return Allocation(ops, slots)


def weight(op: Op) -> int:
    return int(6 ** min(op.depth, 6))


def _renamed(ops: list[Op], new: dict[Reg, Reg]) -> list[Op]:
    """Rename registers, and drop the copies that then do nothing."""
    for op in ops:
        op.srcs = [new.get(src, src) if isinstance(src, Reg) else src for src in op.srcs]
        if isinstance(op.dst, Reg):
            op.dst = new.get(op.dst, op.dst)
    return [
        op for op in ops if not (op.is_copy and isinstance(op.dst, Reg) and op.dst is op.srcs[0])
    ]


def _live_spans(ops: list[Op]) -> dict[Reg, list[Span]]:
    spans: dict[Reg, list[Span]] = defaultdict(list)
    ends: dict[Reg, int] = {}  # of the spans that are open, going backwards
    for block in reversed(blocks_of(ops)):
        index = block.start + len(block.ops)
        for reg in ends.keys() - block.live_out:
            spans[reg].append((2 * index, ends.pop(reg)))
        ends |= dict.fromkeys(block.live_out - ends.keys(), 2 * index)
        for op in reversed(block.ops):
            index -= 1
            if isinstance(op.dst, Reg) and op.cond == Cond.ALWAYS:
                spans[op.dst].append((2 * index + 1, ends.pop(op.dst, 2 * index + 2)))
            for reg in op.reads():
                ends.setdefault(reg, 2 * index + 1 + (reg is op.dst and op.cond != Cond.ALWAYS))
    for reg, end in ends.items():
        spans[reg].append((0, end))
    # In order of appearance, so that the result never depends on how sets are ordered.
    regs = dict.fromkeys(r for op in ops for r in (op.dst, *op.srcs) if isinstance(r, Reg))
    return {reg: spans[reg][::-1] for reg in regs}


def _overlap(few: list[Span], many: list[Span]) -> bool:
    return any((i := bisect_left(many, (end,))) and many[i - 1][1] > start for start, end in few)


def _coalesce(ops: list[Op]) -> list[Op]:
    spans, merged = _live_spans(ops), dict[Reg, Reg]()

    def find(reg: Reg) -> Reg:
        while reg in merged:
            reg = merged[reg]
        return reg

    for op in sorted((op for op in ops if op.is_copy), key=weight, reverse=True):
        if not (isinstance(op.dst, Reg) and isinstance(op.srcs[0], Reg)):
            continue
        small, big = sorted((find(op.dst), find(op.srcs[0])), key=lambda reg: len(spans[reg]))
        free = small.home is None and big.home is None and small.pinned == big.pinned
        if free and small is not big and not _overlap(spans[small], spans[big]):
            merged[small], big.remake = big, None
            for span in spans.pop(small):
                insort(spans[big], span)
    return _renamed(ops, {reg: find(reg) for reg in merged})


def _choose_files(ops: list[Op], spans: dict[Reg, list[Span]]) -> dict[Reg, int]:
    """An instruction reads once from each file, and a small immediate takes the place of B."""
    clashes: dict[Reg, Counter[Source]] = defaultdict(Counter)
    for op in ops:
        if len(op.srcs) == 2 and op.srcs[0] is not op.srcs[1]:
            regs = [src for src in op.srcs if isinstance(src, Reg)]
            short = any(spans[reg][-1][1] - spans[reg][0][0] <= _SHORT for reg in regs)
            for reg, other in (op.srcs, op.srcs[::-1]):
                if isinstance(reg, Reg):
                    clashes[reg][0 if isinstance(other, int) else other] += weight(op) * (
                        1 if short else 8
                    )
    files: dict[Source, int] = {0: B, LANE: A}
    files |= {reg: reg.home // FILE_SIZE for reg in spans if reg.home is not None}
    order = sorted((reg for reg in spans if reg.home is None), key=lambda r: -clashes[r].total())
    for _ in range(2):
        for index, reg in enumerate(order):
            costs = [sum(n for o, n in clashes[reg].items() if files.get(o) == f) for f in (A, B)]
            files[reg] = (
                files.get(reg, index % 2) if costs[A] == costs[B] else costs.index(min(costs))
            )
    return {reg: files[reg] for reg in spans}


class _Scan:
    """One attempt to give every value a home. Values that get none are in ``spilled``."""

    def __init__(self, ops: list[Op], spans: dict[Reg, list[Span]], homes: Sequence[int]) -> None:
        self.homes: dict[Reg, int] = {}
        self.spilled: set[Reg] = set()
        self._spans = spans = {reg: its for reg, its in spans.items() if not reg.in_frame}
        self._taken: dict[int, list[Span]] = defaultdict(list)
        self._owner: dict[tuple[int, Span], Reg] = {}
        self._worth: dict[Reg, float] = defaultdict(float)
        partners: dict[Reg, list[Source]] = defaultdict(list)
        for index, op in enumerate(ops):
            for reg in (op.dst, *op.srcs):
                if isinstance(reg, Reg):
                    self._worth[reg] += weight(op)
            if op.is_copy and isinstance(op.dst, Reg) and isinstance(op.srcs[0], Reg):
                partners[op.dst].append(op.srcs[0])
                partners[op.srcs[0]].append(op.dst)
            if op.name == "call":
                for home in op.attr[1] - {op.dst.home if isinstance(op.dst, Reg) else None}:
                    self._taken[home].append((2 * index + 1, 2 * index + 2))
        for reg, its in spans.items():
            saving = 1 if reg.remake is None else 0.05 if reg.remake.name == "ldi" else 0.2
            length = sum(end - start for start, end in its)
            self._worth[reg] *= math.inf if reg.pinned else saving / length
            if reg.home is not None:
                self._give(reg, reg.home)

        files = _choose_files(ops, spans)
        # Taking homes in rotation leaves the scheduler the fewest false dependencies.
        queues = [[home for home in homes if home // FILE_SIZE == file] for file in (A, B)]
        for reg in sorted((r for r in spans if r.home is None), key=lambda r: spans[r][0]):
            liked = [self.homes[p] for p in partners[reg] if isinstance(p, Reg) and p in self.homes]
            choices = [
                *(h for h in liked if h in homes),
                *queues[files[reg]],
                *queues[1 - files[reg]],
            ]
            free = (home for home in choices if not _overlap(spans[reg], self._taken[home]))
            if (home := next(free, None)) is None and (home := self._evict_for(reg, homes)) is None:
                self.spilled.add(reg)
                continue
            self._give(reg, home)
            queues[home // FILE_SIZE].remove(home)
            queues[home // FILE_SIZE].append(home)

    def _give(self, reg: Reg, home: int) -> None:
        self.homes[reg] = home
        for span in self._spans[reg]:
            insort(self._taken[home], span)
            self._owner[home, span] = reg

    def _holders(self, reg: Reg, home: int) -> Iterator[Reg | None]:
        """Yield the values that are in the way, and None for a call."""
        taken = self._taken[home]
        for start, end in self._spans[reg]:
            index = bisect_left(taken, (end,))
            while index and taken[index - 1][1] > start:
                index -= 1
                yield self._owner.get((home, taken[index]))

    def _evict_for(self, reg: Reg, homes: Sequence[int]) -> int | None:
        best, least = None, self._worth[reg]
        for home in homes:
            cost = 0.0
            for holder in self._holders(reg, home):
                if (cost := max(cost, self._worth[holder] if holder else math.inf)) >= least:
                    break
            if cost < least:
                best, least = home, cost
        if best is None:
            assert not reg.pinned, "more values are pinned than there are registers"
            return None
        for victim in set(filter(None, self._holders(reg, best))):
            self.spilled.add(victim)
            del self.homes[victim]
            for span in self._spans[victim]:
                del self._taken[best][bisect_left(self._taken[best], span)]
        return best


def _spill(ops: list[Op], spilled: set[Reg]) -> list[Op]:
    """Keep these values in the frame, or make them anew, and use short-lived stand-ins."""
    slots = {reg: Reg(in_frame=True) for reg in spilled}
    recent: dict[Reg, tuple[Reg, int]] = {}
    result: list[Op] = []
    for index, op in enumerate(ops):
        if op.name in ("label", "call", "barrier", "enter_batches"):
            recent.clear()
        dst = op.dst if isinstance(op.dst, Reg) and op.dst in spilled else None
        if dst and dst.remake:
            continue
        for reg in op.reads():
            if reg in spilled:
                stand_in, used = recent.get(reg, (reg, -math.inf))
                if index - used > _RELOAD_REUSE:
                    stand_in = Reg(pinned=True)
                    fetch = reg.remake or Op("reload", None, [slots[reg]])
                    name = "reread" if fetch.name == "uniform" else fetch.name
                    result.append(
                        replace(fetch, name=name, dst=stand_in, line=op.line, depth=op.depth)
                    )
                recent[reg] = stand_in, index
        op.srcs = [recent[s][0] if isinstance(s, Reg) and s in spilled else s for s in op.srcs]
        result.append(op)
        if dst and op.name == "undef":
            op.dst = slots[dst]
            recent.pop(dst, None)
        elif dst:
            op.dst = recent[dst][0] if op.cond != Cond.ALWAYS else Reg(pinned=True)
            recent[dst] = op.dst, index
            result.append(Op("spill", slots[dst], [op.dst], line=op.line, depth=op.depth))
        if len(op.srcs) > 3:  # so many stand-ins must not outlive their use
            recent.clear()
    return result


def _number_slots(spans: dict[Reg, list[Span]]) -> int:
    taken: list[list[Span]] = []
    for slot in (reg for reg in spans if reg.in_frame):
        free = (n for n, used in enumerate(taken) if not _overlap(spans[slot], used))
        slot.home = next(free, len(taken))
        if slot.home == len(taken):
            taken.append([])
        for span in spans[slot]:
            insort(taken[slot.home], span)
    return len(taken)
