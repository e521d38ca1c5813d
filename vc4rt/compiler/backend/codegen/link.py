"""Joins the scheduled regions into one program."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate, chain, pairwise, takewhile, zip_longest
from typing import NamedTuple

from vc4rt.compiler.backend.codegen import opcodes
from vc4rt.compiler.backend.codegen.bundle import Bundle
from vc4rt.compiler.backend.codegen.machine import LINK, Label, Op
from vc4rt.compiler.backend.codegen.regions import Region
from vc4rt.compiler.backend.codegen.schedule import place_of
from vc4rt.qpu.claims import Claim
from vc4rt.qpu.isa import DELAY_SLOTS, INSTRUCTION_BYTES, Alu, Branch, Instruction, Signal
from vc4rt.qpu.source_map import SharedRoutine, SourceMap


class Linked(NamedTuple):
    instructions: list[Instruction]
    source_map: SourceMap
    claims: list[Claim]


def link(kernel: list[Region], routines: list[list[Region]]) -> Linked:
    regions = [*kernel, *chain.from_iterable(routines)]
    labelled = {label: region for region in regions for label in region.labels}
    _separate(regions, labelled)
    skipped: dict[Op, int] = {}
    for region, following in zip_longest(regions, regions[1:]):
        branch = region.items[-1 - DELAY_SLOTS :][0]
        if isinstance(branch, Op) and branch.opcode in (opcodes.BRANCH, opcodes.CALL):
            kept_for = following if region.runs_on else None
            skipped[branch] = _borrow_slots(region, labelled[branch.label], kept_for)
    sizes = accumulate((len(region.items) for region in regions), initial=0)
    starts = dict(zip(regions, sizes, strict=False))

    def target(op: Op) -> int:
        return starts[labelled[op.label]] + skipped.get(op, 0)

    items = [item for region in regions for item in region.items]
    code = [_encoded(item, index, target) for index, item in enumerate(items)]
    shared = (
        SharedRoutine(
            range(starts[its[0]], starts[its[-1]] + len(its[-1].items)),
            tuple(
                index
                for index, item in enumerate(items)
                if isinstance(item, Op)
                and item.opcode is opcodes.CALL
                and item.label in its[0].labels
            ),
        )
        for its in routines
    )
    source_map = SourceMap(tuple(item.origin for item in items), tuple(shared))
    return Linked(code, source_map, [item.claim for item in items])


def _encoded(item: Bundle | Op, index: int, target: Callable[[Op], int]) -> Instruction:
    if isinstance(item, Bundle):
        return item.encode()
    if item.opcode is opcodes.END:
        return Alu(sig=Signal.END)
    if item.opcode is opcodes.RETURN:
        return Branch(rel=0, reg=1, raddr_a=place_of(LINK).number)
    offset = (target(item) - index - 1 - DELAY_SLOTS) * INSTRUCTION_BYTES
    if item.opcode is opcodes.CALL:
        return Branch(waddr_add=place_of(LINK).number, immediate=offset)
    return Branch(cond=item.when, immediate=offset)


def _separate(regions: list[Region], labelled: dict[Label, Region]) -> None:
    """Add a nop to each edge into a region, if it ends by writing what the region reads first."""
    # The hazard checker assumes that a return may go to any code that nothing runs into.
    resumed = [after for before, after in pairwise(regions) if not before.runs_on]
    for region, following in zip_longest(regions, regions[1:]):
        items = region.items
        for index, op in reversed(list(enumerate(items))):
            if isinstance(op, Op) and op.opcode is not opcodes.END:
                targets = resumed if op.opcode is opcodes.RETURN else [labelled[op.label]]
                if any(_clash(items[index + DELAY_SLOTS], target) for target in targets):
                    slots = items[index + 1 : index + 1 + DELAY_SLOTS]
                    delayed = [slots[0], op, *slots[1:], Bundle(origin=op.origin)]
                    items[index : index + 1 + DELAY_SLOTS] = delayed
        if region.runs_on and _clash(items[-1], following):
            items.append(Bundle(origin=items[-1].origin))


def _borrow_slots(region: Region, target: Region, following: Region | None) -> int:
    """Copy the target's first instructions over the nops that end a region. Return how many."""
    items = region.items
    slots = items[-DELAY_SLOTS:]
    free = len(list(takewhile(lambda slot: isinstance(slot, Bundle) and slot.empty, slots[::-1])))
    copies = list(takewhile(lambda item: _harmless(item, following), target.items[:free]))
    while copies and _clash(items[-len(copies) - 1], target):
        copies.pop()
    branch = items[-1 - DELAY_SLOTS]
    site, is_call = branch.origin, isinstance(branch, Op) and branch.opcode is opcodes.CALL
    items[len(items) - len(copies) :] = [
        replace(copy, origin=copy.origin.called_from(site)) if is_call else copy for copy in copies
    ]
    return len(copies)


def _harmless(item: Bundle | Op, following: Region | None) -> bool:
    """Whether an instruction may also run on the way to ``following``."""
    if not isinstance(item, Bundle) or item.peripheral or item.reads_any({place_of(LINK)}):
        return False
    if not following:
        return True
    if _clash(item, following):
        return False
    spoils_flags = following.needs_flags and any(half.op.sets_flags for half in item.halves)
    return not spoils_flags and item.files_written().isdisjoint(following.needs)


def _clash(last: Bundle | Op, region: Region) -> bool:
    written = last.files_written() if isinstance(last, Bundle) else set()
    first, *rest = region.items[:2]
    if isinstance(first, Op):
        if first.opcode is opcodes.RETURN and place_of(LINK) in written:
            return True
        first = rest[0]  # which comes first if the branch has to be delayed
    return isinstance(first, Bundle) and first.reads_any(written)
