"""Expands the operations that had to wait for register allocation.

A group of over 16 work-items runs on one QPU as several batches. At a barrier a batch saves its
registers, notes in its lane of `RESUME` where to go on, and hands over to the next.
"""

from __future__ import annotations

from typing import NamedTuple

from vc4rt.compiler.backend.codegen import opcodes, vpm
from vc4rt.compiler.backend.codegen.allocate import Allocation
from vc4rt.compiler.backend.codegen.barriers import written_by_batches
from vc4rt.compiler.backend.codegen.emitter import Emitter
from vc4rt.compiler.backend.codegen.machine import (
    BATCH,
    BATCH_FRAME,
    FRAME,
    LANE,
    LAST_BATCH,
    LINK,
    R5,
    READ_SETUP,
    RESUME,
    STREAM,
    UNIFORM,
    UNIFORMS_ADDRESS,
    VPM,
    WRITE_SETUP,
    Label,
    Op,
    Reg,
)
from vc4rt.qpu.executable import Uniform, UniformKey
from vc4rt.qpu.isa import LANES, BranchCond, Cond
from vc4rt.qpu.launch import ROW_BYTES
from vc4rt.qpu.origins import Cause, Origin

_FINISHED, _NOT_STARTED = 0, 1  # in RESUME, in place of an address


class Expanded(NamedTuple):
    ops: list[Op]
    uniforms: list[UniformKey]
    frame_bytes: int


def expand(allocation: Allocation, private_bytes: int, vpm_slots: int = 0) -> Expanded:
    """The first ``vpm_slots`` spill slots are rows of the VPM, and the rest are in the frame."""
    return _Expander(allocation, private_bytes, vpm_slots).result


class _Expander:
    def __init__(self, allocation: Allocation, private_bytes: int, vpm_slots: int) -> None:
        ops = allocation.ops
        self._e = e = Emitter()
        e.origin = ops[0].origin
        self._vpm_slots = vpm_slots
        self._hand_over = Label()
        self._batch_slots = written_by_batches(ops)
        # A frame holds private variables, then spill slots, then registers saved at a barrier.
        self._slots_at = private_bytes * LANES
        self._saved_at = self._slots_at + allocation.slots * ROW_BYTES
        self._frame_bytes = self._saved_at + allocation.saves * ROW_BYTES

        first = [(Uniform.FRAMES, 0, FRAME)] if self._frame_bytes else []
        first += [(Uniform.STREAM, 0, STREAM)] * any(op.opcode is opcodes.REREAD for op in ops)
        for _, _, reg in first:
            e.mov(reg, UNIFORM)
        self._uniforms = [(kind, index) for kind, index, _ in first]
        self._uniforms += _keys(ops, opcodes.UNIFORM)
        self._uniforms += dict.fromkeys(_keys(ops, opcodes.REREAD))
        self._positions = {key: 4 * index for index, key in enumerate(self._uniforms)}
        for op in ops:
            e.origin, e.depth = op.origin, op.depth
            self._expand(op)
        self.result = Expanded(e.ops, self._uniforms, self._frame_bytes)

    def _expand(self, op: Op) -> None:
        e = self._e
        match op.opcode, op.dst, op.srcs:
            case opcodes.UNIFORM, dst, _:
                e.mov(dst, UNIFORM)
            case opcodes.REREAD, dst, _ if op.uniform:
                e.mov(R5, self._positions[op.uniform])
                e.set(UNIFORMS_ADDRESS, "add", STREAM, R5)
                e.mov(dst, UNIFORM)
            case opcodes.STAGE, _, values:
                vpm.lock(e)
                vpm.stage(e, values, op.immediate)
            case opcodes.SPILL, Reg() as slot, [value] if slot.slot < self._vpm_slots:
                vpm.own_row(e, WRITE_SETUP, slot.slot)
                e.mov(VPM, value)
            case opcodes.RELOAD, dst, [Reg() as slot] if slot.slot < self._vpm_slots:
                vpm.own_row(e, READ_SETUP, slot.slot)
                e.mov(dst, VPM)
            case opcodes.SPILL, Reg() as slot, [Reg() as value]:
                vpm.save(e, [value], *self._slot_address(slot))
            case opcodes.RELOAD, Reg() as value, [Reg() as slot]:
                vpm.restore(e, [value], *self._slot_address(slot))
            case opcodes.BARRIER, _, _:
                e.test("mov", LAST_BATCH)
                with e.cold_block(BranchCond.ANY_ZC):
                    vpm.save(e, op.saved, BATCH_FRAME, self._saved_at)
                    e.emit(opcodes.CALL, target=self._hand_over)
                    vpm.restore(e, op.saved, BATCH_FRAME, self._saved_at)
            case opcodes.ENTER_BATCHES, _, _:
                self._go_to_first_batch()
                e.test("sub", LAST_BATCH, LANE)
                e.mov(RESUME, _NOT_STARTED)
                e.mov(RESUME, _FINISHED, Cond.CS)
            case opcodes.LEAVE_BATCHES, _, _:
                self._leave_batches(op.label)
            case opcodes.UNDEF, Reg(in_frame=True), _:
                pass
            case _:
                e.ops.append(op)

    def _slot_address(self, slot: Reg) -> tuple[Reg, int]:
        frame = BATCH_FRAME if slot in self._batch_slots else FRAME
        return frame, self._slots_at + slot.slot * ROW_BYTES

    def _go_to_first_batch(self, cond: int = Cond.ALWAYS) -> None:
        self._e.mov(BATCH, 0, cond)
        if self._frame_bytes:
            self._e.mov(R5, self._frame_bytes)
            self._e.set(BATCH_FRAME, "add", FRAME, R5, cond=cond)

    def _leave_batches(self, start: Label) -> None:
        e, done = self._e, Label()
        e.test("mov", LAST_BATCH)
        with e.cold_block(BranchCond.ANY_ZC, done):
            e.mov(LINK, _FINISHED)
            e.origin = Origin(cause=Cause.BARRIER)
            self._next_batch(start, done)
        e.place(done)

    def _next_batch(self, start: Label, done: Label) -> None:
        e = self._e
        e.place(self._hand_over)
        e.test("xor", LANE, BATCH)
        e.mov(RESUME, LINK, Cond.ZS)
        e.test("mov", RESUME)
        e.branch(done, BranchCond.ALL_ZS)
        with e.loop() as next_batch:
            e.test("xor", BATCH, LAST_BATCH)
            e.set(BATCH, "add", BATCH, 1)
            e.mov(R5, self._frame_bytes)
            e.set(BATCH_FRAME, "add", BATCH_FRAME, R5)
            self._go_to_first_batch(Cond.ZS)
            e.set(R5, "sub", 0, BATCH)
            e.rotate(RESUME, R5, dst=R5)
            e.set(LINK, "mov", R5, sets_flags=True)
            e.branch(next_batch, BranchCond.ALL_ZS)
        e.test("xor", LINK, _NOT_STARTED)
        e.branch(start, BranchCond.ALL_ZS)
        e.emit(opcodes.RETURN, None, LINK)


def _keys(ops: list[Op], opcode: opcodes.Opcode) -> list[UniformKey]:
    return [op.uniform for op in ops if op.opcode is opcode and op.uniform]
