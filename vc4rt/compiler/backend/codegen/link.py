"""Schedules each block, puts its branch as early as the delay slots allow, and joins them all."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate

from vc4rt.compiler.backend.codegen.bundle import Bundle, Place
from vc4rt.compiler.backend.codegen.dependencies import tasks_of
from vc4rt.compiler.backend.codegen.liveness import TERMINATORS, Block, blocks_of, falls_through
from vc4rt.compiler.backend.codegen.machine import LINK, Label, Op, Reg
from vc4rt.compiler.backend.codegen.schedule import home, schedule
from vc4rt.qpu.isa import (
    DELAY_SLOTS,
    INSTRUCTION_BYTES,
    Alu,
    Branch,
    BranchCond,
    Instruction,
    Signal,
)


@dataclass
class Piece:
    """A scheduled block. Its terminator stands among the bundles, before its delay slots."""

    label: Label | None
    items: list[Bundle | Op]
    terminator: Op | None

    def last_written(self) -> set[Place]:
        last = self.items[-1] if self.items else None
        return last.files_written() if isinstance(last, Bundle) else set()


def pieces_of(ops: list[Op], always_live: set[Reg]) -> list[Piece]:
    pieces: list[Piece] = []
    just_written: set[Place] = set()
    for block in blocks_of(ops):
        pieces.append(piece := _scheduled(block, always_live, just_written))
        if piece.items:
            just_written = piece.last_written() if falls_through(block.ops[-1]) else set()
    return pieces


def _scheduled(block: Block, always_live: set[Reg], just_written: set[Place]) -> Piece:
    ops = block.ops.copy()
    label = ops.pop(0).attr if ops[0].name == "label" else None
    last = ops.pop() if ops and ops[-1].name in TERMINATORS else None
    conditional = bool(last and last.name == "branch" and falls_through(last))
    live_out = block.live_out | always_live | set(last.reads() if last else ())
    tasks = tasks_of(ops, live_out, conditional)
    items: list[Bundle | Op] = [*schedule(tasks, just_written)]
    if last:
        if last.name == "end":
            place, slots = len(items), 2
        else:
            place, slots = max(len(items) - DELAY_SLOTS, 0), DELAY_SLOTS
            for task in tasks:
                if conditional and task.op.sets_flags:
                    place = max(place, (task.cycle or 0) + 1)
                if task.op.dst is LINK and last.name == "return":
                    place = max(place, (task.cycle or 0) + 2)
        items += [Bundle(line=last.line) for _ in range(place + slots - len(items))]
        items.insert(place, last)
    return Piece(label, items, last)


def link(pieces: list[Piece]) -> tuple[list[Instruction], list[int]]:
    """Return the instructions, and the source line of each."""
    numbers = {piece.label: number for number, piece in enumerate(pieces)}
    items = _with_gaps(pieces, numbers)
    starts = [0, *accumulate(map(len, items))]
    code: list[Instruction] = []
    for item in (item for some in items for item in some):
        if isinstance(item, Bundle):
            code.append(item.encode())
        elif item.name == "end":
            code.append(Alu(sig=Signal.END))
        elif item.name == "return":
            code.append(Branch(rel=0, reg=1, raddr_a=home(LINK).number))
        else:
            distance = starts[numbers[item.attr[0]]] - len(code) - 1 - DELAY_SLOTS
            offset = distance * INSTRUCTION_BYTES
            if item.name == "call":
                code.append(
                    Branch(cond=BranchCond.ALWAYS, waddr_add=home(LINK).number, immediate=offset)
                )
            else:
                code.append(Branch(cond=item.attr[1], immediate=offset))
    return code, [item.line for some in items for item in some]


def _with_gaps(pieces: list[Piece], numbers: dict[Label | None, int]) -> list[list[Bundle | Op]]:
    """Start a piece with a nop if it reads what some way into it has only just written."""
    arriving: list[set[Place]] = [set() for _ in range(len(pieces) + 1)]
    returning = set[Place]().union(
        *(p.last_written() for p in pieces if p.terminator and p.terminator.name == "return")
    )
    for number, piece in enumerate(pieces):
        name = piece.terminator.name if piece.terminator else ""
        if piece.terminator and name in ("branch", "call"):
            arriving[numbers[piece.terminator.attr[0]]] |= piece.last_written()
        if not piece.terminator or falls_through(piece.terminator):
            arriving[number + 1] |= returning if name == "call" else piece.last_written()
    items = []
    for number, piece in enumerate(pieces):
        first = piece.items[0] if piece.items else None
        if first is None:
            arriving[number + 1] |= arriving[number]
        if isinstance(first, Bundle):
            clash = first.reads_any(arriving[number])
        else:
            clash = bool(first and first.name == "return" and home(LINK) in arriving[number])
        items.append([Bundle(line=first.line), *piece.items] if first and clash else piece.items)
    return items
