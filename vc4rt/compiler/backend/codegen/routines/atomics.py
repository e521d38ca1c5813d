"""Atomics, as a load and a store under the mutex."""

from __future__ import annotations

from vc4rt.compiler.backend.codegen import vpm
from vc4rt.compiler.backend.codegen.emitter import Emitter
from vc4rt.compiler.backend.codegen.machine import (
    LANE,
    R5,
    Reg,
)
from vc4rt.compiler.backend.codegen.routines.runs import Runs
from vc4rt.qpu.isa import Cond


def atomic(e: Emitter, address: Reg, *operands: Reg, operation: str, wanted: bool) -> Reg | None:
    """Apply an operation under the mutex. Neighbours on one word combine their operands first."""
    combines = operation not in ("xchg", "cmpxchg")
    runs = Runs(e, address, 0 if combines else 1)  # no two words are a byte apart
    if combines:
        operands = (_scan(e, operation, operands[0], runs.leads),)
    old = e.undefined()
    with runs.each() as first:
        e.set(R5, "sub", e("sub", 0, first), runs.followers(first))  # the last lane goes to lane 0
        start, *totals = (e.rotate(reg, R5) for reg in (address, *operands))
        vpm.lock(e)
        vpm.transfer_in(e, [word := e.reg()], 1, start)
        vpm.stage(e, [updated(e, operation, word, totals)], vpm.access())
        vpm.transfer_out(e, vpm.dma_store(1, 1), start)
        vpm.unlock(e)
        if wanted:
            e.mov(R5, word)
            e.test("sub", LANE, first)
            e.mov(old, R5, Cond.CC)
    if wanted and combines:
        after_others = updated(e, operation, old, [e.rotate(operands[0], 1)])
        e.test("mov", runs.leads)
        e.mov(old, after_others, Cond.ZS)
    return old if wanted else None


def _scan(e: Emitter, operation: str, operand: Reg, leads: Reg) -> Reg:
    """Combine each operand with those before it in its run. ``leads`` is 0 past its start."""
    total, operation = e("mov", operand), "add" if operation == "sub" else operation
    for distance in (1, 2, 4, 8):
        combined = updated(e, operation, total, [e.rotate(total, distance)])
        e.test("mov", leads)
        e.mov(total, combined, Cond.ZS)
        if distance < 8:
            leads = e("or", leads, e.rotate(leads, distance))
    return total


def updated(e: Emitter, operation: str, word: Reg, operands: list[Reg]) -> Reg:
    if operation == "xchg":
        return operands[0]
    if operation not in ("cmpxchg", "umin", "umax"):
        return e(operation, word, operands[0])
    e.test("xor" if operation == "cmpxchg" else "sub", operands[0], word)
    result = e("mov", word)
    e.mov(result, operands[-1], {"cmpxchg": Cond.ZS, "umin": Cond.CS, "umax": Cond.CC}[operation])
    return result
