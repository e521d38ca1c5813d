"""Checks machine operations against the opcode table. Tests run it after every pass."""

from __future__ import annotations

from vc4rt.compiler.backend.codegen import listing, opcodes
from vc4rt.compiler.backend.codegen.liveness import blocks_of
from vc4rt.compiler.backend.codegen.machine import (
    FILE_SIZE,
    MUTEX,
    R5,
    SMALL_CODES,
    A,
    Op,
    Reg,
    Source,
)
from vc4rt.compiler.backend.codegen.opcodes import Clobber
from vc4rt.qpu.isa import BranchCond, Cond


def verify(ops: list[Op], *, allocated: bool = False, expanded: bool = False) -> None:
    """Raise `AssertionError` for the first operation that is malformed at this stage."""
    labels = {op.target for op in ops if op.opcode is opcodes.LABEL}
    lost, locked = Clobber.NOTHING, False
    for op in ops:
        regs = [reg for reg in (op.dst, *op.srcs) if isinstance(reg, Reg)]
        virtual = any(reg.physical is None and not reg.in_frame for reg in regs)
        rules = {
            "has the wrong operands": _has_its_operands(op),
            "goes to no label": not op.opcode.jumps or op.target in labels,
            "has a virtual register": not (allocated and virtual),
            "unpacks what is not in file A": not (allocated and op.opcode.unpack)
            or _in_a(op.srcs[0]),
            "was not expanded": not (expanded and op.opcode.pseudo),
            "reads what an expansion will overwrite": not lost & _reads(op),
            "needs the mutex, which is held": not (locked and Clobber.MUTEX in op.opcode.clobbers),
        }
        for problem, holds in rules.items():
            assert holds, f"`{listing.dump([op]).strip()}` {problem}"
        lost = (lost | op.opcode.clobbers) & ~_writes(op)
        if MUTEX in op.srcs or op.opcode is opcodes.STAGE:
            locked = True
        elif op.dst is MUTEX or op.opcode is opcodes.CALL:  # a routine ends by unlocking
            locked = False
    if not allocated:
        unset = [reg for reg in blocks_of(ops)[0].live_in if reg.physical is None]
        assert not unset, f"{len(unset)} virtual registers may be read before they are written"


def _has_its_operands(op: Op) -> bool:
    count = len(op.srcs) - (bool(op.rotation) and R5 in op.srcs[1:])
    immediates = {src for src in op.srcs if isinstance(src, int)}
    return (
        op.opcode.sources in (None, count)
        and (op.opcode.field is None or getattr(op, op.opcode.field) is not None)
        and len(immediates) <= 1
        and immediates <= SMALL_CODES.keys()
    )


def _in_a(src: Source) -> bool:
    return isinstance(src, Reg) and src.physical is not None and src.physical // FILE_SIZE == A


def _reads(op: Op) -> Clobber:
    tests = op.cond != Cond.ALWAYS or op.when != BranchCond.ALWAYS
    return _among(r5=R5 in op.srcs, flags=tests)


def _writes(op: Op) -> Clobber:
    return _among(r5=op.dst is R5, flags=op.sets_flags)


def _among(r5: bool, flags: bool) -> Clobber:
    return (Clobber.R5 if r5 else Clobber.NOTHING) | (Clobber.FLAGS if flags else Clobber.NOTHING)
