"""Register allocation: coalesce copies, choose a file for each value, scan, and spill.

This deals only in the register files. The scheduler later moves what it can to accumulators.
"""

from __future__ import annotations

import math
from bisect import bisect_left, insort
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from vc4rt.compiler.backend.codegen import opcodes
from vc4rt.compiler.backend.codegen.barriers import mark_saves
from vc4rt.compiler.backend.codegen.liveness import blocks_of
from vc4rt.compiler.backend.codegen.machine import (
    FILE_SIZE,
    LANE,
    PHYSICAL,
    TMUS,
    A,
    B,
    Op,
    Reg,
    Source,
)
from vc4rt.qpu.isa import Cond
from vc4rt.qpu.origins import Cause, Origin

# Operation i reads at position 2i and writes at 2i + 1. A span leaves out its end.
Span = tuple[int, int]
_SHORT = 12  # positions; such a value will probably live in an accumulator
_RELOAD_REUSE = 6  # operations for which a reloaded value is kept
_LOG2_TRIP_COUNT = 3  # a loop is taken to run 8 times
_DEEPEST = 7  # loops nested deeper than this count no more
_LONG_LIVED_CLASH = 8  # two operands in one file cost this much more if no accumulator will help
# The cost of rematerialising a value, where that of a spill is 1.
_REMATERIALISATION = {opcodes.LDI: 0.05, opcodes.LDI_LANES: 0.05, opcodes.UNIFORM: 0.2}
_BARRIER_SAVE = 0.25  # the cost, likewise, of one more row in a barrier's two transfers
_FEW_OPERANDS = 3
_FORGET_RELOADS = (opcodes.LABEL, opcodes.CALL, opcodes.BARRIER, opcodes.ENTER_BATCHES)


class Allocation(NamedTuple):
    ops: list[Op]  # on `PHYSICAL` registers and numbered slots
    slots: int
    saves: int  # the most registers that one barrier saves


def allocate(ops: list[Op], available: Sequence[int], always_saves: bool = False) -> Allocation:
    """With ``always_saves``, every barrier is known to change batches, and its cost counts."""
    ops = _coalesce(ops)
    while True:
        mark_saves(ops)
        spans = _live_spans(ops)
        scan = _Scan(ops, spans, available, _BARRIER_SAVE * always_saves)
        if not scan.spilled:
            break
        ops = _spill(ops, scan.spilled)
    slots = _number_slots(ops, spans)
    ops = _renamed(ops, {reg: PHYSICAL[physical] for reg, physical in scan.assigned.items()})
    for op in ops:
        if op.saved:
            op.saved = tuple(PHYSICAL[n] for n in sorted({scan.assigned[reg] for reg in op.saved}))
    return Allocation(ops, slots, max(len(op.saved) for op in ops))


def frequency(op: Op) -> int:
    """Guess how often an operation runs. A cold block outside all loops counts as once."""
    return 1 << _LOG2_TRIP_COUNT * min(max(op.depth + 1, 0), _DEEPEST)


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

    for op in sorted((op for op in ops if op.is_copy), key=frequency, reverse=True):
        if not (isinstance(op.dst, Reg) and isinstance(op.srcs[0], Reg)):
            continue
        small, big = sorted((find(op.dst), find(op.srcs[0])), key=lambda reg: len(spans[reg]))
        free = small.physical is None and big.physical is None and small.pinned == big.pinned
        if free and small is not big and not _overlap(spans[small], spans[big]):
            merged[small], big.rematerialise = big, None
            for span in spans.pop(small):
                insort(spans[big], span)
    return _renamed(ops, {reg: find(reg) for reg in merged})


def _choose_files(ops: list[Op], spans: dict[Reg, list[Span]], in_a: set[Source]) -> dict[Reg, int]:
    """An instruction reads once from each file, and a small immediate takes the place of B."""
    clashes: dict[Reg, list[tuple[Source, int]]] = defaultdict(list)
    at_stake: Counter[Reg] = Counter()
    short = {reg for reg, its in spans.items() if its[-1][1] - its[0][0] <= _SHORT}
    for op in ops:
        if len(op.srcs) == 2 and op.srcs[0] is not op.srcs[1]:
            cost = frequency(op) * (_LONG_LIVED_CLASH if short.isdisjoint(op.srcs) else 1)
            for reg, other in (op.srcs, op.srcs[::-1]):
                if isinstance(reg, Reg):
                    clashes[reg].append((0 if isinstance(other, int) else other, cost))
                    at_stake[reg] += cost
    files: dict[Source, int] = {0: B, LANE: A}
    files |= {reg: reg.physical // FILE_SIZE for reg in spans if reg.physical is not None}
    files |= dict.fromkeys(in_a, A)
    order = sorted((reg for reg in spans if reg not in files), key=lambda reg: -at_stake[reg])
    # Each is followed by those that it clashes with, so that two which share them end up together.
    unplaced = set(order)
    groups = ((reg, *(other for other, _ in clashes[reg])) for reg in order)
    order = [*dict.fromkeys(r for g in groups for r in g if isinstance(r, Reg) and r in unplaced)]
    for _ in range(2):
        for index, reg in enumerate(order):
            costs = [0, 0]
            for other, cost in clashes[reg]:
                if other in files:
                    costs[files[other]] += cost
            files[reg] = files.get(reg, index % 2) if costs[A] == costs[B] else costs[A] > costs[B]
    return {reg: files[reg] for reg in spans}


class _Scan:
    """One attempt to give every value a physical register. Those with none are ``spilled``."""

    def __init__(
        self,
        ops: list[Op],
        spans: dict[Reg, list[Span]],
        available: Sequence[int],
        save_cost: float,
    ) -> None:
        self.assigned: dict[Reg, int] = {}
        self.spilled: set[Reg] = set()
        self._spans = spans = {reg: its for reg, its in spans.items() if not reg.in_frame}
        self._taken: dict[int, list[Span]] = defaultdict(list)
        self._owner: dict[tuple[int, Span], Reg] = {}
        self._spill_weight: dict[Reg, float] = defaultdict(float)
        self._partners: dict[Reg, list[Reg]] = defaultdict(list)  # in copies
        calls: list[Span] = []
        addresses = {op.srcs[0] for op in ops if op.is_copy and op.dst in TMUS}
        saves: Counter[Reg] = Counter()
        for index, op in enumerate(ops):
            for reg in (op.dst, *op.srcs):
                if isinstance(reg, Reg):
                    self._spill_weight[reg] += frequency(op)
            if op.is_copy and isinstance(op.dst, Reg) and isinstance(op.srcs[0], Reg):
                self._partners[op.dst].append(op.srcs[0])
                self._partners[op.srcs[0]].append(op.dst)
            elif isinstance(op.dst, Reg) and op.dst in addresses:
                # A stepped address stays in its register. In one that loaded data has used, it
                # could not be made until that data had arrived.
                steps = (src for src in op.srcs if isinstance(src, Reg) and src in addresses)
                self._partners[op.dst] += steps
            for reg in op.saved:
                saves[reg] += frequency(op)
            if op.opcode is opcodes.CALL:
                calls.append((2 * index + 1, 2 * index + 2))
                result = op.dst.physical if isinstance(op.dst, Reg) else None
                for clobbered in op.clobbers - {result}:
                    self._taken[clobbered].append(calls[-1])
        for reg, its in spans.items():
            saving = _REMATERIALISATION[reg.rematerialise.opcode] if reg.rematerialise else 1
            length = sum(end - start for start, end in its)
            cost = saving * self._spill_weight[reg] - save_cost * saves[reg]
            self._spill_weight[reg] = math.inf if reg.pinned else cost / length
            if reg.physical is not None:
                self._give(reg, reg.physical)

        self._unpacked = {op.srcs[0] for op in ops if op.opcode.unpack}  # these must be in file A
        self._files = _choose_files(ops, spans, self._unpacked)
        self._queues = [
            deque(physical for physical in available if physical // FILE_SIZE == f) for f in (A, B)
        ]
        # Those that outlive a call or are unpacked have the fewest registers, so they go first.
        pending = [reg for reg in spans if reg.physical is None]
        free = {r: (not _overlap(spans[r], calls), r not in self._unpacked) for r in pending}
        pending.sort(key=lambda reg: (free[reg], spans[reg][0]), reverse=True)
        while pending:
            reg = pending.pop()
            if (physical := self._free_register(reg)) is None:
                physical = self._cheapest_register(reg, available)
                pending += [] if physical is None else self._evict(reg, physical)
            if physical is None:
                assert not reg.pinned, "more values are pinned than there are registers"
                self.spilled.add(reg)
            else:
                self._give(reg, physical)

    def _free_register(self, reg: Reg) -> int | None:
        spans, file = self._spans[reg], self._files[reg]
        if reg in self._unpacked:  # as few registers as will do, to leave whole ones for the rest
            return next(
                (n for n in sorted(self._queues[A]) if not _overlap(spans, self._taken[n])), None
            )
        for partner in self._partners[reg]:
            physical = self.assigned.get(partner, 0)
            usable = partner in self.assigned and physical in self._queues[physical // FILE_SIZE]
            if usable and not _overlap(spans, self._taken[physical]):
                return physical
        # Taking registers in rotation leaves the scheduler the fewest false dependencies.
        for queue in self._queues[file], self._queues[1 - file]:
            for _ in range(len(queue)):
                queue.rotate(-1)
                if not _overlap(spans, self._taken[queue[-1]]):
                    return queue[-1]
        return None

    def _give(self, reg: Reg, physical: int) -> None:
        self.assigned[reg] = physical
        for span in self._spans[reg]:
            insort(self._taken[physical], span)
            self._owner[physical, span] = reg

    def _holders(self, reg: Reg, physical: int) -> Iterator[Reg | None]:
        """Yield the values that are in the way, and None for a call."""
        taken = self._taken[physical]
        for start, end in self._spans[reg]:
            index = bisect_left(taken, (end,))
            while index and taken[index - 1][1] > start:
                index -= 1
                yield self._owner.get((physical, taken[index]))

    def _cheapest_register(self, reg: Reg, available: Sequence[int]) -> int | None:
        best, least = None, self._spill_weight[reg]
        for physical in sorted(self._queues[A]) if reg in self._unpacked else available:
            cost = 0.0
            for holder in self._holders(reg, physical):
                if (cost := max(cost, self._spill_weight[holder] if holder else math.inf)) >= least:
                    break
            if cost < least:
                best, least = physical, cost
        return best

    def _evict(self, reg: Reg, physical: int) -> list[Reg]:
        victims = list(dict.fromkeys(filter(None, self._holders(reg, physical))))
        for victim in victims:
            del self.assigned[victim]
            for span in self._spans[victim]:
                del self._taken[physical][bisect_left(self._taken[physical], span)]
        return victims


def _spill(ops: list[Op], spilled: set[Reg]) -> list[Op]:
    """Keep these values in the frame, or rematerialise them, and use short-lived temporaries."""
    slots = {reg: Reg(in_frame=True) for reg in spilled}
    recent: dict[Reg, tuple[Reg, int]] = {}
    result: list[Op] = []
    for index, op in enumerate(ops):
        if op.opcode in _FORGET_RELOADS:
            recent.clear()
        dst = op.dst if isinstance(op.dst, Reg) and op.dst in spilled else None
        if dst and dst.rematerialise:
            continue
        origin = Origin(op.origin.location, Cause.SPILL)
        for reg in op.reads():
            if reg in spilled:
                temporary, used = recent.get(reg, (reg, -math.inf))
                if index - used > _RELOAD_REUSE:
                    temporary = Reg(pinned=True)
                    fetch = reg.rematerialise or Op(opcodes.RELOAD, None, [slots[reg]])
                    opcode = opcodes.REREAD if fetch.uniform else fetch.opcode
                    result.append(
                        replace(fetch, opcode=opcode, dst=temporary, origin=origin, depth=op.depth)
                    )
                recent[reg] = temporary, index
        op.srcs = [recent[s][0] if isinstance(s, Reg) and s in spilled else s for s in op.srcs]
        result.append(op)
        if dst and op.opcode is opcodes.UNDEF:
            op.dst = slots[dst]
            recent.pop(dst, None)
        elif dst:
            op.dst = recent[dst][0] if op.cond != Cond.ALWAYS else Reg(pinned=True)
            recent[dst] = op.dst, index
            result.append(Op(opcodes.SPILL, slots[dst], [op.dst], origin=origin, depth=op.depth))
        if len(op.srcs) > _FEW_OPERANDS:  # so many temporaries must not outlive their use
            recent.clear()
    return result


def _number_slots(ops: list[Op], spans: dict[Reg, list[Span]]) -> int:
    """The lowest numbers, which may be in the VPM, go to the values that are used most densely."""
    uses: Counter[Reg] = Counter()
    for op in ops:
        for reg in (op.dst, *op.srcs):
            if isinstance(reg, Reg) and reg.in_frame:
                uses[reg] += frequency(op)
    taken: list[list[Span]] = []
    for reg in sorted(uses, key=lambda r: sum(end - start for start, end in spans[r]) / uses[r]):
        free = (n for n, used in enumerate(taken) if not _overlap(spans[reg], used))
        reg.slot = next(free, len(taken))
        if reg.slot == len(taken):
            taken.append([])
        for span in spans[reg]:
            insort(taken[reg.slot], span)
    return len(taken)
