"""Lowers a kernel to the tile IR, with all that a launch's shape says made constant."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from vc4rt.compiler.backend.analysis.accesses import accesses_of
from vc4rt.compiler.backend.analysis.data import Shape
from vc4rt.compiler.backend.analysis.placement import PrivatePlacement
from vc4rt.compiler.backend.analysis.uniformity import Uniformity
from vc4rt.compiler.backend.ir import WORD, Node, Value
from vc4rt.compiler.backend.lowering.integers import Limbs
from vc4rt.compiler.backend.lowering.kernel import KernelLowering
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.control import Chances, TileControl, TileLanes, Unrolling
from vc4rt.compiler.backend.tiling.interior import Interior, beyond_borders, interior_of
from vc4rt.compiler.backend.tiling.ir import ANYTHING, LocalAccess
from vc4rt.compiler.backend.tiling.memory import (
    LocalVariable,
    TileMemory,
    TilePrivateMemory,
    local_segment,
)
from vc4rt.compiler.backend.tiling.separation import values_in
from vc4rt.compiler.backend.tiling.tile import NDRange, Tile, TileItems
from vc4rt.compiler.llvm.module import Argument, Instruction
from vc4rt.qpu.executable import Uniform
from vc4rt.qpu.launch import ROW_BYTES, align_up
from vc4rt.qpu.shape import LaunchShape
from vc4rt.signature import AddressSpace

_PRIVATE_WORDS = 96  # in registers: once their indices are constant, few are live at once
_MOST_INDEXED_WORDS = 40  # registers for the private arrays that a varying index chooses from
# Around local memory, so that no address is null and a block may take in idle neighbours.
_MARGIN = 2 * ROW_BYTES


@dataclass
class LoweredTile:
    b: TileBuilder
    body: list[Node]
    private_bytes: int  # for each lane
    ram_bytes: int = 0  # of local memory
    local: dict[str, LocalVariable] = field(default_factory=dict)
    ram_accesses: dict[Value, LocalAccess] = field(default_factory=dict)
    indexed: dict[str, int] = field(default_factory=dict)  # as in `PrivateMemory`
    positions: dict[int, Value] = field(default_factory=dict)
    chances: Chances = field(default_factory=Chances)

    @property
    def promoted_bytes(self) -> int:
        return max((v.end for v in self.local.values() if v.in_registers), default=0)


class TileLowering:
    def __init__(self, kernel: KernelLowering, shape: LaunchShape, ndrange: NDRange) -> None:
        self._kernel, self._shape, self.ndrange = kernel, shape, ndrange
        self.aliased = shape.aliased
        self._stale = kernel.ordering.stale_loads(shape.aliased)
        arguments = kernel.kernel.arguments
        self._made = {made.name: made for made in kernel.kernel.instructions()}
        self._positions = {argument.name: n for n, argument in enumerate(arguments)}
        self.local_variables = kernel.placement.local.shapes | {
            argument.name: Shape(size, max(min(size & -size, 2 * ROW_BYTES), argument.alignment))
            for argument, size in zip(arguments, shape.local_bytes, strict=True)
            if argument.type.space == AddressSpace.LOCAL
        }
        stores = [a for a in kernel.accesses.all if a.writes]
        self.stores_bytes = any(
            made.opcode == "store" and made.operands[0].type.size == 1
            for made in kernel.kernel.instructions()
        )
        self.copies = frozenset(self.local_variables).difference(
            *(
                kernel.accesses.roots(a.pointer)
                for a in stores
                if not self._only_copies(a.instruction)
            )
        )
        self._changing = {
            root
            for access in stores
            if access.pointer.type.space == AddressSpace.GLOBAL
            for root in kernel.accesses.roots(access.pointer)
        } | ({"?"} if shape.aliased else set())
        self._data = np.frombuffer(kernel.constants.data, "<u4").astype(np.int64)
        self._data[[offset // 4 for offset in kernel.constants.relocations]] = ANYTHING

    def _only_copies(self, store: Instruction) -> bool:
        """Whether what it stores owes nothing to local memory. Only speed depends on this."""
        pending, seen = [store], set[Instruction]()
        while pending:
            if (made := pending.pop()) not in seen:
                seen.add(made)
                pending += (self._made[name] for name in made.names() if name in self._made)
        reads = (access for made in seen for access in accesses_of(made) if access.reads)
        return all(access.pointer.type.space != AddressSpace.LOCAL for access in reads)

    def drop_idle_tiles(self, tile: Tile) -> None:
        """Hosts round a global size up, and the kernel then tests its ids. Find where work ends."""
        if not self.ndrange.busy_size:
            return
        sizes, lower = (
            [*self.ndrange.busy_size],
            partial(self._lower, tile, Unrolling(0), frozenset()),
        )
        whole = lower(())
        for d, first, last in beyond_borders(whole.b, whole.body, whole.positions):
            beyond = values_in(lower(((d, first, last),), borders=False).body)
            if not any(value.op in ("store", "atomic") for value in beyond):
                sizes[d] = first * tile.size[d]
        self.ndrange = replace(self.ndrange, busy_size=(sizes[0], sizes[1], sizes[2]))

    def lower(
        self, tile: Tile, unrolling: Unrolling, in_ram: frozenset[str], has_interior: bool
    ) -> LoweredTile:
        """``in_ram`` names local variables. Private arrays go there if their indices require it."""
        lowered = self._lower(tile, unrolling, in_ram, ())
        room, too_large = _MOST_INDEXED_WORDS, set()
        for name, words in sorted(lowered.indexed.items(), key=lambda item: item[1]):
            if (room := room - words * tile.vectors) < 0:
                too_large.add(name)
        interior: Interior = ()
        if self.ndrange.global_size:
            interior = interior_of(lowered.b, lowered.body, lowered.positions)
        if too_large or (interior and has_interior):
            lowered = self._lower(tile, unrolling, in_ram | too_large, interior * has_interior)
        lowered.chances.interior = bool(interior)
        lowered.chances.indexed = frozenset(lowered.indexed)
        return lowered

    def _lower(
        self,
        tile: Tile,
        unrolling: Unrolling,
        in_ram: frozenset[str],
        interior: Interior,
        borders: bool = True,
    ) -> LoweredTile:
        kernel, b = self._kernel, TileBuilder(tile.width, self._data)
        items = TileItems(b, tile, self.ndrange)
        placement = PrivatePlacement(kernel.kernel, kernel.accesses, _PRIVATE_WORDS, in_ram)
        uniformity = Uniformity(kernel.flow, partial(tile.varies, self.ndrange.local_size))
        lowered = LoweredTile(b, b.body, placement.frame_bytes * tile.vectors)

        def build() -> None:
            lanes = TileLanes(b)
            private = TilePrivateMemory(lanes, placement, kernel.accesses)
            values = kernel.bind_names(b, private, partial(self._argument_word, b))
            lowered.local = self._place_locals(b, tile, self._with_aliases(in_ram), values)
            lanes.mask = items.real
            changes = partial(kernel.private_changes, private)
            control = TileControl(lanes, kernel.flow, uniformity, values, changes, unrolling)
            memory = TileMemory(lanes, private, lowered.local, self._changing)
            kernel.lower_body(lanes, control, memory, items, self._stale)
            lowered.ram_accesses |= memory.in_ram
            lowered.indexed |= private.indexed
            lowered.chances, lowered.positions = control.chances, items.positions

        items.each(interior, build, borders)
        ram = max(
            (v.end + _MARGIN for v in lowered.local.values() if not v.in_registers), default=0
        )
        lowered.ram_bytes = align_up(ram, max(kernel.placement.local.alignment, 2 * ROW_BYTES))
        return lowered

    def _argument_word(self, b: TileBuilder, argument: Argument, part: int, index: int) -> Value:
        position = self._positions[argument.name]
        if (value := self._shape.values[position]) is not None:
            return b.const(value >> 32 * part)
        alignment = 1 if part or argument.by_value else self._shape.alignments[position]
        if argument.type.kind == "pointer" and not argument.by_value:
            alignment = max(alignment, 4)
        return b.uniform(Uniform.ARGUMENT, index, -alignment & WORD)

    def _with_aliases(self, in_ram: frozenset[str]) -> frozenset[str]:
        """Variables that one access may choose between have to be in the same place."""
        accesses = self._kernel.accesses
        pointers = [a.pointer for a in accesses.all if a.pointer.type.space == AddressSpace.LOCAL]
        for roots in map(accesses.roots, pointers):
            roots = frozenset(self.local_variables) if "?" in roots else roots
            if roots & in_ram and roots - in_ram:
                return self._with_aliases(in_ram | roots)
        return in_ram

    def _place_locals(
        self, b: TileBuilder, tile: Tile, in_ram: frozenset[str], values: dict[str, Limbs]
    ) -> dict[str, LocalVariable]:
        local_size = self.ndrange.local_size
        groups = [-(-size // each) for size, each in zip(tile.size, local_size, strict=True)]
        places = [p // size for p, size in zip(tile.positions()[0], local_size, strict=True)]
        group = np.ravel_multi_index(places, groups, order="F")
        ends, placed = dict.fromkeys((True, False), _MARGIN), {}
        for name, (size, alignment) in self.local_variables.items():
            in_registers, size = name not in in_ram, align_up(size, max(alignment, 4))
            start = align_up(ends[in_registers], max(alignment, ROW_BYTES))
            ends[in_registers] = start + size * math.prod(groups)
            placed[name] = LocalVariable(start, ends[in_registers], in_registers)
            base = b.false if in_registers else local_segment(b)
            values[name] = [b("add", base, b.table(start + size * group))]
        return placed
