"""Code generation for a whole kernel: the prologue, the passes in order, and the epilogue."""

from __future__ import annotations

import math
from collections import Counter

from vc4rt.compiler.backend.codegen import budget, opcodes, vpm
from vc4rt.compiler.backend.codegen.allocate import allocate, frequency
from vc4rt.compiler.backend.codegen.emitter import Emitter
from vc4rt.compiler.backend.codegen.expand import expand
from vc4rt.compiler.backend.codegen.link import link
from vc4rt.compiler.backend.codegen.machine import (
    BATCH,
    BATCH_FRAME,
    BUDGET,
    FRAME,
    HOST_INTERRUPT,
    LAST_BATCH,
    LINK,
    PHYSICAL,
    RESUME,
    STREAM,
    Op,
    Reg,
)
from vc4rt.compiler.backend.codegen.opcodes import Opcode
from vc4rt.compiler.backend.codegen.regions import regions_of
from vc4rt.compiler.backend.codegen.routines.stores import store_one
from vc4rt.compiler.backend.codegen.select import Selector
from vc4rt.compiler.backend.inspector import Inspector
from vc4rt.compiler.backend.ir import WORD, Node
from vc4rt.errors import BuildError, ErrorCode
from vc4rt.qpu import claims, hazards
from vc4rt.qpu.executable import Code, Uniform
from vc4rt.qpu.isa import SEMAPHORE_DECREMENT, BranchCond, encode_all
from vc4rt.qpu.origins import Cause, Origin

_SHARED_CONSTANTS = 20
_OVERHEAD = Origin(cause=Cause.WORK_ITEM_LOOP)


def compile_body(body: list[Node], private_bytes: int, inspect: Inspector) -> Code:
    code = generate(Selector(body), private_bytes, inspect)
    if found := hazards.check(code.instructions):
        message = f"internal error: the compiler made code with a hazard: {found[0]}"
        raise BuildError(ErrorCode.BUILD_PROGRAM_FAILURE, message)
    return code


def generate(selected: Selector, private_bytes: int, inspect: Inspector) -> Code:
    meter = {BUDGET} if selected.metered else set()
    reserved = {LINK, STREAM, FRAME} | meter
    if selected.batched:
        reserved |= {BATCH, LAST_BATCH, BATCH_FRAME, RESUME}
    ops = _with_prologue_and_epilogue(selected)
    inspect.ops("select", ops)
    available = [number for number, reg in enumerate(PHYSICAL) if reg not in reserved]
    allocation = allocate(ops, available, selected.always_saves)
    inspect.ops("registers", allocation.ops, allocated=True)
    expanded = expand(allocation, private_bytes, vpm.OWN_ROWS if selected.vpm_is_free else 0)
    inspect.ops("allocate", expanded.ops, allocated=True, expanded=True)
    routines = {
        routine.entry: budget.price(routine.ops, {}, selected.metered)
        for routine in selected.calls.shared.values()
    }
    prices = {entry: routine.milliseconds for entry, routine in routines.items()}
    priced = budget.price(expanded.ops, prices, selected.metered)
    regions = regions_of(priced.ops, reserved)
    linked = link(regions, [regions_of(routine.ops, meter) for routine in routines.values()])
    microseconds = min(math.ceil(1000 * priced.milliseconds), WORD)
    return Code(
        encode_all(linked.instructions),
        tuple(expanded.uniforms),
        expanded.frame_bytes,
        source_map=linked.source_map.pack(),
        claims=claims.pack(linked.claims),
        unit_microseconds=0 if selected.metered else microseconds,
    )


def _with_prologue_and_epilogue(selected: Selector) -> list[Op]:
    def uniform(kind: Uniform) -> Reg:
        return selected.uniforms.setdefault((kind, 0), Reg())

    start, end = Emitter(), Emitter()
    start.origin = end.origin = _OVERHEAD
    if selected.units_left:
        start.emit(opcodes.UNIFORM, BUDGET, uniform=(Uniform.BUDGET, 0))
        end.test("mov", selected.units_left)
        with end.cold_block(BranchCond.ANY_ZC):
            _report(end, Uniform.UNITS_LEFT_AT, selected.units_left)
    _finish(end, uniform(Uniform.QPU_INDEX), uniform(Uniform.QPU_COUNT))
    items = uniform(Uniform.GROUP_ITEMS) if selected.batched else None
    for key, reg in selected.uniforms.items():
        start.emit(opcodes.UNIFORM, reg, uniform=key)
        reg.rematerialise = start.ops[-1]
    if items:
        start.set(LAST_BATCH, "shr", start("sub", items, 1), 4)
    return start.ops + _share_constants(selected.e.ops) + end.ops


def _finish(e: Emitter, index: Reg, count: Reg) -> None:
    """The firmware takes the first interrupt for the end, so QPU 0 waits for the others.

    It then leaves the token, by which the host knows that the firmware was right.
    """
    e.test("mov", index)
    with e.cold_block(BranchCond.ALL_ZS):
        e.set(left := e.reg(), "sub", count, 1, sets_flags=True)
        with e.skipping(BranchCond.ALL_ZS), e.loop() as wait:
            e.set(left, "sub", left, 1, sets_flags=True)
            e.emit(opcodes.SEMAPHORE, immediate=SEMAPHORE_DECREMENT)
            e.branch(wait, BranchCond.ANY_ZC)
        _report(e, Uniform.TOKEN_AT, _late(e, Uniform.TOKEN))
        e.mov(HOST_INTERRUPT, 1)
        e.emit(opcodes.END)
    e.emit(opcodes.SEMAPHORE, immediate=0)
    e.emit(opcodes.END)


def _late(e: Emitter, kind: Uniform) -> Reg:
    """Read a uniform where it is needed, so that it takes no register from the kernel."""
    e.emit(opcodes.REREAD, value := e.reg(), uniform=(kind, 0))
    return value


def _report(e: Emitter, address: Uniform, word: Reg) -> None:
    e.pinned = True  # a reload needs the mutex
    store_one(e, _late(e, address), e("mov", word), item_bytes=4)
    e.pinned = False


def _share_constants(ops: list[Op]) -> list[Op]:
    """Load the most used constants once, at the start: a load takes a whole instruction."""
    loads = {
        op.dst: (op.opcode, op.immediate)
        for op in ops
        if op.opcode.whole_instruction and isinstance(op.dst, Reg) and op.dst.rematerialise
    }
    uses: Counter[tuple[Opcode, int]] = Counter()
    for op in ops:
        if op.dst in loads and op.depth > 0:
            uses[loads[op.dst]] += frequency(op)
    first = {key: Reg() for key, _ in uses.most_common(_SHARED_CONSTANTS)}
    for (opcode, bits), reg in first.items():
        reg.rematerialise = Op(opcode, reg, immediate=bits, origin=_OVERHEAD)
    shared = {reg: first[key] for reg, key in loads.items() if key in first}
    for op in ops:
        op.srcs = [shared.get(src, src) if isinstance(src, Reg) else src for src in op.srcs]
    definitions = [reg.rematerialise for reg in first.values() if reg.rematerialise]
    return definitions + [op for op in ops if op.dst not in shared]
