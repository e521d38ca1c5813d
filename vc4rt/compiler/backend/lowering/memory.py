"""Loads and stores of any size and alignment, in terms of the whole words that the QPU moves."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

from vc4rt.compiler.backend.analysis.placement import UNROLLED_COPY_BYTES
from vc4rt.compiler.backend.builder import Builder, split_offset
from vc4rt.compiler.backend.ir import IDLE, NEUTRAL, WORD, Attribute, Guard, Loop, Transfer, Value
from vc4rt.compiler.backend.lowering.lanes import Lanes
from vc4rt.compiler.backend.lowering.private import PrivateMemory
from vc4rt.compiler.llvm.types import Type
from vc4rt.qpu.claims import ANYWHERE, OWN_MEMORY, Claim
from vc4rt.qpu.executable import Uniform
from vc4rt.qpu.launch import IDLE_LOAD_BYTES, ROW_BYTES
from vc4rt.signature import AddressSpace


@dataclass(frozen=True)
class Place:
    address: Value
    space: int
    alignment: int
    roots: frozenset[str] = frozenset()
    uniform: bool = False  # the address is, and so is what a store puts there
    stale: bool = False  # the TMU could hold an old copy
    reach: int = ANYWHERE  # as in a `Claim`
    in_vpm: bool = False  # the launch may have put it there

    @property
    def known_alignment(self) -> int:
        bits = self.address.nonzero_bits | 4
        return max(self.alignment, bits & -bits)


def pack(b: Builder, type_: Type, limbs: Iterable[Value]) -> list[Value]:
    """Return the words that hold a value in memory."""
    words = [b.false] * -(-type_.stored_bytes // 4)
    for (offset, bits), limb in zip(type_.limbs, limbs, strict=True):
        word, shift = divmod(offset, 32)
        words[word] = b("or", words[word], b("shl", limb, shift))
        if shift + bits > 32:
            words[word + 1] = b("or", words[word + 1], b("shr", limb, 32 - shift))
    return words


def unpack(b: Builder, type_: Type, words: list[Value]) -> list[Value]:
    limbs = []
    for offset, bits in type_.limbs:
        word, shift = divmod(offset, 32)
        limb = b("shr", words[word], shift)
        if shift + bits > 32:
            limb = b("or", limb, b("shl", words[word + 1], 32 - shift))
        limbs.append(b("and", limb, WORD >> 32 - bits))
    return limbs


def _shifted(b: Builder, words: list[Value], bits: Value) -> list[Value]:
    """Shift a row of words down by up to 31 bits, and drop the last."""
    return [
        b("or", b("shr", low, bits), b("shl", b("shl", high, 1), b("not", bits)))
        for low, high in pairwise(words)
    ]


def masked_gather(
    b: Builder, address: Value, mask: Value, claim: Claim, attr: Attribute = None
) -> Value:
    """Give the idle lanes a harmless address. Loads from near one address share its select."""
    reach, (base, near) = IDLE_LOAD_BYTES // 2, split_offset(address)
    if not -reach <= near < reach:
        base, near = address, 0
    harmless = b("add", b.uniform(Uniform.STREAM), reach)
    idle = 0 if mask is b.true else OWN_MEMORY
    claim = Claim(claim.reach | idle, 1 if near % claim.whole_bytes else claim.whole_bytes)
    return b.gather(b("add", b.select(mask, base, harmless), near), claim, attr)


class Memory:
    def __init__(self, lanes: Lanes, real: Value, private: PrivateMemory) -> None:
        self._lanes = lanes
        self._b = lanes.b
        self._real = real
        self._private = private

    def load(self, place: Place, size: int) -> list[Value]:
        """Return words that start with the place's bytes. What follows them is arbitrary."""
        b = self._b
        base, offset = split_offset(place.address)
        skip = 0 if base.nonzero_bits & 3 else offset % 4
        if skip:  # then bytes of one word share its load
            aligned = replace(place, address=b("add", base, offset - skip))
            words = [*self.load(aligned, skip + size), b.false]
            return _shifted(b, words, b.const(8 * skip))[: -(-size // 4)]
        # A load that trusts the alignment would go wrong if these bytes crossed into another word.
        whole = place.alignment if place.alignment >= size or place.alignment >= 4 else 1
        words = [self._load_word(place, offset, min(whole, 4)) for offset in range(0, size, 4)]
        if place.known_alignment >= 4:
            return words
        words.append(self._load_last_word(place, size) if size > place.known_alignment else b.false)
        return _shifted(b, words, b("shl", place.address, 3))

    def _load_last_word(self, place: Place, size: int) -> Value:
        """Load the word that misaligned bytes may run on into. Spare a DMA if none are."""
        b = self._b
        if not (place.stale or place.space == AddressSpace.LOCAL):
            return self._load_word(place, size - 1)
        guard = Guard(b("and", self._lanes.mask, b.nonzero(b("and", place.address, 3))))
        with b.inside(guard):
            word = self._load_word(place, size - 1)
        return b.result(guard, b.false, word)

    def _load_word(self, place: Place, offset: int, whole_bytes: int = 1) -> Value:
        """Load the aligned word that holds the byte at an offset."""
        b, address = self._b, self._b("add", place.address, offset)
        if place.space == AddressSpace.PRIVATE:
            return self._private.load(place.roots, address)
        # Code that touches memory runs only if some lane wants it, so a uniform address is good.
        mask = b.true if place.uniform else self._lanes.mask
        if place.space == AddressSpace.LOCAL or place.stale:
            return b.effect(
                "load",
                b.select(mask, address, IDLE),
                attr=Transfer(place.in_vpm, place.uniform),
                claim=Claim(place.reach),
            )
        return masked_gather(b, address, mask, Claim(place.reach, whole_bytes))

    def store(self, place: Place, words: list[Value], size: int) -> None:
        b, offset = self._b, 0
        while offset < size:
            # Global memory takes up to a row at once, in items of one size.
            left = min(size - offset, ROW_BYTES)
            together = place.space == AddressSpace.GLOBAL
            sizes = (n for n in (4, 2, 1) if n <= min(place.known_alignment, left))
            item_bytes = next(n for n in sizes if not (together and left % n))
            count = left // item_bytes if together else 1
            taken = words[offset // 4 :][: -(-count * item_bytes // 4)]
            values = [b("shr", word, 8 * (offset % 4)) for word in taken]
            self._store_items(place, b("add", place.address, offset), values, item_bytes, count)
            offset += item_bytes * count

    def _store_items(
        self, place: Place, address: Value, values: list[Value], item_bytes: int, count: int
    ) -> None:
        b, access = self._b, Transfer(place.in_vpm, False, item_bytes, count)
        effect = partial(b.effect, claim=Claim(place.reach))
        if place.space == AddressSpace.PRIVATE:
            self._private.store(place.roots, address, values[0], item_bytes)
        elif not place.uniform:
            effect("store", self._unless_idle(address), *values, attr=access)
        elif access.local or count > 1:
            first_lane = b("eq", b.leaf("lane", nonzero_bits=15), 0)
            effect("store", b.select(first_lane, address, IDLE), *values, attr=access)
        else:
            effect("store", address, *values, attr=access._replace(uniform=True))

    def atomic(self, operation: str, place: Place, *operands: Value) -> Value:
        b, attr = self._b, Transfer(operation=operation)
        effect = partial(b.effect, claim=Claim(place.reach))
        if place.uniform and operation in NEUTRAL:  # idle lanes would only split up the run
            operand = b.select(self._lanes.mask, operands[0], NEUTRAL[operation])
            return effect("atomic", place.address, operand, attr=attr)
        return effect("atomic", self._unless_idle(place.address), *operands, attr=attr)

    def _unless_idle(self, address: Value) -> Value:
        return self._b.select(self._real, self._b.select(self._lanes.mask, address, IDLE), IDLE)

    def copy(self, target: Place, source: Place | Value, size: Value, overlap: bool) -> None:
        """Copy from a place, or fill with a byte."""
        b = self._b
        if isinstance(source, Value):
            source = b("mul24", source, 0x0101)
            source = b("or", source, b("shl", source, 16))

        def move(offset: Value, count: int, alignment: int) -> None:
            def moved(place: Place) -> Place:
                address = b("add", place.address, offset)
                uniform = place.uniform and offset.op == "const"
                aligned = min(place.alignment, alignment)
                return replace(place, address=address, alignment=aligned, uniform=uniform)

            if isinstance(source, Value):
                self.store(moved(target), [source] * -(-count // 4), count)
            else:
                self.store(moved(target), self.load(moved(source), count), count)

        if size.op == "const" and size.number <= UNROLLED_COPY_BYTES:
            step = UNROLLED_COPY_BYTES if overlap else ROW_BYTES
            for start in range(0, size.number, step):
                move(b.const(start), min(step, size.number - start), step)
            return

        step = next(n for n in (16, 4, 2, 1) if not size.nonzero_bits % n)
        downward = b.false
        if overlap and isinstance(source, Place):
            downward = b("ltu", source.address, target.address)
        mask = b("and", self._lanes.mask, b.nonzero(size))
        with self._lanes.skipping_unless(mask):
            loop = Loop(b.false)
            running, done = b.carry(loop, mask, nonzero_bits=1), b.carry(loop, b.false)
            with b.inside(loop), self._lanes.only(running.value):
                done.after = b("add", done.value, step)
                move(b.select(downward, b("sub", size, done.after), done.value), step, step)
                running.after = b("and", running.value, b("ltu", done.after, size))
                loop.condition = running.after
