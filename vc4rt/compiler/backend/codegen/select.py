"""Instruction selection: IR to machine operations on virtual registers.

A comparison takes no register: it is made anew wherever the flags must hold it. A select is a
copy and a conditional write, into which an operation with no other use is folded.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator

from vc4rt.compiler.backend import ir
from vc4rt.compiler.backend.builder import is_comparison, negation_of
from vc4rt.compiler.backend.codegen import budget, opcodes
from vc4rt.compiler.backend.codegen.calls import Calls, Routine
from vc4rt.compiler.backend.codegen.emitter import Emitter
from vc4rt.compiler.backend.codegen.machine import (
    BATCH,
    BATCH_FRAME,
    BUDGET,
    FRAME,
    LANE,
    R4,
    R5,
    SFUS,
    TMUS,
    Port,
    Reg,
    Source,
    any_lane,
    no_lane,
    opposite,
)
from vc4rt.compiler.backend.codegen.routines import atomics, blocks, rows, stores
from vc4rt.compiler.backend.ir import WORD, Batches, Block, Guard, Loop, Node, Transfer, Value
from vc4rt.qpu.claims import NO_CLAIM
from vc4rt.qpu.executable import UniformKey
from vc4rt.qpu.isa import LANES, Cond
from vc4rt.qpu.origins import Cause, Origin

_TESTS = {
    "eq": ("xor", Cond.ZS),
    "gt": ("max", Cond.CS),
    "ltu": ("sub", Cond.CS),
    "fgt": ("fmax", Cond.CS),
}
_SETS_FLAGS_FREELY = ir.ALU - {"fmul", "mul24"}  # the flags follow the add ALU


class Selector:
    def __init__(self, body: list[Node]) -> None:
        nodes = list(ir.walk(body))
        values = [node for node in nodes if isinstance(node, Value)]
        self.batched = any(isinstance(node, Batches) for node in nodes)
        self.always_saves = any(isinstance(node, Batches) and node.several for node in nodes)
        in_vpm = any(isinstance(value.attr, Transfer) and value.attr.local for value in values)
        self.vpm_is_free = not (in_vpm or self.batched)
        self.metered = budget.needs_meter(body)
        self.units_left: Reg | None = None  # after the loop over them, in metered code
        self.e = Emitter()
        self.e.origin = Origin(cause=Cause.WORK_ITEM_LOOP)
        self._uses = _count_uses(nodes)
        self.calls = Calls(self.e, filter(None, map(self._routine, values)))
        self.uniforms: dict[UniformKey, Reg] = {}
        self.result = Reg()  # of a subroutine
        self._regs: dict[Value, Source] = {}
        self._blocks: dict[Value, list[Reg]] = {}
        self._folded: set[Value] = set()
        self._flags: tuple[Value, int] | None = None  # what they hold, under which condition
        self._flags_used_at = 0
        self._made_at: dict[Value, int] = {}
        self._gathers = 0
        self._body(body)

    def _body(self, body: list[Node]) -> None:
        here = set(body)
        for node in body:
            if isinstance(node, Value) and node.op == "select":
                arm = self._arms(node)[1]
                if (
                    arm in here
                    and (arm.op in ir.ALU or arm.op == "rotate")
                    and self._uses[arm] == 1
                    and not is_comparison(arm)
                ):
                    self._folded.add(arm)
        for node in body:
            if isinstance(node, Value):
                if (self._uses[node] or node.op in ir.EFFECTS) and node not in self._folded:
                    self.e.origin = node.origin or self.e.origin
                    self.e.claim = node.claim
                    self._value(node)
                    self.e.claim = NO_CLAIM
            elif isinstance(node, Loop):
                self._loop(node)
            elif isinstance(node, Guard):
                self._guard(node)
            else:
                self._batches(node)

    def _source(self, value: Value) -> Source:
        match value.op:
            case "const":
                return value.number
            case "pattern":
                return self.e.constant(opcodes.LDI_LANES, _pattern(value))
            case "undef":
                return 0
            case "uniform":
                return self.uniforms.setdefault(value.key, Reg())
            case "lane":
                return LANE
            case "batch":
                return BATCH
            case "frame":
                return BATCH_FRAME if self.batched else FRAME
        return self._regs[value]

    def _copy(self, dst: Reg, value: Value) -> None:
        if value.op == "undef":
            self.e.emit(opcodes.UNDEF, dst)
        else:
            self.e.mov(dst, self._source(value))

    def _value(self, value: Value) -> None:
        e, result = self.e, Reg()
        if is_comparison(value):
            e.mov(result, 0)
            e.mov(result, 1, self._condition(value))
            self._flags_used_at = len(e.ops)
        elif value.op == "select":
            self._select(result, value)
        elif value.op in ir.ALU:
            e.set(result, value.op, *map(self._source, value.args))
            self._made_at[value] = len(e.ops) - 1
        elif value.op == "rotate":
            e.rotate(self._register(value.args[0]), value.args[1].number, result)
        elif value.op == "broadcast":
            self._broadcast(*value.args)
            e.mov(result, R5)
        elif value.op == "vector":
            result = self._blocks[value.args[0]][value.args[1].number]
        elif isinstance(value.attr, Block):
            self._block(value, value.attr)
        elif value.op in ir.SFU:
            e.mov(SFUS[value.op], self._source(value.args[0]))
            e.mov(result, R4)
        elif value.op == "gather":
            self._gathers += 1
            self._request(TMUS[self._gathers % 2], value.args[0])
            e.ops[-1].after_stores = value.attr == ir.AFTER_STORES
            e.emit(opcodes.POP, R4, tmu=TMUS[self._gathers % 2])
            e.mov(result, R4)
        elif value.op == "return":
            e.mov(self.result, self._source(value.args[0]))
        else:
            self._forget_flags()
            if routine := self._routine(value):
                args = [self._source(arg) for arg in value.args if arg.op != "subroutine"]
                staged = [
                    e("mov", arg) if isinstance(arg, int) else arg
                    for arg in args[routine.parameters :]
                ]
                result = self.calls.call(routine, args[: routine.parameters], staged) or result
            elif self.batched:
                e.emit(opcodes.BARRIER)
            self._forget_flags()
        self._regs[value] = result

    def _register(self, value: Value) -> Reg:
        source = self._source(value)
        return source if isinstance(source, Reg) else self.e("mov", source)

    def _broadcast(self, vector: Value, lane: Value) -> None:
        e = self.e
        if lane.op == "const" and lane.number % LANES == 0:
            e.mov(R5, self._source(vector))
        elif lane.op == "const":
            e.rotate(self._register(vector), -lane.number % LANES, R5)
        else:
            e.mov(held := Reg(pinned=True), self._source(vector))  # a reload would spoil r5
            e.set(R5, "sub", 0, self._source(lane))
            e.rotate(held, R5, R5)

    def _block(self, value: Value, block: Block) -> None:
        address, vectors = self._source(value.args[0]), [*map(self._register, value.args[1:])]
        if value.op == "store_block":
            with self.e.because(Cause.SCATTER if block.scatters else Cause.NONE):
                blocks.store(self.e, block, address, vectors)
        elif value.op == "load_block":
            self._blocks[value] = blocks.load(self.e, block, address)
        else:
            self._blocks[value] = blocks.atomic(self.e, block, address, vectors)
        self._forget_flags()

    def _request(self, tmu: Port, address: Value) -> None:
        made = self._made_at.get(address, -1)
        if self._uses[address] == 1 and 0 <= made == len(self.e.ops) - 1:
            request = self.e.ops[made]
            request.dst, request.origin, request.claim = tmu, self.e.origin, self.e.claim
        else:
            self.e.mov(tmu, self._source(address))

    def _routine(self, value: Value) -> Routine | None:
        function: Callable[..., Reg | None]
        match value.op, value.attr:
            case "load", Transfer(scattered=True, uniform=False):
                return Routine(rows.load_scattered, 1)
            case "load", Transfer(local=local, uniform=uniform):
                function = rows.load_one if uniform else rows.load
                return Routine(function, 1, (("vpm_too", local),))
            case "store", Transfer(local=True):
                return Routine(rows.store_local, 2)
            case "store", Transfer(item_bytes=item_bytes, items=1, uniform=uniform):
                function = stores.store_one if uniform else stores.store_items
                return Routine(function, 2, (("item_bytes", item_bytes),))
            case "store", Transfer(item_bytes=item_bytes, items=items):
                return Routine(stores.store_rows, 1, (("item_bytes", item_bytes), ("items", items)))
            case "call", _:
                return Routine(_subroutine, len(value.args) - 1, (("callee", value.args[0].attr),))
            case "atomic", Transfer(operation=operation):
                options = ("operation", operation), ("wanted", self._uses[value] > 0)
                return Routine(atomics.atomic, len(value.args), options)
        return None

    # Flags

    def _forget_flags(self) -> None:
        self._flags, self._flags_used_at = None, len(self.e.ops)

    def _condition(self, truth: Value) -> int:
        """Get a truth value into the flags, and return the condition under which it holds."""
        if negated := negation_of(truth):
            return opposite(self._condition(negated))
        if self._flags is None or self._flags[0] is not truth:
            self._flags = truth, self._test(truth)
        self._flags_used_at = len(self.e.ops)
        return self._flags[1]

    def _test(self, truth: Value) -> int:
        match truth.op, [arg.constant for arg in truth.args]:
            case "eq", [_, 0]:
                return self._flags_of(truth.args[0], Cond.ZS)
            case "gt", [0, _]:
                return self._flags_of(truth.args[1], Cond.NS)
            case "gt", [_, n] if n == WORD:
                return self._flags_of(truth.args[0], Cond.NC)
            case op, _ if op in _TESTS:
                self.e.test(_TESTS[op][0], *map(self._source, truth.args))
                return _TESTS[op][1]
        return self._flags_of(truth, Cond.ZC)

    def _flags_of(self, value: Value, cond: int) -> int:
        made = self._made_at.get(value, -1)
        if made >= self._flags_used_at and value.op in _SETS_FLAGS_FREELY:
            self.e.ops[made].sets_flags = True
        elif value.op == "pattern":
            self.e.emit(opcodes.LDI_LANES, immediate=_pattern(value), sets_flags=True)
        else:
            self.e.test("mov", self._source(value))
        return cond

    def _arms(self, select: Value) -> tuple[Value, Value]:
        """Return the value to start from, best one whose register is free, and the other."""

        def reusable(value: Value) -> int:
            if value.op in ir.LEAVES:
                return 0
            if value.op in ("phi", "select"):
                return 3
            return (
                2 * (value.op not in ir.ALU and value.op != "rotate")
                if self._uses[value] == 1
                else 1
            )

        def made_from(value: Value, other: Value) -> bool:
            return other.op not in ir.LEAVES and other in value.args

        _, yes, no = select.args
        if made_from(no, yes) or (not made_from(yes, no) and reusable(yes) > reusable(no)):
            return yes, no
        return no, yes

    def _select(self, result: Reg, select: Value) -> None:
        base, arm = self._arms(select)
        cond = self._condition(select.args[0]) ^ (arm is not select.args[1])
        self._copy(result, base)
        if arm in self._folded and arm.op == "rotate":
            self.e.rotate(self._register(arm.args[0]), arm.args[1].number, result, cond)
        elif arm in self._folded:
            args = (result if arg is base else self._source(arg) for arg in arm.args)
            self.e.set(result, arm.op, *args, cond=cond)
        else:
            self.e.mov(result, self._source(arm), cond)
        self._flags_used_at = len(self.e.ops)

    # Structure

    def _loop(self, loop: Loop) -> None:
        # Copies at both ends keep phis from overwriting each other; most coalesce away.
        e, carriers = self.e, [Reg() for _ in loop.phis]
        for carrier, phi in zip(carriers, loop.phis, strict=True):
            self._copy(carrier, phi.before)
        # Past the loop, read the copy and let the original die, so the two can share a register.
        made_inside = {
            phi.after: carrier
            for carrier, phi in zip(carriers, loop.phis, strict=True)
            if phi.after not in self._regs and phi.after.op not in ir.LEAVES
        }
        units = budget.unit_counter(loop)
        with e.loop(int(not self.metered) if units else budget.trips(loop)) as top:
            self._forget_flags()
            for carrier, phi in zip(carriers, loop.phis, strict=True):
                self._regs[phi.value] = e("mov", carrier)
            self._body(loop.body)
            e.origin = loop.condition.origin or e.origin
            if units and self.metered:
                self.units_left = carriers[loop.phis.index(units)]
                e.test("or", e("sub", self._source(units.after), 1), BUDGET)
                cond: int = Cond.NC  # neither has run out
            else:
                cond = self._condition(loop.condition)
            for carrier, phi in zip(carriers, loop.phis, strict=True):
                self._copy(carrier, phi.after)
            e.branch(top, any_lane(cond))
        self._regs |= made_inside
        self._forget_flags()

    def _guard(self, guard: Guard) -> None:
        self.e.origin = guard.condition.origin or self.e.origin
        cond, results = self._condition(guard.condition), [Reg() for _ in guard.phis]
        outer = {m.before: self._regs[m.before] for m in guard.phis if m.before in self._regs}
        for result, phi in zip(results, guard.phis, strict=True):
            self._copy(result, phi.before)
        # As past a loop, reading the copy lets the original die.
        for result, phi in zip(results, guard.phis, strict=True):
            if phi.before in outer:
                self._regs[phi.before] = result
        with self.e.cold_block(any_lane(cond)) if guard.cold else self.e.skipping(no_lane(cond)):
            self._body(guard.body)
            self._regs |= outer
            for result, phi in zip(results, guard.phis, strict=True):
                self._copy(result, phi.after)
                self._regs[phi.value] = result
        self._forget_flags()

    def _batches(self, batches: Batches) -> None:
        self.e.origin = origin = Origin(cause=Cause.WORK_ITEM_LOOP)
        self.e.emit(opcodes.ENTER_BATCHES)
        with self.e.loop(trips=0) as top:
            self._forget_flags()
            self._body(batches.body)
            self.e.origin = origin
            self.e.emit(opcodes.LEAVE_BATCHES, target=top)
        self._forget_flags()


def _subroutine(e: Emitter, *arguments: Reg, callee: ir.Subroutine) -> Reg:
    selected = Selector(callee.body)
    for key, argument in zip(callee.parameters, arguments, strict=True):
        e.mov(selected.uniforms.get(key), argument)
    for op in selected.e.ops:
        op.depth += e.depth
        op.origin = op.origin.called_from(e.origin)
    e.ops += selected.e.ops
    return selected.result


def _pattern(value: Value) -> int:
    assert isinstance(value.attr, int)
    return value.attr


def _count_uses(nodes: list[Node]) -> Counter[Value]:
    """Count the uses of each value as data, in a register."""
    uses: Counter[Value] = Counter()

    def tested(truth: Value) -> Iterator[Value]:
        truth = negation_of(truth) or truth
        # A test may be made more than once, so its operands never count as used only once.
        yield from 2 * (truth.args if truth.op in ir.COMPARISONS else (truth,))

    for node in nodes:
        if isinstance(node, Loop | Guard):
            uses.update(tested(node.condition))
            uses.update(value for phi in node.phis for value in (phi.before, phi.after))
    for node in reversed(nodes):
        if isinstance(node, Value) and (uses[node] or node.op in ir.EFFECTS):
            if is_comparison(node):
                uses.update(tested(node))
            elif node.op == "select":
                uses.update((*tested(node.args[0]), *node.args[1:]))
            else:
                uses.update(node.args)
    return uses
