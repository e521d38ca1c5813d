"""Writes machine operations, much as an assembler with macros would."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypedDict, Unpack

from vc4rt.compiler.backend.attribution import Attribution
from vc4rt.compiler.backend.codegen import opcodes
from vc4rt.compiler.backend.codegen.machine import SMALL_CODES, Label, Op, Port, Reg, Source
from vc4rt.compiler.backend.codegen.opcodes import Opcode
from vc4rt.compiler.backend.ir import WORD
from vc4rt.qpu.claims import NO_CLAIM
from vc4rt.qpu.executable import UniformKey
from vc4rt.qpu.isa import LANES, ROTATE_BY_R5, BranchCond, Cond


class _Fields(TypedDict, total=False):
    cond: int
    sets_flags: bool
    rotation: int
    immediate: int
    target: Label
    uniform: UniformKey
    tmu: Port
    when: int
    clobbers: frozenset[int]


class Emitter(Attribution):
    """ALU operations go by name, as in ``e("add", x, 1)``, and all others by their `Opcode`."""

    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.depth = 0
        self.claim = NO_CLAIM
        self.pinned = False  # of the registers that it makes

    def reg(self) -> Reg:
        return Reg(pinned=self.pinned)

    def emit(
        self, opcode: Opcode, dst: Reg | Port | None = None, *srcs: Source, **more: Unpack[_Fields]
    ) -> None:
        op = Op(opcode, dst, list(srcs), origin=self.origin, depth=self.depth, **more)
        op.claim = self.claim
        self.ops.append(op)

    def __call__(self, name: str, *srcs: Source) -> Reg:
        """Return a new register with the result of an ALU operation."""
        self.set(result := self.reg(), name, *srcs)
        return result

    def set(
        self,
        dst: Reg | Port | None,
        name: str,
        *srcs: Source,
        cond: int = Cond.ALWAYS,
        sets_flags: bool = False,
    ) -> None:
        """Emit an ALU operation, after loading any constant that it cannot hold itself."""
        opcode = opcodes.ALU[name]
        if opcode in opcodes.SHIFTS and isinstance(srcs[1], int):
            srcs = srcs[0], (srcs[1] + 16) % 32 - 16  # only five bits count, so -8 is 24
        operands: list[Source] = []
        for src in srcs:
            if isinstance(src, int):
                src &= WORD
                taken = any(isinstance(other, int) and other != src for other in operands)
                if src not in SMALL_CODES and opcode is opcodes.MOV:
                    self.emit(opcodes.LDI, dst, immediate=src, cond=cond, sets_flags=sets_flags)
                    return
                if src not in SMALL_CODES or taken:
                    src = self.constant(opcodes.LDI, src)
            operands.append(src)
        self.emit(opcode, dst, *operands, cond=cond, sets_flags=sets_flags)

    def constant(self, load: Opcode, immediate: int) -> Reg:
        self.emit(load, result := Reg(), immediate=immediate)
        result.rematerialise = self.ops[-1]
        return result

    def mov(self, dst: Reg | Port | None, src: Source, cond: int = Cond.ALWAYS) -> None:
        self.set(dst, "mov", src, cond=cond)

    def test(self, name: str, *srcs: Source) -> None:
        self.set(None, name, *srcs, sets_flags=True)

    def undefined(self) -> Reg:
        """Return a new register for conditional writes to fill."""
        self.emit(opcodes.UNDEF, result := self.reg())
        return result

    def rotate(
        self, src: Reg, by: int | Port, dst: Reg | Port | None = None, cond: int = Cond.ALWAYS
    ) -> Reg:
        """Move each lane up by a constant, or by `R5`, into ``dst`` or else the result."""
        result = self.reg()
        code, extra = (ROTATE_BY_R5 + by, ()) if isinstance(by, int) else (ROTATE_BY_R5, (by,))
        self.emit(opcodes.MOV, dst or result, src, *extra, rotation=code, cond=cond)
        return result

    def place(self, label: Label) -> None:
        self.emit(opcodes.LABEL, target=label)

    def branch(self, label: Label, when: int = BranchCond.ALWAYS) -> None:
        self.emit(opcodes.BRANCH, target=label, when=when)

    @contextmanager
    def skipping(self, when: int) -> Iterator[None]:
        self.branch(past := Label(ends_skip=True), when)
        yield
        self.place(past)

    @contextmanager
    def cold_block(self, when: int, resume: Label | None = None) -> Iterator[None]:
        """Emit code that seldom runs. It goes on at ``resume``, or else from here."""
        cold, usual, here = Label(), Label(ends_cold_block=True), Label()
        self.branch(cold, when)
        self.branch(usual)
        self.place(cold)
        self.depth -= 1
        yield
        self.depth += 1
        if self.ops[-1].opcode.falls_through:
            self.branch(resume or here)
        self.place(usual)
        self.place(here)

    @contextmanager
    def loop(self, trips: int = LANES) -> Iterator[Label]:
        """``trips`` is as in a `Label`. A routine's loop serves at least one lane each time."""
        self.place(top := Label(trips=trips))
        self.depth += 1
        yield top
        self.depth -= 1
