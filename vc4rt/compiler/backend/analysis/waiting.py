"""Finds the loops in which a work-item may wait for another, as for a lock or a flag.

Lanes run in lockstep, so one that spins holds up the others. Work-items of different groups expect
to run independently, and so a kernel with such a loop keeps each group on lanes of its own.
"""

from __future__ import annotations

from collections.abc import Sequence

from vc4rt.compiler.backend.analysis.accesses import Access, Accesses, accesses_of, synchronises
from vc4rt.compiler.llvm.flow import Flow, Loop
from vc4rt.compiler.llvm.module import Instruction, Kernel
from vc4rt.signature import AddressSpace


def waiting_loops(
    kernel: Kernel, flow: Flow, accesses: Accesses, has_barriers: bool
) -> frozenset[Loop]:
    """Return those that synchronise, and whose branches may depend on what others have stored.

    A group with barriers already keeps to one QPU, and its batches take turns only at those. So
    there only a wait for another group counts, which has to be on global memory. One work-item
    may then poll for its whole group, and relay what it saw through memory.
    """
    spaces = {AddressSpace.GLOBAL} if has_barriers else {AddressSpace.GLOBAL, AddressSpace.LOCAL}
    users: dict[str, list[Instruction]] = {}
    for made in kernel.instructions():
        for name in made.names():
            users.setdefault(name, []).append(made)

    def decides(loop: Loop, sources: list[Instruction], relays: Sequence[Access] = ()) -> bool:
        """Whether a source may reach a branch, either as a value or through one of these reads."""
        branches = {block.body[-1] for block in loop.blocks.values()}
        pending, seen = sources.copy(), set(sources)
        while pending:
            made = pending.pop()
            targets = [access.pointer for access in accesses_of(made) if access.writes]
            # What goes into a private variable may come out anywhere.
            if made in branches or AddressSpace.PRIVATE in {each.type.space for each in targets}:
                return True
            roots = frozenset().union(*map(accesses.roots, targets))
            readers = (r.instruction for r in relays if roots & accesses.roots(r.pointer))
            fresh = {*users.get(made.name, ()), *readers} - seen
            seen |= fresh
            pending += fresh
        return False

    def waits(loop: Loop) -> bool:
        body = [made for block in loop.blocks.values() for made in block.body]
        fenced = any(synchronises(made) and not any(accesses_of(made)) for made in body)
        reads = [access for made in body for access in accesses_of(made) if access.reads]
        shared = [read.instruction for read in reads if read.pointer.type.space in spaces]
        signals = [made for made in shared if synchronises(made)]
        polls = [made for made in signals if not _counts(made)]
        return decides(loop, shared if fenced else signals) or (
            has_barriers and decides(loop, polls, reads)
        )

    return frozenset(filter(waits, flow.loops))


def _counts(signal: Instruction) -> bool:
    """A group that draws its next job from a counter waits for nobody."""
    operation = signal.detail.rpartition("_")[2]
    return operation in ("inc", "dec", "add", "sub") and signal.operands[-1].value != 0
