"""Decides where each local and private variable lives, by its size and by how it is used.

| Variable | First choice | Otherwise |
|---|---|---|
| Local | The VPM, which is written only in whole words and has no atomics | RAM |
| Private | Registers, where an index costs a select for each word | The frame, in RAM |
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate

from vc4rt.compiler.backend.analysis.accesses import Access, Accesses, Roots
from vc4rt.compiler.backend.analysis.alignment import Alignment
from vc4rt.compiler.backend.analysis.data import Shape, place, strictest
from vc4rt.compiler.llvm.module import Kernel, Module, UnsupportedError
from vc4rt.qpu.launch import LOCAL_ALIGNMENT, MOST_MIXED_VPM_BYTES, MOST_VPM_LOCAL_BYTES, align_up
from vc4rt.signature import AddressSpace

MAX_PRIVATE_BYTES = 64 << 10
UNROLLED_COPY_BYTES = 256  # a longer copy is a loop, which cannot write registers
_REGISTER_WORDS = 24  # for all private variables together
_PRIVATE_ORIGIN = 1 << 10  # of private addresses, so that none is null


class Placement:
    def __init__(
        self, module: Module, kernel: Kernel, accesses: Accesses, alignment: Alignment
    ) -> None:
        self.local = LocalPlacement(module, kernel, accesses, alignment)
        self.private = PrivatePlacement(kernel, accesses)


class LocalPlacement:
    """Local memory has two segments. A launch puts the first in the VPM if `in_vpm` and it fits."""

    def __init__(
        self, module: Module, kernel: Kernel, accesses: Accesses, alignment: Alignment
    ) -> None:
        used = {name for made in kernel.instructions() for name in made.names()}
        # Local memory is read a row at a time, so a variable should not straddle rows needlessly.
        shapes = {
            name: Shape(v.type.size, max(v.alignment, _row_alignment(v.type.size)))
            for name, v in module.variables.items()
            if v.space == AddressSpace.LOCAL and name in used
        }
        pointers = [a for a in kernel.arguments if a.type.space == AddressSpace.LOCAL]
        names = frozenset([*shapes, *(argument.name for argument in pointers)])

        # Variables that one access may reach share a segment, since lanes cannot take both ways.
        groups = {name: frozenset({name}) for name in sorted(names)}
        need_ram: set[str] = set()
        for access in accesses.all:
            if access.pointer.type.space == AddressSpace.LOCAL:
                roots = accesses.roots(access.pointer)
                roots = roots if roots and roots <= names else names
                joined = frozenset().union(*(groups[root] for root in roots))
                groups.update(dict.fromkeys(joined, joined))
                need_ram |= set() if _suits_vpm(access, alignment) else roots

        def layout(chosen: Roots) -> tuple[dict[str, int], int]:
            return place({name: shape for name, shape in shapes.items() if name in chosen})

        all_fit = not need_ram and layout(names)[1] <= MOST_VPM_LOCAL_BYTES
        room = MOST_VPM_LOCAL_BYTES if all_fit else MOST_MIXED_VPM_BYTES
        self.in_vpm: Roots = frozenset()
        for group in sorted(dict.fromkeys(groups.values()), key=lambda group: layout(group)[1]):
            if need_ram.isdisjoint(group) and layout(self.in_vpm | group)[1] <= room:
                self.in_vpm |= group
        self.second = names - self.in_vpm if self.in_vpm else frozenset()
        (first, first_bytes), (second, self.second_bytes) = map(
            layout, (names - self.second, self.second)
        )
        self.shapes, self.offsets = shapes, (first, second)
        words = (
            -(-(argument.by_value or argument.type).size // 4) for argument in kernel.arguments
        )
        starts = zip(kernel.arguments, accumulate(words, initial=0), strict=False)
        self.second_words = tuple(word for argument, word in starts if argument.name in self.second)
        self.bytes = first_bytes + self.second_bytes
        wanted = [*(shape.alignment for shape in shapes.values()), *(a.alignment for a in pointers)]
        self.alignment = strictest(wanted, LOCAL_ALIGNMENT)

    def may_be_in_vpm(self, roots: Roots) -> bool:
        return bool(self.in_vpm) and self.second.isdisjoint(roots)


class PrivatePlacement:
    """Those in the frame come first, from `origin`. The others have addresses only to compare."""

    def __init__(
        self,
        kernel: Kernel,
        accesses: Accesses,
        room: int = _REGISTER_WORDS,
        need_frame: frozenset[str] = frozenset(),
    ) -> None:
        shapes = dict(_private_variables(kernel))
        need_frame |= {
            root
            for access in accesses.all
            if not _suits_registers(access, accesses)
            for root in accesses.roots(access.pointer)
        }
        self.words: dict[str, int] = {}  # of each variable in registers
        for name, (size, _) in sorted(shapes.items(), key=lambda item: item[1]):
            # A struct argument that is only read stays in the uniforms, and takes no room.
            cost = size // 4 if name in accesses.written else 0
            if name not in need_frame and cost <= room:
                self.words[name] = size // 4
                room -= cost
        in_frame = {name: shape for name, shape in shapes.items() if name not in self.words}
        self.frame_bytes = place(in_frame)[1]
        self.offsets = place(in_frame | {name: shapes[name] for name in self.words})[0]
        self.origin = strictest((shape.alignment for shape in shapes.values()), _PRIVATE_ORIGIN)
        if self.frame_bytes > MAX_PRIVATE_BYTES:
            raise UnsupportedError(
                f"{self.frame_bytes} bytes of private variables (the limit is {MAX_PRIVATE_BYTES})"
            )


def _row_alignment(size: int) -> int:
    return min(LOCAL_ALIGNMENT, 1 << (size - 1).bit_length())


def _suits_vpm(access: Access, alignment: Alignment) -> bool:
    made = access.instruction
    if access.reads:
        return not access.writes
    size = made.operands[0].type.stored_bytes if made.opcode == "store" else made.operands[2].value
    aligned = min(made.alignments[0], alignment.of(access.pointer)) >= 4
    return aligned and isinstance(size, int) and size % 4 == 0


def _private_variables(kernel: Kernel) -> Iterator[tuple[str, Shape]]:
    for argument in kernel.arguments:
        if struct := argument.by_value:
            alignment = max(struct.alignment, argument.alignment, 4)
            yield argument.name, Shape(align_up(struct.size, 4), alignment)
    for made in kernel.instructions():
        if made.opcode == "alloca":
            count = made.operands[0].value if made.operands else 1
            if not isinstance(count, int):
                raise UnsupportedError("an array of variable length", made.location)
            yield made.name, Shape(align_up(count * made.element.size, 4), max(*made.alignments, 4))


def _suits_registers(access: Access, accesses: Accesses) -> bool:
    if access.pointer.type.space != AddressSpace.PRIVATE:
        return True
    if access.instruction.opcode == "call" and access.writes:
        size = access.instruction.operands[-2].value
        if not isinstance(size, int) or size > UNROLLED_COPY_BYTES:
            return False
    return len(accesses.roots(access.pointer)) == 1
