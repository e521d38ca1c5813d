"""Joins the scheduled regions into one program."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate, pairwise, takewhile, zip_longest

from vc4rt.compiler.backend.codegen.bundle import Bundle
from vc4rt.compiler.backend.codegen.machine import LINK, Label, Op
from vc4rt.compiler.backend.codegen.regions import Region
from vc4rt.compiler.backend.codegen.schedule import home
from vc4rt.qpu.isa import DELAY_SLOTS, INSTRUCTION_BYTES, Alu, Branch, Instruction, Signal


def link(regions: list[Region]) -> tuple[list[Instruction], list[int]]:
    """Return the instructions, and the source line of each."""
    labelled = {label: region for region in regions for label in region.labels}
    _separate(regions, labelled)
    skipped: dict[Op, int] = {}
    for region, following in zip_longest(regions, regions[1:]):
        branch = region.items[-1 - DELAY_SLOTS :][0]
        if isinstance(branch, Op) and branch.name in ("branch", "call"):
            kept_for = following if region.runs_on else None
            skipped[branch] = _borrow_slots(region, labelled[branch.attr[0]], kept_for)
    sizes = accumulate((len(region.items) for region in regions), initial=0)
    starts = dict(zip(regions, sizes, strict=False))

    def target(op: Op) -> int:
        return starts[labelled[op.attr[0]]] + skipped.get(op, 0)

    items = [item for region in regions for item in region.items]
    code = [_encoded(item, index, target) for index, item in enumerate(items)]
    return code, [item.line for item in items]


def _encoded(item: Bundle | Op, index: int, target: Callable[[Op], int]) -> Instruction:
    if isinstance(item, Bundle):
        return item.encode()
    if item.name == "end":
        return Alu(sig=Signal.END)
    if item.name == "return":
        return Branch(rel=0, reg=1, raddr_a=home(LINK).number)
    offset = (target(item) - index - 1 - DELAY_SLOTS) * INSTRUCTION_BYTES
    if item.name == "call":
        return Branch(waddr_add=home(LINK).number, immediate=offset)
    return Branch(cond=item.attr[1], immediate=offset)


def _separate(regions: list[Region], labelled: dict[Label, Region]) -> None:
    """Add a nop to each way into a region that ends by writing what the region reads first."""
    # The hazard checker assumes that a return may go to any code that nothing runs into.
    resumed = [after for before, after in pairwise(regions) if not before.runs_on]
    for region, following in zip_longest(regions, regions[1:]):
        items = region.items
        for index, op in reversed(list(enumerate(items))):
            if isinstance(op, Op) and op.name != "end":
                targets = resumed if op.name == "return" else [labelled[op.attr[0]]]
                if any(_clash(items[index + DELAY_SLOTS], target) for target in targets):
                    slots = items[index + 1 : index + 1 + DELAY_SLOTS]
                    delayed = [slots[0], op, *slots[1:], Bundle(line=op.line)]
                    items[index : index + 1 + DELAY_SLOTS] = delayed
        if region.runs_on and _clash(items[-1], following):
            items.append(Bundle(line=items[-1].line))


def _borrow_slots(region: Region, target: Region, following: Region | None) -> int:
    """Copy the target's first instructions over the nops that end a region. Return how many."""
    items = region.items
    slots = items[-DELAY_SLOTS:]
    free = len(list(takewhile(lambda slot: isinstance(slot, Bundle) and slot.empty, slots[::-1])))
    copies = list(takewhile(lambda item: _harmless(item, following), target.items[:free]))
    while copies and _clash(items[-len(copies) - 1], target):
        copies.pop()
    items[len(items) - len(copies) :] = copies
    return len(copies)


def _harmless(item: Bundle | Op, following: Region | None) -> bool:
    """Whether an instruction may also run on the way to ``following``."""
    if not isinstance(item, Bundle) or item.peripheral or item.reads_any({home(LINK)}):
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
        if first.name == "return" and home(LINK) in written:
            return True
        first = rest[0]  # which comes first if the branch has to be delayed
    return isinstance(first, Bundle) and first.reads_any(written)
