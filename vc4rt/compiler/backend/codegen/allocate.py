"""Register allocation: coalesce copies, choose a file for each value, scan, and spill.

This deals only in the register files. The scheduler later moves what it can to accumulators.
"""

from __future__ import annotations

import math
from bisect import bisect_left, insort
from collections import Counter, defaultdict, deque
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
    return 1 << 3 * min(max(op.depth + 1, 0), 7)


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
    for start, end in few:
        if (index := bisect_left(many, (end,))) and many[index - 1][1] > start:
            return True
    return False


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
    clashes: dict[Reg, list[tuple[Source, int]]] = defaultdict(list)
    at_stake: Counter[Reg] = Counter()
    short = {reg for reg, its in spans.items() if its[-1][1] - its[0][0] <= _SHORT}
    for op in ops:
        if len(op.srcs) == 2 and op.srcs[0] is not op.srcs[1]:
            cost = weight(op) * (8 if short.isdisjoint(op.srcs) else 1)
            for reg, other in (op.srcs, op.srcs[::-1]):
                if isinstance(reg, Reg):
                    clashes[reg].append((0 if isinstance(other, int) else other, cost))
                    at_stake[reg] += cost
    files: dict[Source, int] = {0: B, LANE: A}
    files |= {reg: reg.home // FILE_SIZE for reg in spans if reg.home is not None}
    order = sorted((reg for reg in spans if reg.home is None), key=lambda reg: -at_stake[reg])
    for _ in range(2):
        for index, reg in enumerate(order):
            costs = [0, 0]
            for other, cost in clashes[reg]:
                if other in files:
                    costs[files[other]] += cost
            files[reg] = files.get(reg, index % 2) if costs[A] == costs[B] else costs[A] > costs[B]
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
        self._partners: dict[Reg, list[Reg]] = defaultdict(list)  # in copies
        calls: list[Span] = []
        for index, op in enumerate(ops):
            for reg in (op.dst, *op.srcs):
                if isinstance(reg, Reg):
                    self._worth[reg] += weight(op)
            if op.is_copy and isinstance(op.dst, Reg) and isinstance(op.srcs[0], Reg):
                self._partners[op.dst].append(op.srcs[0])
                self._partners[op.srcs[0]].append(op.dst)
            if op.name == "call":
                calls.append((2 * index + 1, 2 * index + 2))
                for home in op.attr[1] - {op.dst.home if isinstance(op.dst, Reg) else None}:
                    self._taken[home].append(calls[-1])
        for reg, its in spans.items():
            saving = 1 if reg.remake is None else 0.05 if reg.remake.name == "ldi" else 0.2
            length = sum(end - start for start, end in its)
            self._worth[reg] *= math.inf if reg.pinned else saving / length
            if reg.home is not None:
                self._give(reg, reg.home)

        self._files = _choose_files(ops, spans)
        self._queues = [deque(home for home in homes if home // FILE_SIZE == f) for f in (A, B)]
        # Those that outlive a call have the fewest homes to choose from, so they go first.
        pending = [reg for reg in spans if reg.home is None]
        pending.sort(key=lambda reg: (not _overlap(spans[reg], calls), spans[reg][0]), reverse=True)
        while pending:
            reg = pending.pop()
            if (home := self._free_home(reg)) is None:
                home = self._cheapest_home(reg, homes)
                pending += [] if home is None else self._evict(reg, home)
            if home is None:
                assert not reg.pinned, "more values are pinned than there are registers"
                self.spilled.add(reg)
            else:
                self._give(reg, home)

    def _free_home(self, reg: Reg) -> int | None:
        spans, file = self._spans[reg], self._files[reg]
        for partner in self._partners[reg]:
            home = self.homes.get(partner, 0)
            usable = partner in self.homes and home in self._queues[home // FILE_SIZE]
            if usable and not _overlap(spans, self._taken[home]):
                return home
        # Taking homes in rotation leaves the scheduler the fewest false dependencies.
        for queue in self._queues[file], self._queues[1 - file]:
            for _ in range(len(queue)):
                queue.rotate(-1)
                if not _overlap(spans, self._taken[queue[-1]]):
                    return queue[-1]
        return None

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

    def _cheapest_home(self, reg: Reg, homes: Sequence[int]) -> int | None:
        best, least = None, self._worth[reg]
        for home in homes:
            cost = 0.0
            for holder in self._holders(reg, home):
                if (cost := max(cost, self._worth[holder] if holder else math.inf)) >= least:
                    break
            if cost < least:
                best, least = home, cost
        return best

    def _evict(self, reg: Reg, home: int) -> list[Reg]:
        victims = list(dict.fromkeys(filter(None, self._holders(reg, home))))
        for victim in victims:
            del self.homes[victim]
            for span in self._spans[victim]:
                del self._taken[home][bisect_left(self._taken[home], span)]
        return victims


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
