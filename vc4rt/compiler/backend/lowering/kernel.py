"""Lowers a whole kernel: binds its arguments and variables, and wraps it in the work-item loop."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from vc4rt.compiler.backend.analysis.accesses import Accesses, accesses_of, is_volatile
from vc4rt.compiler.backend.analysis.alignment import Alignment
from vc4rt.compiler.backend.analysis.data import ConstantData
from vc4rt.compiler.backend.analysis.ordering import Ordering
from vc4rt.compiler.backend.analysis.placement import Placement
from vc4rt.compiler.backend.analysis.uniformity import Uniformity
from vc4rt.compiler.backend.analysis.waiting import waiting_loops
from vc4rt.compiler.backend.builder import Builder
from vc4rt.compiler.backend.ir import WORD, Node, Value
from vc4rt.compiler.backend.lowering.control import ControlFlow
from vc4rt.compiler.backend.lowering.instructions import Instructions
from vc4rt.compiler.backend.lowering.integers import Limbs
from vc4rt.compiler.backend.lowering.lanes import Lanes, Variable
from vc4rt.compiler.backend.lowering.memory import Memory, Place, unpack
from vc4rt.compiler.backend.lowering.private import PrivateMemory
from vc4rt.compiler.backend.lowering.work_items import WorkItems
from vc4rt.compiler.llvm.flow import Flow, Loop
from vc4rt.compiler.llvm.module import Instruction, Kernel, Module, Operand
from vc4rt.qpu.claims import ANYWHERE, OWN_MEMORY, OWN_MEMORY_BIT
from vc4rt.qpu.executable import Uniform
from vc4rt.qpu.origins import Origin
from vc4rt.signature import AddressSpace

_ALIGNED = WORD - 3  # the bits that may be set in the address of a buffer or a segment
_BUFFER_SPACES = (AddressSpace.GLOBAL, AddressSpace.CONSTANT)


@dataclass
class Lowered:
    body: list[Node]
    private_bytes: int


class KernelLowering:
    """What is known of a kernel before lowering, which may then happen more than once."""

    def __init__(
        self,
        module: Module,
        constants: ConstantData,
        kernel: Kernel,
        group: tuple[int, int, int] | None,
    ) -> None:
        self._group = group  # the local size, if it is known
        self._kernel = kernel
        self._constants = constants
        self.flow = Flow(kernel)
        self.accesses = Accesses(kernel, self.flow)
        self.ordering = Ordering(kernel, self.flow, self.accesses)
        callees = {made.detail for made in kernel.instructions() if made.opcode == "call"}
        spaces = {access.pointer.type.space for access in self.accesses.all}
        self.uses_barriers = "barrier" in callees
        self.waiting_loops = waiting_loops(kernel, self.flow, self.uses_barriers)
        self.cooperative = bool(
            self.uses_barriers or AddressSpace.LOCAL in spaces or self.waiting_loops
        )
        self.uses_printf = "printf" in callees
        self.uses_atomics = self.uses_printf or any(a.reads and a.writes for a in self.accesses.all)
        self._alignment = Alignment(kernel)
        self.placement = Placement(module, kernel, self.accesses, self._alignment)
        self._uniformity = Uniformity(self.flow, self.cooperative)

    def lower(self, stale_loads: frozenset[Instruction]) -> Lowered:
        b = Builder()
        lanes = Lanes(b)
        private = PrivateMemory(lanes, self.placement.private, self.accesses)
        work_items = WorkItems(b, self.cooperative, self._group)

        def private_changes(loop: Loop) -> Iterable[Variable]:
            return private.changed_by(
                a for name in loop.blocks for a in self.accesses.by_block[name]
            )

        def locate(made: Instruction, pointer: Operand, address: Value, alignment: int) -> Place:
            space = pointer.type.space
            volatile = is_volatile(made) and space == AddressSpace.GLOBAL
            uniform = self._is_uniform(made, pointer, control.block)
            roots, stale = self.accesses.roots(pointer), volatile or made in stale_loads
            # A simulator sees a gather's own address. Elsewhere a false promise would go unnoticed.
            if stale or space in (AddressSpace.LOCAL, AddressSpace.PRIVATE):
                alignment = min(alignment, self._alignment.of(pointer))
            in_vpm = space == AddressSpace.LOCAL and self.placement.local.may_be_in_vpm(roots)
            reach = self._reach(roots)
            return Place(address, space, alignment, roots, uniform, stale, reach, in_vpm)

        with work_items.each():
            values = self._bind_names(b, private)
            # A spare lane would get another result from an atomic than the lane that it repeats,
            # and would break up a run of addresses in local memory.
            masked = self.uses_atomics or self.cooperative
            lanes.mask, real = (work_items.real, b.true) if masked else (b.true, work_items.real)
            # Where no barrier counts the batches' turns, a waiting batch can give way to the next.
            yielding = frozenset() if self.uses_barriers else self.waiting_loops
            control = ControlFlow(
                lanes, self.flow, self._uniformity, values, private_changes, yielding
            )
            joined = self.ordering.joined_stores(stale_loads)
            memory = Memory(lanes, real, private)
            b.origin = Origin(
                next((i.location for i in self._kernel.instructions() if i.line), None)
            )
            control.lower(Instructions(lanes, memory, work_items, control.lookup, locate, joined))
        return Lowered(b.body, self.placement.private.frame_bytes)

    def _reach(self, roots: frozenset[str]) -> int:
        buffers = [a.name for a in self._kernel.arguments if a.type.space in _BUFFER_SPACES]
        if not roots or "?" in roots:
            return ANYWHERE
        bits = {name: 1 << index for index, name in enumerate(buffers[:OWN_MEMORY_BIT])}
        return sum({bits.get(root, OWN_MEMORY) for root in roots})

    def _is_uniform(self, made: Instruction, pointer: Operand, block: str) -> bool:
        """Whether all lanes agree on the address, and for a store on what goes there."""
        accesses = list(accesses_of(made))
        if not any(access.writes and not access.reads for access in accesses):
            return self._uniformity.is_uniform(pointer, block)
        copies_private = any(a.pointer.type.space == AddressSpace.PRIVATE for a in accesses)
        return not copies_private and all(
            self._uniformity.is_uniform(o, block) for o in made.operands
        )

    def _bind_names(self, b: Builder, private: PrivateMemory) -> dict[str, Limbs]:
        values = {
            name: [b("add", b.uniform(*base, _ALIGNED), offset)]
            for base, offsets in (
                ((Uniform.DATA, 0), self._constants.offsets),
                ((Uniform.LOCAL, 0), self.placement.local.offsets[0]),
                ((Uniform.LOCAL, 1), self.placement.local.offsets[1]),
            )
            for name, offset in offsets.items()
        }
        for made in self._kernel.instructions():
            if made.opcode == "alloca":
                values[made.name] = [private.address(made.name)]
        first = 0
        for argument in self._kernel.arguments:
            count = -(-(argument.by_value or argument.type).size // 4)
            is_buffer = argument.type.kind == "pointer" and not argument.by_value
            nonzero_bits = _ALIGNED if is_buffer else WORD
            words = [
                b.uniform(Uniform.ARGUMENT, first + index, nonzero_bits) for index in range(count)
            ]
            first += count
            if argument.by_value:
                private.initialise(argument.name, words)
                values[argument.name] = [private.address(argument.name)]
            else:
                values[argument.name] = unpack(b, argument.type, words)
        return values
