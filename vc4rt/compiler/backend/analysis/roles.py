"""Finds the integer arguments whose values would help specialised code, by how each is used.

Only speed depends on the answer. It errs toward leaving a value open, since each new value of a
marked argument can cost a compilation.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from vc4rt.compiler.backend.analysis.accesses import Accesses, accesses_of
from vc4rt.compiler.llvm.flow import Flow
from vc4rt.compiler.llvm.module import Instruction, Kernel
from vc4rt.qpu.shape import Role
from vc4rt.signature import AddressSpace

_IDS = ("get_global_id", "get_local_id", "get_group_id")
_CLAMPS = ("llvm.smin", "llvm.smax", "llvm.umin", "llvm.umax")
_SHIFTS = ("shl", "lshr", "ashr")
_DIVISIONS = ("udiv", "sdiv", "urem", "srem")


def roles(kernel: Kernel, flow: Flow, accesses: Accesses) -> tuple[Role, ...]:
    """Return the role of each parameter."""
    uses = _Uses(kernel, flow, accesses)
    strides, bounds = uses.sources(uses.strides()), uses.sources(uses.bounds())
    # What is compared with an id and also added to an index is a position, such as a pivot's.
    bounds -= uses.sources(uses.buffer_pointers, lambda made: not _chooses(made))
    ranked = [(Role.MODE, {kernel.arguments[index].name for index in kernel.modes})]
    ranked += (Role.STRIDE, strides), (Role.BOUND, bounds), (Role.OFFSET, uses.addressing)
    return tuple(
        next((role for role, names in ranked if argument.name in names), Role.NONE)
        if argument.type.kind == "int"
        else Role.NONE
        for argument in kernel.arguments
    )


class _Uses:
    def __init__(self, kernel: Kernel, flow: Flow, accesses: Accesses) -> None:
        self._flow = flow
        self._made = {made.name: made for made in kernel.instructions() if made.name}
        self._users: dict[str, list[str]] = defaultdict(list)
        for name, made in self._made.items():
            for operand in _inputs(made):
                self._users[operand].append(name)
        headers = (flow.blocks[name] for loop in flow.loops for name in loop.headers)
        self._counters = {phi.name: phi for block in headers for phi in block.phis}
        ids = [name for name, made in self._made.items() if made.detail in _IDS]
        self._indices = _closure([*ids, *self._counters], self._users.__getitem__)
        self.pointers = [a.pointer.value for a in accesses.all if isinstance(a.pointer.value, str)]
        self.buffer_pointers = [
            a.pointer.value
            for a in accesses.all
            if isinstance(a.pointer.value, str) and a.pointer.type.space == AddressSpace.GLOBAL
        ]
        self.addressing = self.sources(self.pointers)

    def sources(
        self, names: Iterable[str], through: Callable[[Instruction], bool] = bool
    ) -> set[str]:
        """Return these values and all that they are computed from."""

        def inputs(name: str) -> Iterable[str]:
            made = self._made.get(name)
            return _inputs(made) if made and through(made) else ()

        return _closure(names, inputs)

    def strides(self) -> Iterator[str]:
        """Yield what multiplies or divides an index, or steps a loop's, for an address."""
        for name, made in self._made.items():
            inputs = list(_inputs(made))
            if name in self.addressing and not self._indices.isdisjoint(inputs):
                steps = any(
                    name in self._counters[i].names() for i in inputs if i in self._counters
                )
                if steps or made.opcode in ("mul", *_DIVISIONS) or made.detail.endswith("mul24"):
                    yield from (each for each in inputs if each not in self._indices)

    def bounds(self) -> Iterator[str]:
        """Yield what ends a loop, limits an index or divides."""
        for loop in self._flow.loops:
            for source, _ in loop.exits():
                yield from loop.blocks[source].body[-1].names()
        for made in self._made.values():
            inputs = list(_inputs(made))
            if made.opcode == "icmp" or made.detail.startswith(_CLAMPS):
                yield from () if self._indices.isdisjoint(inputs) else inputs
            elif made.opcode in _DIVISIONS and isinstance(made.operands[1].value, str):
                yield made.operands[1].value


def _inputs(made: Instruction) -> Iterable[str]:
    """Loaded data and floats start afresh. A shift's count is most often the number of a pass."""
    if any(accesses_of(made)) or made.type.scalar.kind == "float":
        return ()
    operands = made.operands[:1] if made.opcode in _SHIFTS else made.operands
    return [operand.value for operand in operands if isinstance(operand.value, str)]


def _chooses(made: Instruction) -> bool:
    choices = ("phi", "select", "icmp", *_DIVISIONS)
    return made.opcode in choices or made.detail.startswith(_CLAMPS)


def _closure(starts: Iterable[str], step: Callable[[str], Iterable[str]]) -> set[str]:
    found: set[str] = set()
    pending = list(starts)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += step(name)
    return found
