"""One instruction in the making: which operations can share it, and how they are encoded."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from vc4rt.compiler.backend.codegen import opcodes
from vc4rt.compiler.backend.codegen.machine import FILE_SIZE, SMALL_CODES, A, B, Op
from vc4rt.qpu.claims import NO_CLAIM, Claim
from vc4rt.qpu.isa import (
    SMALL_IMMEDIATES,
    Alu,
    Cond,
    Instruction,
    LoadImmediate,
    LoadMode,
    Mux,
    Read,
    Signal,
    Write,
)
from vc4rt.qpu.origins import UNKNOWN, Origin

ACCUMULATOR, EITHER, IMMEDIATE = 2, 3, 4  # places other than the files A and B
_ADD, _MUL = 1, 2  # the ALUs, as bits

_LOAD_MODES = {
    opcodes.LDI: LoadMode.WORD,
    opcodes.LDI_LANES: LoadMode.UNSIGNED_LANES,
    opcodes.SEMAPHORE: LoadMode.SEMAPHORE,
}


class Place(NamedTuple):
    where: int
    number: int  # an address, a mux or an immediate's bits


NOWHERE = Place(EITHER, Write.NOP)


class Half(NamedTuple):
    op: Op
    dst: Place
    srcs: list[Place]


def readable_together(srcs: list[Place]) -> bool:
    return _read_ports(srcs, 0) is not None


def _read_ports(srcs: list[Place], rotation: int) -> tuple[Place | None, Place | None] | None:
    """Return what is read through A and through B, or None if the reads do not fit."""
    ports: list[Place | None] = [
        None,
        Place(IMMEDIATE, SMALL_IMMEDIATES[rotation]) if rotation else None,
    ]
    for src in srcs:
        if src.where not in (ACCUMULATOR, EITHER):
            port = A if src.where == A else B
            if ports[port] not in (None, src):
                return None
            ports[port] = src
    for src in srcs:
        if src.where == EITHER and src not in ports:
            if None not in ports:
                return None
            ports[ports.index(None)] = src
    return ports[A], ports[B]


def _alus(op: Op) -> int:
    """Only the mul ALU rotates, and the flags follow the add ALU."""
    opcode = op.opcode
    if op.rotation or (opcode.mul and not opcode.add):
        return _MUL
    return _ADD | _MUL if opcode.mul and not op.sets_flags else _ADD


@dataclass
class Bundle:
    halves: list[Half] = field(default_factory=list)
    signal: int = Signal.NONE
    origin: Origin = UNKNOWN
    claim: Claim = NO_CLAIM
    peripheral: bool = False  # at most one TMU, SFU, VPM, DMA or mutex access fits

    @property
    def empty(self) -> bool:
        return not self.halves and self.signal == Signal.NONE

    @property
    def full(self) -> bool:
        return self.signal == Signal.LOAD_IMMEDIATE or (len(self.halves) == 2 and self.peripheral)

    def has_room_for(self, op: Op) -> bool:
        """Whether an ALU is free for it. This is quick, and `add` may still refuse."""
        if not self.halves or op.opcode is opcodes.POP:
            return True
        return len(self.halves) == 1 and _alus(self.halves[0].op) | _alus(op) not in (_ADD, _MUL)

    def add(self, half: Half, peripheral: bool) -> bool:
        """Add an operation if it fits, and return whether it did."""
        op, signal, halves = half.op, self.signal, [*self.halves, half]
        if (peripheral and self.peripheral) or signal == Signal.LOAD_IMMEDIATE:
            return False
        if op.opcode.whole_instruction:
            if self.halves or signal != Signal.NONE:
                return False
            signal = Signal.LOAD_IMMEDIATE
        else:
            if op.tmu:
                signal, halves = Signal.LOAD_TMU0 + (op.tmu.address == Write.TMU1_S), self.halves
            if len(halves) > 2 or _arrange(halves) is None or (ports := _ports(halves)) is None:
                return False
            if len({h.op.opcode.unpack for h in halves if ports[A] in h.srcs}) > 1:
                return False  # both ALUs see the one value that is read through A
            if signal != Signal.NONE and (through_b := ports[B]) and through_b.where == IMMEDIATE:
                return False
        self.halves, self.signal = halves, signal
        # A wait counts against the instruction that starts it, and outweighs an ALU's work.
        self.origin = (op.origin or self.origin) if peripheral else (self.origin or op.origin)
        if peripheral:
            self.peripheral, self.claim = True, op.claim
        return True

    def files_written(self) -> set[Place]:
        return {
            half.dst
            for half in self.halves
            if half.dst.where in (A, B) and half.dst.number < FILE_SIZE
        }

    def reads_any(self, places: set[Place]) -> bool:
        return any(src in places for half in self.halves for src in half.srcs)

    def encode(self) -> Instruction:
        if self.signal == Signal.LOAD_IMMEDIATE:
            ((op, dst, _),) = self.halves
            return LoadImmediate(
                mode=_LOAD_MODES[op.opcode],
                cond_add=Cond.NEVER if op.opcode is opcodes.SEMAPHORE else op.cond,
                sf=op.sets_flags,
                ws=dst.where == B,
                waddr_add=_write_address(dst),
                immediate=op.immediate,
            )
        arrangement, ports = _arrange(self.halves), _ports(self.halves)
        assert arrangement and ports
        (add, mul, swap), (a, b) = arrangement, ports
        fields = {"sig": self.signal, "ws": swap, "raddr_a": a.number if a else Read.NOP}
        if b and b.where == IMMEDIATE:
            code = (mul and mul.op.rotation) or SMALL_CODES[b.number]
            fields |= {"sig": Signal.SMALL_IMMEDIATE, "raddr_b": code}
        elif b:
            fields["raddr_b"] = b.number
        for alu, half in (("add", add), ("mul", mul)):
            if half:
                muxes = [
                    s.number if s.where == ACCUMULATOR else Mux.A + (s != a) for s in half.srcs
                ]
                fields |= {
                    f"op_{alu}": getattr(half.op.opcode, alu),
                    f"cond_{alu}": half.op.cond,
                    f"waddr_{alu}": _write_address(half.dst),
                    f"{alu}_a": muxes[0],
                    f"{alu}_b": muxes[-1],
                }
        fields["unpack"] = add.op.opcode.unpack if add else 0
        return Alu(sf=bool(add and add.op.sets_flags), **fields)


def _ports(halves: list[Half]) -> tuple[Place | None, Place | None] | None:
    srcs, rotation = [], 0
    for half in halves:
        srcs += half.srcs
        rotation = rotation or half.op.rotation  # only the mul ALU's can have one
    return _read_ports(srcs, rotation)


def _arrange(halves: list[Half]) -> tuple[Half | None, Half | None, int] | None:
    """Return the add ALU's operation, the mul ALU's, and whether their files are swapped."""
    first, second, *_ = *halves, None, None
    for add, mul in ((first, second), (second, first)):
        if (add and not _alus(add.op) & _ADD) or (mul and not _alus(mul.op) & _MUL):
            continue
        for swap in (0, 1):
            if not (add and add.dst.where == 1 - swap) and not (mul and mul.dst.where == swap):
                return add, mul, swap
    return None


def _write_address(dst: Place) -> int:
    return Write.R0 + dst.number if dst.where == ACCUMULATOR else dst.number
