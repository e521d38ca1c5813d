"""Private variables that LLVM left in memory, because they are indexed at run time.

Small ones go into registers all the same, where an index costs a select for each word. The rest
live in the frame, with the lanes' words interleaved so that one index is one DMA.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from vc4rt.compiler.backend.analysis.accesses import Access, Accesses
from vc4rt.compiler.backend.analysis.placement import PrivatePlacement
from vc4rt.compiler.backend.ir import IDLE, Transfer, Value
from vc4rt.compiler.backend.lowering.lanes import Lanes, Variable
from vc4rt.qpu.claims import OWN_MEMORY, Claim


class PrivateMemory:
    def __init__(self, lanes: Lanes, placement: PrivatePlacement, accesses: Accesses) -> None:
        self.indexed: dict[str, int] = {}  # the words of those in registers with a varying index
        self._lanes = lanes
        self._b = lanes.b
        self._accesses = accesses
        self._words, self._offsets = placement.words, placement.offsets
        self._origin = placement.origin

    def address(self, name: str) -> Value:
        return self._b.const(self._origin + self._offsets[name])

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
                "load",
                *self._in_frame(self._word_offset(address)),
                attr=Transfer(),
                claim=Claim(OWN_MEMORY),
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
                "store",
                *self._in_frame(self._word_offset(address)),
                value,
                attr=Transfer(),
                claim=Claim(OWN_MEMORY),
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
        if index.constant is None:
            self.indexed[name] = len(indices)
        for i in indices if index.constant is None else indices[index.number :][:1]:
            yield Variable("word", name, i), b("eq", index, i)

    def _word_offset(self, address: Value) -> Value:
        return self._b("and", self._b("sub", address, self._origin), -4)

    def _in_frame(self, offset: Value) -> tuple[Value, ...]:
        """Return the operands that tell a load or a store where each lane's word is."""
        b = self._b
        own_word = b("add", b.leaf("frame"), b("shl", b.leaf("lane", nonzero_bits=15), 2))
        return (b.select(self._lanes.mask, b("add", own_word, b("shl", offset, 4)), IDLE),)
