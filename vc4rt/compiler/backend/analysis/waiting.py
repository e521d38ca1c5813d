"""Finds the loops in which a work-item may wait for another, as for a lock or a flag.

Lanes run in lockstep, so one that spins holds up the others. Work-items of different groups expect
to run independently, and so a kernel with such a loop keeps each group on lanes of its own.
"""

from __future__ import annotations

from vc4rt.compiler.backend.analysis.accesses import accesses_of, synchronises
from vc4rt.compiler.llvm.flow import Flow, Loop
from vc4rt.compiler.llvm.module import Instruction, Kernel
from vc4rt.signature import AddressSpace


def waiting_loops(kernel: Kernel, flow: Flow, has_barriers: bool) -> frozenset[Loop]:
    """Return those that synchronise, and whose branches may depend on what others have stored.

    A group with barriers already keeps to one QPU, and its batches take turns only at those. So
    there only a wait for another group counts, which has to be on global memory.
    """
    spaces = {AddressSpace.GLOBAL} if has_barriers else {AddressSpace.GLOBAL, AddressSpace.LOCAL}
    users: dict[str, list[Instruction]] = {}
    for made in kernel.instructions():
        for name in made.names():
            users.setdefault(name, []).append(made)
    return frozenset(loop for loop in flow.loops if _waits(loop, users, spaces))


def _waits(loop: Loop, users: dict[str, list[Instruction]], spaces: set[AddressSpace]) -> bool:
    body = [made for block in loop.blocks.values() for made in block.body]
    signals = [made for made in body if synchronises(made)]
    fenced = any(not any(accesses_of(made)) for made in signals)
    pending = [
        made
        for made in (body if fenced else signals)
        if any(access.reads and access.pointer.type.space in spaces for access in accesses_of(made))
    ]
    branches = {block.body[-1] for block in loop.blocks.values()}
    seen = set(pending)
    while pending:
        made = pending.pop()
        # What goes into a private variable may come out anywhere.
        hidden = AddressSpace.PRIVATE in {
            a.pointer.type.space for a in accesses_of(made) if a.writes
        }
        if made in branches or hidden:
            return True
        fresh = [user for user in users.get(made.name, ()) if user not in seen]
        seen.update(fresh)
        pending += fresh
    return False
