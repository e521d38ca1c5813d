"""Barrier intervals: the code between one barrier and the next, which a group runs unordered."""

from __future__ import annotations

from vc4rt.compiler.llvm.flow import Flow
from vc4rt.compiler.llvm.module import Instruction

Starts = frozenset[Instruction | None]  # barriers, and None for the start of the kernel


def intervals(flow: Flow) -> dict[Instruction, Starts]:
    """Return, for each instruction, the barriers that may be the last one before it."""
    at_end: dict[str, Starts] = dict.fromkeys(flow.blocks, frozenset())
    found: dict[Instruction, Starts] = {}
    changed = True
    while changed:
        changed = False
        for name, block in flow.blocks.items():
            starts: Starts = frozenset([None] * (name == flow.top.headers[0]))
            starts = starts.union(*(at_end[source] for source in flow.predecessors[name]))
            for made in block.body:
                found[made] = starts
                if made.detail == "barrier":
                    starts = frozenset({made})
            changed |= starts != at_end[name]
            at_end[name] = starts
    return found
