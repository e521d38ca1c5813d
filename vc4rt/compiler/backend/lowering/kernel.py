"""Lowers a whole kernel: binds its arguments and variables, and wraps it in the work-item loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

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
from vc4rt.compiler.backend.lowering.work_items import WorkItemFunctions, WorkItems
from vc4rt.compiler.llvm.flow import Flow, Loop
from vc4rt.compiler.llvm.module import Argument, Instruction, Kernel, Module, Operand
from vc4rt.qpu.claims import ANYWHERE, OWN_MEMORY, OWN_MEMORY_BIT
from vc4rt.qpu.executable import Uniform
from vc4rt.qpu.origins import Origin
from vc4rt.signature import AddressSpace

_ALIGNED = WORD - 3  # the bits that may be set in the address of a buffer or a segment
_BUFFER_SPACES = (AddressSpace.GLOBAL, AddressSpace.CONSTANT)


class Lowered(NamedTuple):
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
        self.kernel = kernel
        self.constants = constants
        self.flow = Flow(kernel)
        self.accesses = Accesses(kernel, self.flow)
        self.ordering = Ordering(kernel, self.flow, self.accesses)
        callees = {made.detail for made in kernel.instructions() if made.opcode == "call"}
        spaces = {access.pointer.type.space for access in self.accesses.all}
        self.uses_barriers = "barrier" in callees
        self.waiting_loops = waiting_loops(kernel, self.flow, self.accesses, self.uses_barriers)
        self.cooperative = bool(
            self.uses_barriers or AddressSpace.LOCAL in spaces or self.waiting_loops
        )
        self.uses_printf = "printf" in callees
        self.uses_atomics = self.uses_printf or any(a.reads and a.writes for a in self.accesses.all)
        self._alignment = Alignment(kernel)
        self.placement = Placement(module, kernel, self.accesses, self._alignment)
        self._uniformity = Uniformity(self.flow, self._id_varies)

    def _id_varies(self, function: str, d: int) -> bool:
        return function != "get_group_id" if self.cooperative else d == 0

    def lower(self, stale_loads: frozenset[Instruction]) -> Lowered:
        b = Builder()
        lanes = Lanes(b)
        private = PrivateMemory(lanes, self.placement.private, self.accesses)
        work_items = WorkItems(b, self.cooperative, self._group)
        with work_items.each():
            values = {
                name: [b("add", b.uniform(Uniform.LOCAL, segment, _ALIGNED), offset)]
                for segment, offsets in enumerate(self.placement.local.offsets)
                for name, offset in offsets.items()
            }
            values |= self.bind_names(b, private, partial(_argument_word, b))
            # A spare lane would get another result from an atomic than the lane that it repeats,
            # and would break up a run of addresses in local memory.
            masked = self.uses_atomics or self.cooperative
            lanes.mask, real = (work_items.real, b.true) if masked else (b.true, work_items.real)
            # Where no barrier counts the batches' turns, a waiting batch can give way to the next.
            yielding = frozenset() if self.uses_barriers else self.waiting_loops
            changes = partial(self.private_changes, private)
            control = ControlFlow(lanes, self.flow, self._uniformity, values, changes, yielding)
            self.lower_body(lanes, control, Memory(lanes, real, private), work_items, stale_loads)
        return Lowered(b.body, self.placement.private.frame_bytes)

    def private_changes(self, private: PrivateMemory, loop: Loop) -> Iterable[Variable]:
        return private.changed_by(a for name in loop.blocks for a in self.accesses.by_block[name])

    def lower_body(
        self,
        lanes: Lanes,
        control: ControlFlow,
        memory: Memory,
        work_items: WorkItemFunctions,
        stale_loads: frozenset[Instruction],
    ) -> None:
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

        joined = self.ordering.joined_stores(stale_loads)
        first = next((made.location for made in self.kernel.instructions() if made.line), None)
        lanes.b.origin = Origin(first)
        control.lower(Instructions(lanes, memory, work_items, control.lookup, locate, joined))

    def _reach(self, roots: frozenset[str]) -> int:
        buffers = [a.name for a in self.kernel.arguments if a.type.space in _BUFFER_SPACES]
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

    def bind_names(
        self, b: Builder, private: PrivateMemory, word: Callable[[Argument, int, int], Value]
    ) -> dict[str, Limbs]:
        """Give a value to each name but those of local variables.

        ``word`` gives an argument's word, by its index there and among all the arguments' words.
        """
        data = b.uniform(Uniform.DATA, nonzero_bits=_ALIGNED)
        values = {name: [b("add", data, offset)] for name, offset in self.constants.offsets.items()}
        for made in self.kernel.instructions():
            if made.opcode == "alloca":
                values[made.name] = [private.address(made.name)]
        first = 0
        for argument in self.kernel.arguments:
            count = -(-(argument.by_value or argument.type).size // 4)
            words = [word(argument, index, first + index) for index in range(count)]
            first += count
            if argument.by_value:
                private.initialise(argument.name, words)
                values[argument.name] = [private.address(argument.name)]
            else:
                values[argument.name] = unpack(b, argument.type, words)
        return values


def _argument_word(b: Builder, argument: Argument, _: int, index: int) -> Value:
    is_buffer = argument.type.kind == "pointer" and not argument.by_value
    return b.uniform(Uniform.ARGUMENT, index, _ALIGNED if is_buffer else WORD)
