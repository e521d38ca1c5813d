"""Cuts the code into regions, which are entered only at the top, and has each one scheduled.

Rare code goes to the end. So the usual path runs on past the branches to it, in one region, and
fills their delay slots with what comes next.
"""

from __future__ import annotations

from dataclasses import dataclass

from vc4rt.compiler.backend.codegen.bundle import Bundle, Place
from vc4rt.compiler.backend.codegen.dependencies import tasks_of
from vc4rt.compiler.backend.codegen.liveness import TERMINATORS, Block, blocks_of, falls_through
from vc4rt.compiler.backend.codegen.machine import Label, Op, Reg
from vc4rt.compiler.backend.codegen.schedule import home, schedule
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
    live_at = {b.ops[0].attr: b.live_in | always_live for b in blocks if b.ops[0].name == "label"}
    regions: list[Region] = []
    labels: list[Label] = []
    just_written: set[Place] = set()
    depth = 0
    for run in _runs(blocks):
        body = [op for block in run for op in block.ops]
        if body[0].name == "label":
            labels.append(body.pop(0).attr)
        if not body:
            continue
        last = body[-1]
        live_out = run[-1].live_out | always_live | set(last.reads() * (last.name in TERMINATORS))
        exits = {op: live_at[op.attr[0]] for op in body if op.name == "branch"}
        tasks = tasks_of(body[: -1 if last.name == "end" else None], exits, live_out)
        # A loop's first instruction must not wait for the sake of the way in.
        items = schedule(tasks, set() if body[0].depth > depth else just_written)
        if last.name == "end":
            items += last, Bundle(line=last.line), Bundle(line=last.line)
        if items:
            runs_on = last.name != "call" and falls_through(last)
            needs = set(map(home, run[0].live_in | always_live))
            regions.append(Region(labels, items, runs_on, needs, _needs_flags(body)))
            labels, depth = [], last.depth
            just_written = items[-1].files_written() if isinstance(items[-1], Bundle) else set()
    return regions


def _laid_out(ops: list[Op]) -> list[Op]:
    """Move the detours to the end, and drop the labels that nothing leads to."""
    wanted = {op.attr[0] for op in ops if op.name in ("branch", "call")}
    paths: list[list[Op]] = [[]]
    detours: list[Op] = []
    for op in ops:
        if op.name == "branch" and op.attr[0].detour:
            paths.append([])
        elif op.name == "label" and op.attr.detour:
            detours += paths.pop()
        elif op.name != "label" or op.attr in wanted or op is ops[0]:
            paths[-1].append(op)
    return paths[0] + detours


def _runs(blocks: list[Block]) -> list[list[Block]]:
    """A loop's branch is usually taken, so what follows it would only get in the way."""
    runs: list[list[Block]] = []
    passed: set[Label] = set()
    goes_on = False
    for block in blocks:
        first, last = block.ops[0], block.ops[-1]
        if first.name == "label":
            passed.add(first.attr)
        if first.name == "label" or not goes_on:
            runs.append([])
        runs[-1].append(block)
        goes_on = last.name == "branch" and falls_through(last) and last.attr[0] not in passed
    return runs


def _needs_flags(ops: list[Op]) -> bool:
    first = next((op for op in ops if op.sets_flags or op.cond != Cond.ALWAYS), ops[-1])
    before = ops[: ops.index(first)]
    return (
        not first.sets_flags
        or first.cond != Cond.ALWAYS
        or any(op.name == "branch" for op in before)
    )
