"""Finds the runs of neighbouring lanes that one transfer can serve."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from vc4rt.compiler.backend.codegen.emitter import Emitter
from vc4rt.compiler.backend.codegen.machine import (
    LANE,
    Reg,
    Source,
)
from vc4rt.compiler.backend.ir import SIGN
from vc4rt.qpu.isa import LANES, BranchCond, Cond


class Runs:
    """The runs of active lanes whose addresses step by ``stride``."""

    def __init__(self, e: Emitter, address: Reg, stride: Source) -> None:
        self._e = e
        # One word gathers two bit masks, lane 0 highest: who starts a run, and who continues one.
        bit, bits = e("shr", SIGN, LANE), e("mov", 0)
        e.test("not", address)
        e.mov(bits, bit, Cond.ZC)
        surplus = e("xor", e("sub", address, e.rotate(address, 1)), stride)
        self.leads = e.reg()  # 0 in the lanes that continue a run
        e.set(self.leads, "or", surplus, e("shr", 1, LANE), sets_flags=True)
        e.set(bits, "shr", bit, LANES, cond=Cond.ZS)
        bits = across_lanes(e, "or", bits)
        self._breaks = e("not", e("shl", bits, LANES + 1))
        self._starts = e("shl", e("shr", bits, LANES), LANES)

    def followers(self, first: Source) -> Reg:
        """Return how many more lanes there are in the run that starts at a lane."""
        return self._e("clz", self._e("shl", self._breaks, first))

    @contextmanager
    def each(self) -> Iterator[Reg]:
        """Loop over them, and yield the number of each one's first lane."""
        e, starts = self._e, self._starts
        e.test("mov", starts)
        with e.skipping(BranchCond.ALL_ZS), e.loop() as top:
            first = e("clz", starts)
            e.set(starts, "xor", starts, e("ror", 1, e("add", first, 1)))
            yield first
            e.test("mov", starts)
            e.branch(top, BranchCond.ANY_ZC)


def across_lanes(e: Emitter, op: str, value: Reg) -> Reg:
    for distance in (1, 2, 4, 8):
        value = e(op, value, e.rotate(value, distance))
    return value
