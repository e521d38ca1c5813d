"""Finds the values that a batch must save at each barrier, so that the allocator can weigh them."""

from __future__ import annotations

from vc4rt.compiler.backend.codegen import opcodes
from vc4rt.compiler.backend.codegen.liveness import blocks_of, step_back
from vc4rt.compiler.backend.codegen.machine import Op, Reg


def written_by_batches(ops: list[Op]) -> dict[Reg, None]:
    """Return, in order, the registers and slots of which each batch has its own value."""
    kinds = [op.opcode for op in ops]
    if opcodes.ENTER_BATCHES not in kinds:
        return {}
    inside = ops[kinds.index(opcodes.ENTER_BATCHES) : kinds.index(opcodes.LEAVE_BATCHES)]
    return dict.fromkeys(op.dst for op in inside if isinstance(op.dst, Reg))


def mark_saves(ops: list[Op]) -> None:
    """Set `Op.saved`. What the batches share is live all through them, so none overwrites it."""
    if not any(op.opcode is opcodes.BARRIER for op in ops):
        return
    own = {reg: index for index, reg in enumerate(written_by_batches(ops)) if not reg.in_frame}
    for block in blocks_of(ops):
        live = block.live_out.copy()
        for op in reversed(block.ops):
            if op.opcode is opcodes.BARRIER:
                op.saved = tuple(sorted(live & own.keys(), key=own.__getitem__))
            step_back(live, op)
