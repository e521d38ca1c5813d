"""Finds the loops in which a work-item may wait for another, as for a lock or a flag.

Lanes run in lockstep, so one that spins holds up the others. Work-items of different groups expect
to run independently, and so a kernel with such a loop keeps each group on lanes of its own.
"""

from __future__ import annotations

from vc4rt.compiler.backend.analysis.accesses import accesses_of, synchronises
from vc4rt.compiler.llvm.flow import Flow, Loop
from vc4rt.compiler.llvm.module import Instruction, Kernel
from vc4rt.signature import AddressSpace


def waiting_loops(kernel: Kernel, flow: Flow) -> frozenset[Loop]:
    """Return those that synchronise, and whose branches may depend on what others have stored."""
    users: dict[str, list[Instruction]] = {}
    for made in kernel.instructions():
        for name in made.names():
            users.setdefault(name, []).append(made)
    return frozenset(loop for loop in flow.loops if _waits(loop, users))


def _waits(loop: Loop, users: dict[str, list[Instruction]]) -> bool:
    body = [made for block in loop.blocks.values() for made in block.body]
    signals = [made for made in body if synchronises(made)]
    fenced = any(not any(accesses_of(made)) for made in signals)
    pending = [made for made in (body if fenced else signals) if _reads_shared_memory(made)]
    branches = {block.body[-1] for block in loop.blocks.values()}
    seen = set(pending)
    while pending:
        made = pending.pop()
        # What goes into a private variable may come out anywhere.
        hidden = any(a.writes and _is_private(a.pointer.type.space) for a in accesses_of(made))
        if made in branches or hidden:
            return True
        fresh = [user for user in users.get(made.name, ()) if user not in seen]
        seen.update(fresh)
        pending += fresh
    return False


def _reads_shared_memory(made: Instruction) -> bool:
    return any(a.reads and not _is_private(a.pointer.type.space) for a in accesses_of(made))


def _is_private(space: int) -> bool:
    return space == AddressSpace.PRIVATE
