"""Control flow for a tile: branches that the ids decide vanish, and loops unroll or are counted."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from vc4rt.compiler.backend import ir
from vc4rt.compiler.backend.analysis.accesses import accesses_of
from vc4rt.compiler.backend.analysis.uniformity import Uniformity
from vc4rt.compiler.backend.ir import Value
from vc4rt.compiler.backend.lowering.control import ControlFlow, variables_of
from vc4rt.compiler.backend.lowering.integers import Limbs
from vc4rt.compiler.backend.lowering.lanes import Lanes, Variable, waiting
from vc4rt.compiler.backend.tiling import ranges
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.induction import LoopAnalysis, Trips
from vc4rt.compiler.backend.tiling.ir import LEAVES
from vc4rt.compiler.llvm.flow import Flow, Loop, Node
from vc4rt.compiler.llvm.module import Block, Instruction
from vc4rt.signature import AddressSpace

# Sizes are in LLVM instructions.
_SKIP_THRESHOLD = 24
_ACCESS_SIZE = 4
_LONGEST_BODY = 8_000  # times the vectors, after partial unrolling
_OPEN_ENDED_LOOP = 600  # how far one of unknown length is unrolled, in the hope that it ends
_SHORT_LOOP = 640  # times the vectors: one of known length is then unrolled whatever it does


class Unrolling(NamedTuple):
    budget: int  # the size, times the vectors, up to which a loop that indexes arrays unrolls fully
    factor: int = 1  # for other innermost loops of known length


@dataclass
class Chances:
    """Which other choices would change anything."""

    over_budget: bool = False
    counted: bool = False
    interior: bool = False
    recomputed: bool = False
    indexed: frozenset[str] = frozenset()  # private arrays in registers, with a varying index


class TileLanes(Lanes):
    def __init__(self, b: TileBuilder) -> None:
        super().__init__(b)
        self.b: TileBuilder = b
        self._occupied: list[Value] = []

    def is_occupied(self) -> bool:
        """Whether some element is sure to be running."""
        return self.mask.op in ("const", "table") or self.mask in self._occupied

    @contextmanager
    def occupied(self, mask: Value) -> Iterator[None]:
        self._occupied.append(mask)
        yield
        self._occupied.pop()

    @contextmanager
    def skipping_unless(self, condition: Value) -> Iterator[None]:
        known = condition.op == "table" or condition in self._occupied
        with super().skipping_unless(self.b.true if known else condition), self.occupied(condition):
            yield

    def within(self, mask: Value) -> Value:
        """Return what a mask comes to in code that is skipped unless it holds somewhere."""
        dynamic, static = self.b.split_mask(mask)
        return mask if self.b.width(dynamic) else static


class TileControl(ControlFlow):
    def __init__(
        self,
        lanes: TileLanes,
        flow: Flow,
        uniformity: Uniformity,
        values: dict[str, Limbs],
        private_changes: Callable[[Loop], Iterable[Variable]],
        unrolling: Unrolling,
    ) -> None:
        super().__init__(lanes, flow, uniformity, values, private_changes)
        self._lanes: TileLanes = lanes
        self._b: TileBuilder = lanes.b
        self._vectors = self._b.items // 16
        self._budget, self._factor = unrolling
        self._made = {i.name: i for block in flow.blocks.values() for i in block.phis + block.body}
        self._lowered = 0  # instructions so far
        self._rolled: set[Loop] = set()
        self._traits: dict[Node, tuple[int, bool, bool]] = {}
        self._outliving: dict[Loop, dict[str, None]] = {loop: {} for loop in flow.loops}
        for name, _, user in self._uses():
            if name in flow.defined_in and not self._is_kept_for(name, user):
                for loop in flow.loops_left(flow.defined_in[name], user):
                    self._outliving[loop][name] = None
        self.chances = Chances()

    # Branches

    def _run(self, node: Node, known_mask: Value | None, mask_if_run: Value | None = None) -> None:
        b, lanes, content = self._b, self._lanes, node.content
        entries = content.headers if isinstance(content, Loop) else [content.name]
        masks = [lanes.take(waiting(entry)) for entry in entries]
        mask = known_mask or reduce(lambda x, y: b("or", x, y), masks)
        if isinstance(content, Block):
            self._take_phis(content)
        if mask is b.false:
            return
        guarded = not known_mask and self._is_worth_skipping(node, mask)
        with lanes.skipping_unless(mask if guarded else b.true):
            if guarded:
                mask = lanes.within(mask_if_run or mask)
            with lanes.occupied(mask if guarded else b.true):
                if isinstance(content, Block):
                    self._lowered += len(content.body)
                    self._run_block(content, mask)
                else:
                    self._run_loop(content, mask, masks if len(masks) > 1 else [mask])
                for inner in node.dominated:
                    together = self._is_entered_by_all_or_none(inner.content, node)
                    self._run(inner, mask if inner.inevitable else None, mask if together else None)

    def _is_worth_skipping(self, node: Node, mask: Value) -> bool:
        """What a guard stores to local memory is hidden behind its phis, so few have guards."""
        size, stores_local, meets = self._traits_of(node)
        if stores_local:
            return meets and self._lanes.within(mask) is not mask
        return size >= _SKIP_THRESHOLD

    def _traits_of(self, node: Node) -> tuple[int, bool, bool]:
        """Return a subtree's size, whether it stores to local memory, and if it has a barrier."""
        if node not in self._traits:
            content = node.content
            blocks = content.blocks.values() if isinstance(content, Loop) else [content]
            body = [made for block in blocks for made in block.body]
            accesses = [access for made in body for access in accesses_of(made)]
            spaces = {access.pointer.type.space for access in accesses if access.writes}
            size = _size(body) + _ACCESS_SIZE * len(accesses)
            size += _SKIP_THRESHOLD * (isinstance(content, Loop) or AddressSpace.GLOBAL in spaces)
            own = size, AddressSpace.LOCAL in spaces, any(i.detail == "barrier" for i in body)
            sizes, stores, barriers = zip(own, *map(self._traits_of, node.dominated), strict=True)
            self._traits[node] = sum(sizes), any(stores), any(barriers)
        return self._traits[node]

    # Loops

    def _run_loop(self, loop: Loop, mask: Value, header_masks: list[Value]) -> None:
        if len(loop.headers) > 1:
            with self._skipping_unless(mask, loop):
                super()._run_loop(loop, mask, header_masks)
            return
        if not self._unroll(loop, mask, self._analyse(loop)):
            self._roll(loop, mask)
        self._forget_phis(loop.headers[0])

    @contextmanager
    def _skipping_unless(self, mask: Value, loop: Loop) -> Iterator[None]:
        """Guard a loop alone. What later blocks use of its values comes out through the guard."""
        lanes = self._lanes
        with lanes.skipping_unless(mask):
            yield
            results = {
                Variable("result", name, part): limb
                for name in self._outliving[loop]
                for part, limb in enumerate(self._values.get(name, ()))
                if limb.op not in LEAVES
            }
            lanes.variables.update(results)
        for key in results:
            self._values[key.name] = limbs = list(self._values[key.name])
            limbs[key.part] = lanes.take(key)

    def _analyse(self, loop: Loop) -> LoopAnalysis:
        self.block, value = loop.headers[0], self._instructions.value
        return LoopAnalysis(self._b, self._flow, self._made, loop, value, self._phi_value)

    def _partial_factor(self, loop: Loop, trips: Trips | None) -> int:
        innermost = all(self._flow.loop_of[name] is loop for name in loop.blocks)
        if not (trips and trips.exact and innermost):
            return 1
        self.chances.counted = True
        size = self._vectors * sum(len(block.body) for block in loop.blocks.values())
        return max(min(self._factor, trips.most // 2, _LONGEST_BODY // size), 1)

    def _phi_value(self, phi: Instruction) -> Limbs:
        return [self._lanes.get(key) for key in variables_of("phi", phi.name, phi.type)]

    def _iterate(self, loop: Loop, mask: Value) -> Value:
        """Lower the body once, and return the mask for the next iteration."""
        header, latch = loop.headers[0], self._uniformity.latch(loop)
        self._run(loop.roots[0], mask)
        if not latch:
            return self._lanes.take(waiting(header))
        self.block = latch
        return self._targets(loop.blocks[latch].body[-1])[header]

    def _leave_together(self, loop: Loop, mask: Value) -> None:
        self._lanes.mask = mask
        self._go_to(loop.exits()[0][1], self._b.true)

    def _unroll(self, loop: Loop, mask: Value, analysis: LoopAnalysis) -> bool:
        """Try to unroll a loop fully. If that fails, leave no trace."""
        b, lanes, latch = self._b, self._lanes, self._uniformity.latch(loop)
        indexes, trips = self._indexes_arrays(loop), analysis.trips
        room = (self._budget if indexes else _SHORT_LOOP if trips else 0) // self._vectors
        size = sum(len(block.body) for block in loop.blocks.values())
        if trips and trips.most == 1:
            room = ir.WORD
        elif loop in self._rolled or not room or (trips and trips.most * size > 2 * room):
            self.chances.over_budget |= indexes
            return False
        take_back, variables, start = b.mark(), lanes.variables.copy(), self._lowered
        running, count = mask, 0
        while self._lowered - start <= room:
            again, count = self._iterate(loop, running), count + 1
            if again is b.false or (trips and count == trips.most):
                if latch:
                    self._leave_together(loop, mask)
                return True
            open_ended = not trips and b.split_mask(again)[0] is not b.true
            hopeless = open_ended and self._lowered - start > _OPEN_ENDED_LOOP
            if hopeless or (latch and again is not b.true):
                break
            running = mask if latch else again
        else:
            self.chances.over_budget |= indexes
        take_back()
        lanes.variables, self._lowered = variables, start
        self._rolled.add(loop)
        return False

    def _indexes_arrays(self, loop: Loop) -> bool:
        """Whether a local or a private address is computed from the loop's phis."""
        phis = {phi.name for phi in loop.blocks[loop.headers[0]].phis}
        pending = [
            access.pointer.value
            for block in loop.blocks.values()
            for made in block.body
            for access in accesses_of(made)
            if access.pointer.type.space in (AddressSpace.LOCAL, AddressSpace.PRIVATE)
        ]
        seen = set()
        while pending:
            name = pending.pop()
            if isinstance(name, str) and name not in seen:
                seen.add(name)
                inside = self._flow.defined_in.get(name) in loop.blocks
                if inside and not any(accesses_of(self._made[name])):
                    pending += self._made[name].names()
        return not phis.isdisjoint(seen)

    def _roll(self, loop: Loop, entry_mask: Value) -> None:
        b, lanes, analysis = self._b, self._lanes, self._analyse(loop)
        trips, factor = analysis.trips, self._partial_factor(loop, analysis.trips)
        latch, exits = self._uniformity.latch(loop), [target for _, target in loop.exits()]
        together = bool(latch or (trips and trips.exact))
        changed = [*self._kept_by[loop], *self._private_changes(loop)]
        for name in loop.headers + ([] if latch else exits):
            changed += [waiting(name)] * (name in exits)
            for phi in self._flow.blocks[name].phis:
                changed += variables_of("phi", phi.name, phi.type)
        with self._skipping_unless(entry_mask, loop):
            mask, left_earlier = lanes.within(entry_mask), [lanes.get(waiting(e)) for e in exits]
            dynamic, static = b.split_mask(mask)
            with lanes.repeating(changed) as repeat:
                repeat.trips = trips.most // factor if trips else 0
                counter = self._count(repeat, analysis, factor)
                running = None if together else b.carry(repeat, dynamic, nonzero_bits=1)
                inside = b("and", running.value, static) if running else mask
                with lanes.occupied(inside):
                    for _ in range(factor):
                        repeat.condition = self._iterate(loop, inside)
                if running:
                    still, among = b.split_mask(repeat.condition)
                    running.after = still if among is static else repeat.condition
                elif trips and trips.exact:
                    repeat.condition = b.nonzero(b("sub", counter, repeat.trips - 1))
                else:  # idle elements may have loaded anything
                    repeat.condition = b("and", repeat.condition, mask)
            with lanes.occupied(mask):
                for _ in range(trips.most % factor if trips else 0):
                    self._iterate(loop, mask)
            lanes.take(waiting(loop.headers[0]))
            if latch:
                self._leave_together(loop, mask)
            elif together:
                lanes.variables[waiting(exits[0])] = b("or", left_earlier[0], mask)
            self._forget_phis(loop.headers[0])

    def _count(self, repeat: ir.Loop, analysis: LoopAnalysis, factor: int) -> Value:
        """Number the iterations, and give each induction variable in terms of that number."""
        b, trips = self._b, analysis.trips
        reach = ranges.unless_wrapped(0, repeat.trips - 1) if trips else ranges.ANY
        counter = b.carry(repeat, b.false, width=0, range_=reach)
        counter.after = b("add", counter.value, 1)
        for induction in analysis.inductions:
            step = b("mul", induction.step[0], factor)
            if step.op == "const":
                progress = b("mul", counter.value, step)
            else:
                total = b.carry(repeat, b.false, -b.alignment(step) & ir.WORD, width=0)
                progress, total.after = total.value, b("add", total.value, step)
            low, *high = variables_of("phi", induction.phi.name, induction.phi.type)
            self._lanes.variables[low] = b("add", induction.start[0], progress)
            if high and trips and induction.is_narrow(b, trips.most):
                self._lanes.variables[high[0]] = b.false
        return counter.value


def _size(body: list[Instruction]) -> int:
    return sum((i.type.count or 1) * (16 if i.opcode.endswith(("div", "rem")) else 1) for i in body)
