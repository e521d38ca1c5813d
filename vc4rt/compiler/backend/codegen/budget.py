"""Bounds the time that a unit of work can take, so that no dispatch outlasts the firmware's limit.

Each operation is priced at its worst: every cache misses, every DMA moves 16 rows, and the other
QPUs want the memory too. Where a unit's path is all but fixed, the sum tells the host how many
units are safe. Other code is *metered*: each loop iteration, and each costly block that may be
skipped, takes its price from `BUDGET`, and a QPU that has none left starts no further unit.

The budget is a float, in milliseconds. A small immediate can then hold a price from 4 us to
128 ms, so a charge is one operation and needs no other register.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping
from typing import NamedTuple

from vc4rt.compiler.backend import ir
from vc4rt.compiler.backend.codegen import opcodes
from vc4rt.compiler.backend.codegen.machine import BUDGET, DMA_LOAD, DMA_STORE, TMUS, VPM, Label, Op
from vc4rt.qpu.executable import Uniform
from vc4rt.qpu.isa import QPUS

# The timing model's figures, rounded up. That module needs numpy, which a build does not load.
_SLOT = 16e-6  # ms
_OPERATION = 2 * _SLOT  # with its share of nops and of misses in the instruction cache
_PRICES: dict[object, float] = {
    VPM: QPUS * _SLOT,  # under the mutex
    DMA_LOAD: QPUS * 95 * _SLOT,
    DMA_STORE: QPUS * 70 * _SLOT,
    **dict.fromkeys(TMUS, QPUS * 60 * _SLOT),
}
_COSTLY = _PRICES[DMA_STORE]  # a cheaper block is paid for whether it runs or not
_LEAST_CHARGE, _MOST_CHARGE = 2.0**-8, 2.0**7
_MOST_CHARGES = 8  # in a row: together they are more than any budget
_MOST_TRIPS = 1024  # a higher limit is seldom reached, and may be just that of the counter's type


class Priced(NamedTuple):
    ops: list[Op]  # with their charges, if metered
    milliseconds: float  # of all that no charge pays for


def trips(loop: ir.Loop) -> int:
    """Return how many iterations are paid for in advance, or 0 if each pays for itself."""
    return loop.trips if loop.trips <= _MOST_TRIPS else 0


def unit_counter(loop: ir.Loop) -> ir.Phi | None:
    """Return the count of units left, if this is the loop over them."""
    counted = (p for p in loop.phis if p.before.op == "uniform")
    return next((p for p in counted if p.before.key == (Uniform.UNIT_COUNT, 0)), None)


def needs_meter(body: list[ir.Node]) -> bool:
    """Whether a unit's worst time has no bound, or one that may be far above its usual time."""
    for node in ir.walk(body):
        match node:
            case ir.Batches():
                return True
            case ir.Value(args=[ir.Value(attr=ir.Subroutine() as callee), *_]):
                if needs_meter(callee.body):
                    return True
            case ir.Loop() if not unit_counter(node):
                if not trips(node) or any(isinstance(n, ir.Guard) for n in ir.walk(node.body)):
                    return True
    return False


def price(ops: list[Op], routines: Mapping[Label, float], metered: bool) -> Priced:
    """``routines`` has the price of each that may be called."""
    last_branch = {op.target: index for index, op in enumerate(ops) if op.opcode.jumps}
    places = {op.target: index for index, op in enumerate(ops) if op.opcode is opcodes.LABEL}
    charges: dict[int, float] = {}  # by the operation that they precede

    def stretch(index: int, end: int) -> tuple[float, int]:
        """Return the price of the operations up to ``end``, and where to go on."""
        total = 0.0
        while index < end:
            op, label = ops[index], ops[index].target
            total += _price_of(op, routines)
            start = index = index + 1
            if label and op.opcode is opcodes.LABEL and label.trips != 1:
                body, index = stretch(index, last_branch[label] + 1)
                total += body * label.trips
                if not label.trips:
                    charges[start] = body
            elif label and op.opcode.jumps and (label.ends_cold_block or label.ends_skip):
                body, index = stretch(index, places[label])
                if metered and body >= _COSTLY:
                    charges[start + label.ends_cold_block] = body  # a cold one starts with a label
                else:
                    total += body
        return total, index

    total, _ = stretch(0, len(ops))
    if charges:
        assert metered, "a loop has no bound, but the budget's register is not reserved"
        ops = [each for i, op in enumerate(ops) for each in (*_charge(charges.get(i, 0), op), op)]
    return Priced(ops, total)


def _price_of(op: Op, routines: Mapping[Label, float]) -> float:
    if op.opcode is opcodes.CALL:
        return _OPERATION + routines.get(op.label, 0)
    return _OPERATION + _PRICES.get(VPM if VPM in op.srcs else op.dst, 0)


def _charge(milliseconds: float, before: Op) -> list[Op]:
    if not milliseconds:
        return []
    amount = min(max(2.0 ** math.ceil(math.log2(milliseconds)), _LEAST_CHARGE), _MOST_CHARGE)
    (bits,) = struct.unpack("<I", struct.pack("<f", amount))
    return [
        Op(opcodes.ALU["fsub"], BUDGET, [BUDGET, bits], origin=before.origin, depth=before.depth)
        for _ in range(min(math.ceil(milliseconds / amount), _MOST_CHARGES))
    ]
