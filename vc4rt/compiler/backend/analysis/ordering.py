"""Which loads of global memory may use the TMU, and which stores can go out as one.

The TMU's cache never hears of a store. So a load must take the slow way, by DMA, if a store to
the same bytes can come before it. That is a store on a path to the load, by the same work-item or,
by way of a barrier, by another. Past a fence, an atomic or a volatile access it is any store of
the kernel, since that is how a work-item learns what others have done on any path. Every other
store would be a data race anyway.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

from vc4rt.compiler.backend.analysis.accesses import (
    Access,
    Accesses,
    Roots,
    accesses_of,
    is_volatile,
    synchronises,
)
from vc4rt.compiler.backend.analysis.intervals import Starts, intervals
from vc4rt.compiler.backend.ir import signed
from vc4rt.compiler.llvm.flow import Flow
from vc4rt.compiler.llvm.module import Block, Instruction, Kernel, Operand
from vc4rt.signature import AddressSpace

_REMEMBERED = 32  # stores whose exact bytes a load is compared with


class Extent(NamedTuple):
    """The bytes of a load or a store, counted from a pointer."""

    base: Hashable
    start: int
    end: int

    def avoids(self, other: Extent) -> bool:
        return self.base == other.base and (self.end <= other.start or other.end <= self.start)


class Ordering:
    def __init__(self, kernel: Kernel, flow: Flow, accesses: Accesses) -> None:
        self._flow = flow
        self._roots = accesses.roots
        self._stores = [a for a in accesses.all if a.writes and _is_global(a)]
        self._written = frozenset().union(*(self._roots(store.pointer) for store in self._stores))
        self._restricted = {argument.name for argument in kernel.arguments if argument.restrict}
        self._made = {made.name: made for made in kernel.instructions()}

    def stale_loads(self, aliased: bool) -> frozenset[Instruction]:
        """Return the reads that the TMU could answer with old data, if arguments overlap or not."""

        def may_meet(a: Roots, b: Roots) -> bool:
            return bool(a & b or (aliased and a - self._restricted and b - self._restricted))

        stale = set()
        for name, stored in self._stored_before().items():
            recent: list[tuple[Roots, Extent]] = []
            for made, access in _global_steps(self._flow.blocks[name]):
                roots = self._reach(made, access)
                extent = self._extent(access) if access else None
                if access and not access.writes:
                    clashes = (
                        earlier for earlier, at in recent if not (extent and extent.avoids(at))
                    )
                    if any(may_meet(roots, earlier) for earlier in (stored, *clashes)):
                        stale.add(made)
                elif extent and len(recent) < _REMEMBERED:
                    recent.append((roots, extent))
                else:
                    stored, recent = stored.union(roots, *(earlier for earlier, _ in recent)), []
        return frozenset(stale)

    def joined_stores(self, stale: frozenset[Instruction]) -> dict[Instruction, list[Instruction]]:
        """Map the last of some adjacent stores to them all, lowest first, and the rest to none."""
        joined: dict[Instruction, list[Instruction]] = {}
        for block in self._flow.blocks.values():
            last, span = None, None
            for made, access in _global_steps(block):
                if access and not access.writes and made not in stale and not is_volatile(made):
                    continue
                extent = self._extent(access) if access and made.opcode == "store" else None
                if last and span and extent and extent.base == span.base:
                    group = joined.get(last, [last])
                    if extent.start == span.end:
                        joined[last], joined[made] = [], [*group, made]
                        extent = extent._replace(start=span.start)
                    elif extent.end == span.start:
                        joined[last], joined[made] = [], [made, *group]
                        extent = extent._replace(end=span.end)
                last, span = made, extent
        return joined

    def _reach(self, made: Instruction, access: Access | None) -> Roots:
        """Return what a step touches, or what it may bring news of."""
        if access:
            return self._roots(access.pointer)
        if made.detail == "barrier":
            return frozenset()
        if {a.pointer.type.space for a in accesses_of(made)} != {AddressSpace.LOCAL}:
            return self._written
        # Local memory brings news only of this group, none of which is past the next barrier.
        return frozenset().union(*(self._written_since[start] for start in self._intervals[made]))

    @cached_property
    def _intervals(self) -> dict[Instruction, Starts]:
        return intervals(self._flow)

    @cached_property
    def _written_since(self) -> dict[Instruction | None, Roots]:
        written: dict[Instruction | None, Roots] = defaultdict(frozenset)
        for store in self._stores:
            for start in self._intervals[store.instruction]:
                written[start] |= self._roots(store.pointer)
        return written

    def _stored_before(self) -> dict[str, Roots]:
        """Return what may have been stored to when each block starts."""
        own = {
            name: frozenset().union(
                *(self._reach(made, a) for made, a in _global_steps(block) if not a or a.writes)
            )
            for name, block in self._flow.blocks.items()
        }
        before: dict[str, Roots] = dict.fromkeys(own, frozenset())
        changed = True
        while changed:
            changed = False
            for name, sources in self._flow.predecessors.items():
                stored = before[name].union(*(before[source] | own[source] for source in sources))
                changed |= stored != before[name]
                before[name] = stored
        return before

    def _extent(self, access: Access) -> Extent | None:
        made = access.instruction
        type_ = made.operands[0].type if made.opcode == "store" else made.type
        if (
            made.opcode not in ("load", "store")
            or is_volatile(made)
            or type_.size != type_.stored_bytes
        ):
            return None
        base, start = self._split(access.pointer)
        return Extent(base, start, start + type_.size) if abs(start) < 1 << 30 else None

    def _split(self, operand: Operand, depth: int = 6) -> tuple[Hashable, int]:
        """Return a pointer or an index as a constant, added to something that can be compared."""
        name, is_word = operand.value, operand.type.bits == 32
        if name is None:  # undefined, so equal to nothing else
            return object(), 0
        if isinstance(name, int) and is_word:
            return None, signed(name)
        made = self._made.get(name) if isinstance(name, str) and is_word and depth else None
        if not made or len(made.operands) != 2:
            return name, 0
        if made.opcode not in ("getelementptr", "add") and "disjoint" not in made.flags:
            return name, 0
        scale = made.element.size if made.opcode == "getelementptr" else 1
        (base, start), (index, step) = (self._split(each, depth - 1) for each in made.operands)
        return base if index is None else (base, index, scale), start + step * scale


def _global_steps(block: Block) -> Iterator[tuple[Instruction, Access | None]]:
    """Yield each access to global memory, and with None each point that work-items meet at."""
    for made in block.body:
        if synchronises(made) or made.detail == "barrier":
            yield made, None
        yield from ((made, a) for a in accesses_of(made) if _is_global(a))


def _is_global(access: Access) -> bool:
    return access.pointer.type.space == AddressSpace.GLOBAL
