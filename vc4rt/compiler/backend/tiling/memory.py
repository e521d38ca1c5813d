"""Lowers a tile's loads, stores and atomics. Each keeps its mask, for later passes to judge."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from vc4rt.compiler.backend.ir import READ_ONLY, WORD, Transfer, Value
from vc4rt.compiler.backend.lowering.memory import Memory, Place
from vc4rt.compiler.backend.lowering.private import PrivateMemory
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.control import TileLanes
from vc4rt.compiler.backend.tiling.ir import LocalAccess
from vc4rt.compiler.backend.tiling.separation import values_in
from vc4rt.qpu.claims import Claim
from vc4rt.qpu.executable import Uniform
from vc4rt.qpu.launch import ROW_BYTES
from vc4rt.signature import AddressSpace


@dataclass(frozen=True)
class LocalVariable:
    """It has a copy for each group of a tile, one after another."""

    start: int
    end: int
    in_registers: bool


class TilePrivateMemory(PrivateMemory):
    """In the frame, all the tile's copies of a word are adjacent, so one index is a block."""

    _b: TileBuilder

    def _in_frame(self, offset: Value) -> tuple[Value, ...]:
        b = self._b
        own_word = b("add", b.leaf("frame", nonzero_bits=WORD - 3), b.table(4 * np.arange(b.items)))
        return b("add", own_word, b("mul", offset, b.items)), self._lanes.mask


class TileMemory(Memory):
    """``changing`` holds the roots of the buffers that may be stored to during the launch."""

    def __init__(
        self,
        lanes: TileLanes,
        private: PrivateMemory,
        local: dict[str, LocalVariable],
        changing: set[str],
    ) -> None:
        super().__init__(lanes, lanes.b.true, private)
        self._lanes: TileLanes = lanes
        self._b: TileBuilder = lanes.b
        self._local, self._changing = local, changing
        self.in_ram: dict[Value, LocalAccess] = {}  # each access to local variables there

    def load(self, place: Place, size: int) -> list[Value]:
        if not (access := self._in_registers(place)):
            with self._in_ram(place) as moved:
                return super().load(moved, size)
        b, words = self._b, [self._b.false] * -(-size // 4)
        for at, count in self._pieces(place, size):
            address, attr = b("add", place.address, at), access._replace(size=count)
            piece = b.effect("local_load", address, self._lanes.mask, attr=attr, width=b.items)
            piece = b("and", piece, 256**count - 1)
            words[at // 4] = b("or", words[at // 4], b("shl", piece, 8 * (at % 4)))
        return words

    def store(self, place: Place, words: list[Value], size: int) -> None:
        if not (access := self._in_registers(place)):
            with self._in_ram(place) as moved:
                super().store(moved, words, size)
            return
        b = self._b
        for at, count in self._pieces(place, size):
            address, piece = b("add", place.address, at), b("shr", words[at // 4], 8 * (at % 4))
            attr = access._replace(size=count)
            b.effect("local_store", address, self._lanes.mask, piece, attr=attr)

    def atomic(self, operation: str, place: Place, *operands: Value) -> Value:
        args = place.address, self._lanes.mask, *operands
        if access := self._in_registers(place):
            return self._b.effect("local_atomic", *args, attr=access._replace(operation=operation))
        with self._in_ram(place):
            attr = Transfer(operation=operation)
            return self._b.effect("atomic", *args, attr=attr, claim=Claim(place.reach))

    def _variables(self, place: Place) -> tuple[LocalAccess, bool]:
        """Return the extent of the variables that it may touch, and if they are in registers."""
        found = [v for name, v in self._local.items() if name in place.roots or "?" in place.roots]
        extent = min((v.start for v in found), default=0), max((v.end for v in found), default=0)
        return LocalAccess(*extent), any(variable.in_registers for variable in found)

    def _in_registers(self, place: Place) -> LocalAccess | None:
        access, in_registers = self._variables(place)
        return access if place.space == AddressSpace.LOCAL and in_registers else None

    @contextmanager
    def _in_ram(self, place: Place) -> Iterator[Place]:
        """Local memory that is not in registers is like global memory that may be stale."""
        if place.space != AddressSpace.LOCAL:
            yield place
            return
        first = len(self._b.body)
        yield replace(place, space=AddressSpace.GLOBAL, stale=True)
        made = (v for v in values_in(self._b.body[first:]) if isinstance(v.attr, Transfer))
        self.in_ram |= dict.fromkeys(made, self._variables(place)[0])

    def _pieces(self, place: Place, size: int) -> list[tuple[int, int]]:
        """Cut an access so that no piece whose address is unknown straddles two words."""
        step = 4 if self._b.numbers(place.address) is not None else min(place.known_alignment, 4)
        pieces = [(at, min(step, size - at)) for at in range(0, size, step)]
        return [*pieces[:-1], (size - 3, 2), (size - 1, 1)] if pieces[-1][1] == 3 else pieces

    def _load_word(self, place: Place, offset: int, whole_bytes: int = 1) -> Value:
        b, address = self._b, self._b("add", place.address, offset)
        if place.space == AddressSpace.PRIVATE:
            return self._private.load(place.roots, address)
        mask = b.true if self._lanes.is_occupied() and not b.width(address) else self._lanes.mask
        if place.stale:
            attr = Transfer(scattered=b.form(address).varying is not None)
            return b.effect("load", address, mask, attr=attr, claim=Claim(place.reach))
        read_only = place.space == AddressSpace.CONSTANT and not self._changing & {"?"}
        read_only |= self._changing.isdisjoint(place.roots | {"?"})
        return b.masked_gather(
            address, mask, Claim(place.reach, whole_bytes), READ_ONLY if read_only else None
        )

    def _store_items(
        self, place: Place, address: Value, values: list[Value], item_bytes: int, count: int
    ) -> None:
        if place.space == AddressSpace.PRIVATE:
            self._private.store(place.roots, address, values[0], item_bytes)
        else:
            attr = Transfer(item_bytes=item_bytes, items=count)
            self._b.effect(
                "store", address, self._lanes.mask, *values, attr=attr, claim=Claim(place.reach)
            )


def local_segment(b: TileBuilder) -> Value:
    return b.uniform(Uniform.LOCAL, 0, -ROW_BYTES & WORD)
