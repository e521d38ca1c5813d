"""Cuts the code into regions, which are entered only at the top, and has each one scheduled.

Cold blocks go to the end. So the usual path runs on past the branches to them, in one region, and
fills their delay slots with what comes next.
"""

from __future__ import annotations

from dataclasses import dataclass

from vc4rt.compiler.backend.codegen import opcodes
from vc4rt.compiler.backend.codegen.bundle import Bundle, Place
from vc4rt.compiler.backend.codegen.dependencies import tasks_of
from vc4rt.compiler.backend.codegen.liveness import Block, blocks_of
from vc4rt.compiler.backend.codegen.machine import Label, Op, Reg
from vc4rt.compiler.backend.codegen.schedule import place_of, schedule
from vc4rt.qpu.isa import Cond


@dataclass(eq=False)
class Region:
    labels: list[Label]
    items: list[Bundle | Op]  # a branch stands among the bundles, before its delay slots
    runs_on: bool  # into the next
    needs: set[Place]  # the registers that are live at its start
    needs_flags: bool


def regions_of(ops: list[Op], always_live: set[Reg]) -> list[Region]:
    blocks = blocks_of(_laid_out(ops))
    live_at = {
        b.ops[0].label: b.live_in | always_live for b in blocks if b.ops[0].opcode is opcodes.LABEL
    }
    regions: list[Region] = []
    labels: list[Label] = []
    just_written: set[Place] = set()
    depth = 0
    for run in _runs(blocks):
        body = [op for block in run for op in block.ops]
        if body[0].opcode is opcodes.LABEL:
            labels.append(body.pop(0).label)
        if not body:
            continue
        last = body[-1]
        live_out = run[-1].live_out | always_live | set(last.reads() * (last.opcode.ends_block))
        exits = {op: live_at[op.label] for op in body if op.opcode is opcodes.BRANCH}
        tasks = tasks_of(body[: -1 if last.opcode is opcodes.END else None], exits, live_out)
        # A loop's first instruction must not wait for the sake of its preheader.
        items = schedule(tasks, set() if body[0].depth > depth else just_written)
        if last.opcode is opcodes.END:
            items += last, Bundle(origin=last.origin), Bundle(origin=last.origin)
        if items:
            runs_on = last.opcode is not opcodes.CALL and last.falls_through
            needs = set(map(place_of, run[0].live_in | always_live))
            regions.append(Region(labels, items, runs_on, needs, _needs_flags(body)))
            labels, depth = [], last.depth
            just_written = items[-1].files_written() if isinstance(items[-1], Bundle) else set()
    return regions


def _laid_out(ops: list[Op]) -> list[Op]:
    """Move the cold blocks to the end, and drop the labels that nothing leads to."""
    wanted = {op.label for op in ops if op.opcode in (opcodes.BRANCH, opcodes.CALL)}
    paths: list[list[Op]] = [[]]
    cold: list[Op] = []
    for op in ops:
        if op.opcode is opcodes.BRANCH and op.label.ends_cold_block:
            paths.append([])
        elif op.opcode is opcodes.LABEL and op.label.ends_cold_block:
            cold += paths.pop()
        elif op.opcode is not opcodes.LABEL or op.label in wanted or op is ops[0]:
            paths[-1].append(op)
    return paths[0] + cold


def _runs(blocks: list[Block]) -> list[list[Block]]:
    """A loop's branch is usually taken, so what follows it would only get in the way."""
    runs: list[list[Block]] = []
    passed: set[Label] = set()
    goes_on = False
    for block in blocks:
        first, last = block.ops[0], block.ops[-1]
        if first.opcode is opcodes.LABEL:
            passed.add(first.label)
        if first.opcode is opcodes.LABEL or not goes_on:
            runs.append([])
        runs[-1].append(block)
        goes_on = last.opcode is opcodes.BRANCH and last.falls_through and last.label not in passed
    return runs


def _needs_flags(ops: list[Op]) -> bool:
    first = next((op for op in ops if op.sets_flags or op.cond != Cond.ALWAYS), ops[-1])
    before = ops[: ops.index(first)]
    return (
        not first.sets_flags
        or first.cond != Cond.ALWAYS
        or any(op.opcode is opcodes.BRANCH for op in before)
    )
