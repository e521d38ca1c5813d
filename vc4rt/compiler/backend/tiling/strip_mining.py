"""Turns the work for a tile into loops over strips of it, so that the code holds just one strip.

Each region between barriers gets a loop of its own, as in PoCL. What one region passes to a later
one is computed again if it comes from the ids, and otherwise waits in the frame.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import numpy as np

from vc4rt.compiler.backend.ir import WORD, Guard, Loop, Node, Phi, Transfer, Value, operands, walk
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.ir import ARITHMETIC, LEAVES, UnsuitableError
from vc4rt.compiler.backend.tiling.rewriter import Rewriter, dependants
from vc4rt.compiler.backend.tiling.separation import (
    defined_in,
    has_barrier,
    is_separable,
    is_shared,
    unsteady_reads,
    values_in,
)
from vc4rt.qpu.claims import OWN_MEMORY, Claim

_MOST_RECOMPUTED = 16  # operations


def can_strip_mine(body: list[Node]) -> bool:
    """Whether nothing passes in registers, between work-items or from one tile to the next."""
    moves = any(value.op in ("shuffle", "pick", "update") for value in values_in(body))
    return not moves and isinstance(body[-1], Loop)


def strip_mine(
    b: TileBuilder, body: list[Node], strip: int, frame_bytes: int
) -> tuple[list[Node], int]:
    """Return the new body, and the bytes of frame that it needs in all."""
    if not can_strip_mine(body):
        raise UnsuitableError("its work-items pass data to each other in registers")
    mining = _StripMining(b, body, strip, frame_bytes)
    result = mining.run(body)
    b.items = strip
    return result, mining.frame_bytes


@dataclass(eq=False)
class _Region:
    nodes: list[Node] = field(default_factory=list)
    copies: list[tuple[Value, Value]] = field(default_factory=list)  # to a phi, at its end
    condition: Value | None = None  # of the loop or guard that is tested after it

    def uses(self) -> Iterator[Value]:
        yield from (value for node in walk(self.nodes) for value in operands(node))
        yield from (value for _, value in self.copies)
        yield from filter(None, [self.condition])


class _StripMining(Rewriter):
    """It builds what the strips share. A value that they cannot share is *private*."""

    def __init__(self, b: TileBuilder, body: list[Node], strip: int, frame_bytes: int) -> None:
        super().__init__(b)
        self.strip, self.items, self.frame_bytes = strip, b.items, frame_bytes
        self._tiles = next(node for node in body if isinstance(node, Loop))
        self._whole = is_separable(b, self._tiles.body)
        self._plans: dict[Loop | Guard, list[_Region | Loop | Guard]] = {}
        self._regions: list[_Region] = []
        self._plan(self._tiles)
        inner: list[Node] = [
            n for region in self._regions for n in region.nodes if not isinstance(n, Value)
        ]
        # No store comes before a plain gather, so a uniform one is made once, ahead of the strips.
        ordered = {
            v for v in values_in(body) if is_shared(v) and (v.op, v.attr) != ("gather", None)
        }
        seeds = ordered | {value for value in defined_in(body) if b.width(value)}
        self.private = dependants(body, seeds | defined_in(inner))
        self.slots: dict[Value, int] = {}
        for nest in self._plans:
            self._connect(nest)
        for region in self._regions:
            own = defined_in(region.nodes)
            for value in region.uses():
                if value in self.private and value not in own and not self._is_cheap(value):
                    self._give_slot(value)
        for region in self._regions:
            self._check_reads(region)
        self.widened = dependants(body, set(self.slots))

    def _check_reads(self, region: _Region) -> None:
        """What an idle strip reads must not reach a later region, or be the address of a load."""
        b = self.b
        unsteady = dependants(region.nodes, unsteady_reads(b, region.nodes) & self.private)
        kept = [*self.slots, *(value for _, value in region.copies)]
        loads = (value for value in values_in(region.nodes) if value.op in ("gather", "load"))
        trusted = [value for value in kept if not b.width(value)]
        trusted += [load.args[0] for load in loads if not b.width(load.args[1])]
        if not unsteady.isdisjoint(trusted):
            raise UnsuitableError("its strips would disagree about a word that one stores to")

    def _plan(self, nest: Loop | Guard) -> None:
        """Cut a body into regions, and the loops and guards with barriers that stand between."""
        plan = self._plans[nest] = [region := _Region()]
        self._regions.append(region)
        for node in nest.body:
            if self._whole or not has_barrier([node]):
                region.nodes.append(node)
                continue
            if isinstance(node, Loop | Guard):
                plan.append(node)
                self._plan(node)
            plan.append(region := _Region())
            self._regions.append(region)

    def _connect(self, outer: Loop | Guard) -> None:
        """Have the regions around each inner nest set its private phis and test its condition."""
        plan = self._plans[outer]
        for before, nest in pairwise(plan):
            if isinstance(nest, _Region):
                continue
            last = self._plans[nest][-1]
            assert isinstance(before, _Region) and isinstance(last, _Region)
            phis = [phi for phi in nest.phis if phi.value in self.private]
            for phi in phis:
                self._give_slot(phi.value)
                before.copies.append((phi.value, phi.before))
                last.copies.append((phi.value, phi.after))
            if nest.condition in self.private or nest.condition.op == "table":
                (last if isinstance(nest, Loop) else before).condition = nest.condition
            if isinstance(nest, Loop):
                inside = set(walk([nest]))
                later = (v for n in walk(self._tiles.body) if n not in inside for v in operands(n))
                if not {phi.value for phi in phis}.isdisjoint(later):
                    raise UnsuitableError("a loop's phi is used after it has been overwritten")

    def _give_slot(self, value: Value) -> None:
        if value not in self.slots:
            self.slots[value] = self.frame_bytes
            self.frame_bytes += 4 * self.items

    def _is_cheap(self, value: Value) -> bool:
        pending, count = [value], 0
        while pending and count <= _MOST_RECOMPUTED:
            if (value := pending.pop()) in self.private:
                if value.op not in ARITHMETIC - {"call"}:
                    return False
                pending, count = pending + list(value.args), count + 1
        return not pending

    # Building

    def loop(self, old: Loop) -> None:
        shared = Loop(old.condition, [], self._shared_phis(old), old.trips)
        with self.b.inside(loop := self.enter(shared)):
            tested = self._run_plan(old)
            shared.condition = self.b.false if tested else old.condition
            self.leave(shared, loop)
            loop.condition = tested or loop.condition

    def _shared_phis(self, nest: Loop | Guard) -> list[Phi]:
        return [phi for phi in nest.phis if phi.value not in self.private]

    def _run_plan(self, nest: Loop | Guard) -> Value | None:
        """Return what the last region tested, if anything."""
        b, tested = self.b, None
        for step in self._plans[nest]:
            if isinstance(step, _Region):
                tested = self._run_region(step)
                if not self._whole:
                    b.effect("barrier")  # no later pass may let one vector run ahead
            elif isinstance(step, Loop):
                self.loop(step)
            else:
                with b.inside(
                    guard := Guard(tested or self.get(step.condition), chance=step.chance)
                ):
                    self._run_plan(step)
                for phi in self._shared_phis(step):
                    self.new[phi.value] = b.result(guard, self.get(phi.before), self.get(phi.after))
        return tested

    def _run_region(self, region: _Region) -> Value | None:
        b, count = self.b, self.items // self.strip
        own = [node for node in region.nodes if node in self.private or not isinstance(node, Value)]
        self.nodes([n for n in region.nodes if isinstance(n, Value) and n not in self.private])
        loop = Loop(b.false, trips=count)
        counter = b.carry(loop, b.false, width=0, range_=(0, count - 1))
        with b.narrowed(self.strip), b.inside(loop):
            index = b("add", b("mul", counter.value, self.strip), b.table(np.arange(self.strip)))
            strip = _Strip(self, index)
            strip.run_region(region, own)
            tested = region.condition and b.carry(loop, b.false, nonzero_bits=1)
            if tested and region.condition:
                tested.after = b("or", tested.value, strip.get(region.condition))
            counter.after = b("add", counter.value, 1)
            loop.condition = b.nonzero(b("sub", counter.after, count))
        return tested.after if tested else None


class _Strip(Rewriter):
    def __init__(self, shared: _StripMining, index: Value) -> None:
        super().__init__(shared.b)
        self._shared, self._index = shared, index

    def run_region(self, region: _Region, nodes: list[Node]) -> None:
        b, slots, own = self.b, self._shared.slots, defined_in(region.nodes)
        effect = partial(b.effect, attr=Transfer(), claim=Claim(OWN_MEMORY))
        for value in sorted((slots.keys() & region.uses()) - own, key=slots.__getitem__):
            self.new[value] = effect("load", self._address(value), b.true)
            self.new[value].nonzero_bits = value.nonzero_bits
            b.facts[self.new[value]].range = b.range(value)
        self.nodes(nodes)
        stores = [(value, value) for value in slots if value in own]
        stores += [(phi, value) for phi, value in region.copies if value is not phi]
        for slot, value in stores:
            if (word := self.get(value)) is not b.undef:
                effect("store", self._address(slot), b.true, word)

    def _address(self, value: Value) -> Value:
        b = self.b
        frame = b("add", b.leaf("frame", nonzero_bits=WORD - 3), self._shared.slots[value])
        return b("add", frame, b("shl", self._index, 2))

    def get(self, old: Value) -> Value:
        if old in self.new:
            return self.new[old]
        if old.op == "table":
            return self.b.lookup(self.b.attached(old), self._index)
        if old.op in LEAVES or old not in self._shared.private:
            return self._shared.get(old)
        return self.value(old)

    def phi_width(self, old: Value) -> int:
        return self.b.items if self.b.width(old) or old in self._shared.widened else 0
