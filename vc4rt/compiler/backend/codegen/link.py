"""Joins the scheduled regions into one program."""

from __future__ import annotations

from itertools import accumulate, pairwise, zip_longest

from vc4rt.compiler.backend.codegen.bundle import Bundle
from vc4rt.compiler.backend.codegen.machine import LINK, Label, Op
from vc4rt.compiler.backend.codegen.regions import Region
from vc4rt.compiler.backend.codegen.schedule import home
from vc4rt.qpu.isa import DELAY_SLOTS, INSTRUCTION_BYTES, Alu, Branch, Instruction, Signal


def link(regions: list[Region]) -> tuple[list[Instruction], list[int]]:
    """Return the instructions, and the source line of each."""
    _separate(regions)
    sizes = accumulate((len(region.items) for region in regions), initial=0)
    starts = {
        label: start
        for region, start in zip(regions, sizes, strict=False)
        for label in region.labels
    }
    items = [item for region in regions for item in region.items]
    code = [_encoded(item, index, starts) for index, item in enumerate(items)]
    return code, [item.line for item in items]


def _encoded(item: Bundle | Op, index: int, starts: dict[Label, int]) -> Instruction:
    if isinstance(item, Bundle):
        return item.encode()
    if item.name == "end":
        return Alu(sig=Signal.END)
    if item.name == "return":
        return Branch(rel=0, reg=1, raddr_a=home(LINK).number)
    offset = (starts[item.attr[0]] - index - 1 - DELAY_SLOTS) * INSTRUCTION_BYTES
    if item.name == "call":
        return Branch(waddr_add=home(LINK).number, immediate=offset)
    return Branch(cond=item.attr[1], immediate=offset)


def _separate(regions: list[Region]) -> None:
    """Add a nop to each way into a region that ends by writing what the region reads first."""
    labelled = {label: region for region in regions for label in region.labels}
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


def _clash(last: Bundle | Op, region: Region) -> bool:
    written, first = last.files_written() if isinstance(last, Bundle) else set(), region.items[0]
    if isinstance(first, Bundle):
        return first.reads_any(written)
    return first.name == "return" and home(LINK) in written
