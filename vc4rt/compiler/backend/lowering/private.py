"""Private variables that LLVM left in memory, because they are indexed at run time.

Small ones go into registers all the same, where an index costs a select for each word. The rest
live in the frame, with the lanes' words interleaved so that one index is one DMA.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from vc4rt.compiler.backend.analysis.accesses import Access, Accesses
from vc4rt.compiler.backend.analysis.data import place
from vc4rt.compiler.backend.ir import IDLE, Transfer, Value
from vc4rt.compiler.backend.lowering.lanes import Lanes, Variable
from vc4rt.compiler.llvm.module import Kernel, UnsupportedError
from vc4rt.qpu.claims import OWN_MEMORY, Claim
from vc4rt.qpu.launch import align_up
from vc4rt.signature import AddressSpace

MAX_PRIVATE_BYTES = 64 << 10
UNROLLED_COPY_BYTES = 256  # a longer copy is a loop, which cannot write registers
_REGISTER_WORDS = 24  # for all variables together
_ORIGIN = 1 << 10  # of private addresses, so that none is null


class PrivateMemory:
    def __init__(self, lanes: Lanes, kernel: Kernel, accesses: Accesses) -> None:
        self._lanes = lanes
        self._b = lanes.b
        self._accesses = accesses
        shapes = dict(_variables(kernel))
        pinned = {
            root
            for access in accesses.all
            if not _fits_registers(access, accesses)
            for root in accesses.roots(access.pointer)
        }
        self._words: dict[str, int] = {}  # of each variable in registers
        room = _REGISTER_WORDS
        for name, (size, _) in sorted(shapes.items(), key=lambda item: item[1]):
            # A struct argument that is only read stays in the uniforms, and takes no room.
            cost = size // 4 if name in accesses.written else 0
            if name not in pinned and cost <= room:
                self._words[name] = size // 4
                room -= cost
        in_frame = [(name, *shape) for name, shape in shapes.items() if name not in self._words]
        self.size = place(in_frame)[1]
        self._offsets = place(in_frame + [(name, *shapes[name]) for name in self._words])[0]
        if self.size > MAX_PRIVATE_BYTES:
            raise UnsupportedError(
                f"{self.size} bytes of private variables (the limit is {MAX_PRIVATE_BYTES})"
            )

    def address(self, name: str) -> Value:
        return self._b.const(_ORIGIN + self._offsets[name])

    def initialise(self, name: str, words: list[Value]) -> None:
        for index, word in enumerate(words):
            self.store(frozenset({name}), self._b("add", self.address(name), 4 * index), word, 4)

    def changed_by(self, accesses: Iterable[Access]) -> Iterator[Variable]:
        stores = (self._accesses.roots(access.pointer) for access in accesses if access.writes)
        for name in sorted(frozenset(self._words).intersection(frozenset().union(*stores))):
            yield from (Variable("word", name, index) for index in range(self._words[name]))

    def load(self, roots: frozenset[str], address: Value) -> Value:
        if roots.isdisjoint(self._words):
            return self._b.effect(
                "load", self._in_frame(address), attr=Transfer(), claim=Claim(OWN_MEMORY)
            )
        word = self._b.undef
        for variable, chosen in self._candidates(roots, address):
            word = self._b.select(chosen, self._lanes.get(variable), word)
        return word

    def store(self, roots: frozenset[str], address: Value, value: Value, size: int) -> None:
        b, lanes = self._b, self._lanes
        if size < 4:
            shift, field = b("shl", b("and", address, 3), 3), 256**size - 1
            others = b("and", self.load(roots, address), b("not", b("shl", field, shift)))
            value = b("or", others, b("shl", b("and", value, field), shift))
        if roots.isdisjoint(self._words):
            b.effect(
                "store", self._in_frame(address), value, attr=Transfer(), claim=Claim(OWN_MEMORY)
            )
        elif address.op == "const":
            for variable, _ in self._candidates(roots, address):
                lanes.assign(variable, value)
        else:
            for variable, chosen in self._candidates(roots, b.select(lanes.mask, address, 0)):
                lanes.variables[variable] = b.select(chosen, value, lanes.get(variable))

    def _candidates(
        self, roots: frozenset[str], address: Value
    ) -> Iterator[tuple[Variable, Value]]:
        """Yield each word that an address may mean, and the test for whether it does."""
        b, (name,) = self._b, roots
        index = b("shr", b("sub", address, self.address(name)), 2)
        indices = range(self._words[name])
        for i in indices if index.constant is None else indices[index.number :][:1]:
            yield Variable("word", name, i), b("eq", index, i)

    def _in_frame(self, address: Value) -> Value:
        b = self._b
        own_word = b("add", b.leaf("frame"), b("shl", b.leaf("lane", nonzero_bits=15), 2))
        row = b("shl", b("and", b("sub", address, _ORIGIN), -4), 4)
        return b.select(self._lanes.mask, b("add", own_word, row), IDLE)


def _variables(kernel: Kernel) -> Iterator[tuple[str, tuple[int, int]]]:
    """Yield the name, the size and the alignment of each."""
    for argument in kernel.arguments:
        if struct := argument.by_value:
            yield argument.name, (align_up(struct.size, 4), max(struct.alignment, 4))
    for made in kernel.instructions():
        if made.opcode == "alloca":
            count = made.operands[0].value if made.operands else 1
            if not isinstance(count, int):
                raise UnsupportedError("an array of variable length", made.location)
            yield made.name, (align_up(count * made.element.size, 4), max(*made.alignments, 4))


def _fits_registers(access: Access, accesses: Accesses) -> bool:
    if access.pointer.type.space != AddressSpace.PRIVATE:
        return True
    if access.instruction.opcode == "call" and access.writes:
        size = access.instruction.operands[-2].value
        if not isinstance(size, int) or size > UNROLLED_COPY_BYTES:
            return False
    return len(accesses.roots(access.pointer)) == 1
