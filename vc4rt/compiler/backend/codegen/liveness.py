"""Basic blocks of machine operations, and the registers that are live at their ends."""

from __future__ import annotations

from dataclasses import dataclass, field

from vc4rt.compiler.backend.codegen import opcodes
from vc4rt.compiler.backend.codegen.machine import Op, Reg


@dataclass(eq=False)
class Block:
    start: int  # the index of its first operation
    ops: list[Op] = field(default_factory=list)
    live_in: set[Reg] = field(default_factory=set)
    live_out: set[Reg] = field(default_factory=set)


def blocks_of(ops: list[Op]) -> list[Block]:
    blocks: list[Block] = []
    for index, op in enumerate(ops):
        if not blocks or op.opcode is opcodes.LABEL or ops[index - 1].opcode.ends_block:
            blocks.append(Block(index))
        blocks[-1].ops.append(op)

    labelled = {b.ops[0].label: b for b in blocks if b.ops[0].opcode is opcodes.LABEL}
    successors: dict[Block, list[Block]] = {}
    killed: dict[Block, set[Reg]] = {}
    for index, block in enumerate(blocks):
        last = block.ops[-1]
        successors[block] = blocks[index + 1 : index + 2] if last.falls_through else []
        if last.opcode.jumps:
            successors[block].append(labelled[last.label])
        killed[block] = {op.dst for op in block.ops if isinstance(op.dst, Reg)}
        for op in reversed(block.ops):
            step_back(block.live_in, op)

    changed = True
    while changed:
        changed = False
        for block in reversed(blocks):
            before = len(block.live_out)
            block.live_out.update(*(following.live_in for following in successors[block]))
            if len(block.live_out) > before:
                block.live_in |= block.live_out - killed[block]
                changed = True
    return blocks


def step_back(live: set[Reg], op: Op) -> None:
    """Turn what is live after an operation into what is live before it."""
    if isinstance(op.dst, Reg):
        live.discard(op.dst)
    live.update(op.reads())
