"""Rewrites split tile IR in the operations of the back end's own IR."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from vc4rt.compiler.backend.builder import Builder, split_offset
from vc4rt.compiler.backend.ir import (
    IDLE,
    LEAVES,
    PURE,
    READ_ONLY,
    WORD,
    Guard,
    Loop,
    Node,
    Transfer,
    Value,
)
from vc4rt.compiler.backend.lowering import integers
from vc4rt.compiler.backend.lowering.memory import masked_gather
from vc4rt.compiler.backend.tiling import shuffles
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.ir import Table
from vc4rt.compiler.backend.tiling.tables import as_signed
from vc4rt.qpu.claims import OWN_MEMORY, Claim
from vc4rt.qpu.executable import Uniform
from vc4rt.qpu.isa import LANES


@dataclass
class Legal:
    body: list[Node]
    tables: bytes
    sources: dict[Node, Node]  # of the tile IR, behind each loop, guard and access to memory


def legalise(tile: TileBuilder, body: list[Node]) -> Legal:
    legaliser = _Legaliser(tile)
    legaliser.nodes(body)
    return Legal(legaliser.b.body, bytes(legaliser.tables), legaliser.sources)


class _Legaliser:
    def __init__(self, tile: TileBuilder) -> None:
        self.b = Builder()
        self.tables = bytearray()
        self.sources: dict[Node, Node] = {}
        self._tile = tile
        self._new: dict[Value, Value] = {tile.undef: self.b.undef}
        self._placed: dict[bytes, int] = {}

    def _get(self, old: Value) -> Value:
        if old in self._new:
            return self._new[old]
        if old.op == "table":
            return self._vector(np.asarray(as_signed(self._tile.attached(old))))
        assert old.op in LEAVES
        return self.b.leaf(old.op, old.attr, old.nonzero_bits)

    def nodes(self, body: list[Node]) -> None:
        b = self.b
        for node in body:
            if isinstance(node, Value):
                b.origin = node.origin
                self._new[node] = value = self._value(node)
                if value.op not in LEAVES:
                    value.nonzero_bits &= node.nonzero_bits
            elif isinstance(node, Loop):
                loop = Loop(b.false, trips=node.trips)
                self.sources[loop] = node
                for phi in node.phis:
                    b.origin = phi.value.origin
                    before, bits = self._get(phi.before), phi.value.nonzero_bits
                    self._new[phi.value] = b.carry(loop, before, bits).value
                with b.inside(loop):
                    self.nodes(node.body)
                    loop.condition = self._get(node.condition)
                    for old, phi in zip(node.phis, loop.phis, strict=True):
                        phi.after = self._get(old.after)
            else:
                assert isinstance(node, Guard)
                guard = Guard(self._get(node.condition), chance=node.chance)
                self.sources[guard] = node
                befores = [self._get(phi.before) for phi in node.phis]
                with b.inside(guard):
                    self.nodes(node.body)
                    afters = [self._get(phi.after) for phi in node.phis]
                for phi, before, after in zip(node.phis, befores, afters, strict=True):
                    self._new[phi.value] = b.result(guard, before, after)

    def _value(self, old: Value) -> Value:
        b, tile = self.b, self._tile
        if old.op == "add" and old.args[1].op == "table":
            # Vectors that differ by a constant share the rest.
            offsets = np.asarray(as_signed(tile.attached(old.args[1])))
            varying = b("add", self._get(old.args[0]), self._vector(offsets - offsets[0]))
            return b("add", varying, int(offsets[0]))
        args = [self._get(arg) for arg in old.args]
        match old.op:
            case "mul":
                return self._product(old, *args)
            case "udiv" | "urem":
                return integers.divide(b, args[:1], args[1:], 32, False)[old.op == "urem"][0]
            case "select":
                return b.select(*args)
            case "shuffle":
                return self._shuffle(old, args)
            case "lookup":
                return self._lookup(tile.attached(old), args[0])
            case op if op in PURE:
                return b(op, *args)
            case "gather":
                value = masked_gather(b, args[0], args[1], old.claim, old.attr)
            case "load" | "store" | "atomic":
                return self._transfer(old, *args)
            case op:
                value = b.effect(op, *args, attr=old.attr, claim=old.claim)
        self.sources[value] = old
        return value

    def _product(self, old: Value, x: Value, y: Value) -> Value:
        b, (low, high) = self.b, self._tile.range(old.args[0])
        if low < 0 and high - low < 1 << 24 and y.op == "const":  # then one mul24 will do
            lifted = b("sub", x, low)
            if lifted.op not in LEAVES:
                lifted.nonzero_bits &= (1 << (high - low).bit_length()) - 1
            return b("add", integers.product(b, lifted, y), low * y.number)
        return integers.product(b, x, y)

    def _shuffle(self, old: Value, args: list[Value]) -> Value:
        which, element = self._tile.moves(old)
        for number, source in enumerate(old.args):
            if not self._tile.width(source):  # any lane of it will do, so its own
                element = np.where(which == number, np.arange(len(which)), element)
        return shuffles.shuffle(self.b, args, which, element)

    def _vector(self, numbers: Table) -> Value:
        lane = self.b.leaf("lane", nonzero_bits=LANES - 1)
        return shuffles.constant_vector(self.b, numbers) or self._lookup(numbers, lane)

    def _lookup(self, table: Table, index: Value) -> Value:
        b, data = self.b, (table & WORD).astype("<u4").tobytes()
        if data not in self._placed:
            self._placed[data] = len(self.tables)
            self.tables += data + bytes(-len(data) % (4 * LANES))
        base, offset = split_offset(index)
        address = b("add", b.uniform(Uniform.TABLES, nonzero_bits=WORD - 3), b("shl", base, 2))
        value = b.gather(
            b("add", address, self._placed[data] + 4 * offset), Claim(OWN_MEMORY), READ_ONLY
        )
        value.nonzero_bits = int(np.bitwise_or.reduce(table & WORD))
        return value

    def _transfer(self, old: Value, address: Value, mask: Value, *operands: Value) -> Value:
        """The routines read the mask from the addresses, and need some lane to be active."""
        b, guard = self.b, Guard(mask)
        assert isinstance(old.attr, Transfer)
        uniform = old.op == "load" and not self._tile.width(old.args[0])
        with nullcontext() if old.args[1].op in ("const", "table") else b.inside(guard):
            address = address if uniform else b.select(mask, address, IDLE)
            attr = old.attr._replace(uniform=uniform)
            value = b.effect(old.op, address, *operands, attr=attr, claim=old.claim)
        self.sources[value] = old
        return b.result(guard, b.undef, value) if guard.body else value
