"""Machine operations: half an instruction each, on registers that may still be virtual."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from vc4rt.compiler.backend.ir import WORD
from vc4rt.qpu.isa import ROTATE_BY_R5, SMALL_IMMEDIATES, BranchCond, Cond, Mux, Read, Write

A, B = 0, 1  # the register files
FILE_SIZE = 32
SMALL_CODES = {bits: code for code, bits in enumerate(SMALL_IMMEDIATES[:ROTATE_BY_R5])}
_SHIFTS = frozenset({"shl", "shr", "asr", "ror"})


@dataclass(eq=False, slots=True)
class Reg:
    home: int | None = None  # file * 32 + address, or the number of a slot in the frame
    pinned: bool = False  # must not be spilled
    in_frame: bool = False  # a spill slot
    remake: Op | None = None  # its one definition, if repeating that is cheaper than a spill

    def __str__(self) -> str:
        if self.home is None or self.in_frame:
            return f"{'slot' if self.in_frame else 'v'}{id(self) >> 4 & 0xFFFF:x}"
        return f"r{'ab'[self.home // FILE_SIZE]}{self.home % FILE_SIZE}"


@dataclass(frozen=True, eq=False, slots=True)
class Port:
    """A special register. Accesses to the ports of one ``queue`` keep their order."""

    name: str
    address: int
    file: int | None = None  # None if either will do
    queue: str = ""

    def __str__(self) -> str:
        return self.name


R4 = Port("r4", Mux.R4)
R5 = Port("r5", Write.R5, B)  # a write copies lane 0 to all lanes
LANE = Port("lane", Read.NUMBER, A)
UNIFORM = Port("uniform", Read.UNIFORM, queue="uniforms")
UNIFORMS_ADDRESS = Port("uniforms_address", Write.UNIFORMS_ADDRESS, queue="uniforms")
MUTEX = Port("mutex", Write.MUTEX, queue="vpm")
VPM = Port("vpm", Write.VPM, queue="vpm")
READ_SETUP = Port("read_setup", Write.VPM_SETUP, A, "vpm")
WRITE_SETUP = Port("write_setup", Write.VPM_SETUP, B, "vpm")
DMA_LOAD = Port("dma_load", Write.DMA_ADDRESS, A, "vpm")  # write to start, read to wait
DMA_STORE = Port("dma_store", Write.DMA_ADDRESS, B, "vpm")
HOST_INTERRUPT = Port("host_interrupt", Write.HOST_INTERRUPT, queue="vpm")
TMUS = (Port("tmu0", Write.TMU0_S, queue="tmu0"), Port("tmu1", Write.TMU1_S, queue="tmu1"))
SFUS = {
    name: Port(name, Write.SFU_RECIP + offset, queue="sfu")
    for offset, name in enumerate(("recip", "rsqrt", "exp2", "log2"))
}

PHYSICAL = tuple(Reg(home, pinned=True) for home in range(2 * FILE_SIZE))
LINK = PHYSICAL[30]  # a branch reads file A, and an odd address there would set the flags
STREAM, FRAME = PHYSICAL[31], PHYSICAL[63]
# Only where a group runs as several batches:
BATCH, LAST_BATCH, BATCH_FRAME, RESUME = PHYSICAL[29], PHYSICAL[62], PHYSICAL[28], PHYSICAL[61]

Source = Reg | Port | int


@dataclass(eq=False)
class Label:
    detour: bool = False  # what stands between the jump to it and itself is laid out elsewhere


@dataclass(eq=False, slots=True)
class Op:
    """``name`` is an ALU operation or one of these, with what ``attr`` then holds:

    mov, ldi (bits), pop (the TMU), semaphore (the immediate), end, label (a `Label`),
    branch (a `Label` and a condition), call (a `Label` and the homes it clobbers) and return.

    These stand until registers are allocated: undef, uniform and reread (the key), stage, spill,
    reload, barrier, enter_batches and leave_batches (as a branch, back to the start of a batch).
    """

    name: str
    dst: Reg | Port | None = None
    srcs: list[Source] = field(default_factory=list)
    cond: int = Cond.ALWAYS
    sets_flags: bool = False
    rotation: int = 0  # as a small-immediate code
    attr: Any = None
    line: int = 0
    depth: int = 0  # of the loops around it

    def reads(self) -> list[Reg]:
        """A conditional write counts as a read too, for the lanes that it leaves."""
        regs = [src for src in self.srcs if isinstance(src, Reg)]
        if self.cond != Cond.ALWAYS and isinstance(self.dst, Reg):
            regs.append(self.dst)
        return regs

    @property
    def is_copy(self) -> bool:
        plain = self.cond == Cond.ALWAYS and not (self.sets_flags or self.rotation)
        return self.name == "mov" and plain

    def __str__(self) -> str:
        suffix = f".{Cond(self.cond).name.lower()}" * (self.cond != Cond.ALWAYS)
        operands = ", ".join(map(str, [self.dst or "-", *self.srcs]))
        extra = f" rotate {self.rotation - ROTATE_BY_R5 or 'r5'}" * bool(self.rotation)
        extra += f" {self.attr}" * (self.attr is not None)
        return f"{self.name}{suffix}{'.sf' * self.sets_flags} {operands}{extra}"


class Emitter:
    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.line = 0
        self.depth = 0
        self.pinned = False  # of the registers that it makes

    def reg(self) -> Reg:
        return Reg(pinned=self.pinned)

    def emit(self, name: str, dst: Reg | Port | None = None, *srcs: Source, **fields: Any) -> None:
        self.ops.append(Op(name, dst, list(srcs), line=self.line, depth=self.depth, **fields))

    def __call__(self, name: str, *srcs: Source) -> Reg:
        """Return a new register with the result of an ALU operation."""
        self.set(result := self.reg(), name, *srcs)
        return result

    def set(self, dst: Reg | Port | None, name: str, *srcs: Source, **fields: Any) -> None:
        if name in _SHIFTS and isinstance(srcs[1], int):  # only five bits count, so -8 is 24
            srcs = srcs[0], (srcs[1] + 16) % 32 - 16
        operands: list[Source] = []
        for src in srcs:
            if isinstance(src, int):
                src &= WORD
                taken = any(isinstance(other, int) and other != src for other in operands)
                if src not in SMALL_CODES and name == "mov":
                    self.emit("ldi", dst, attr=src, **fields)
                    return
                if src not in SMALL_CODES or taken:
                    self.emit("ldi", constant := Reg(), attr=src)
                    constant.remake, src = self.ops[-1], constant
            operands.append(src)
        self.emit(name, dst, *operands, **fields)

    def mov(self, dst: Reg | Port | None, src: Source, cond: int = Cond.ALWAYS) -> None:
        self.set(dst, "mov", src, cond=cond)

    def test(self, name: str, *srcs: Source) -> None:
        self.set(None, name, *srcs, sets_flags=True)

    def rotate(
        self, src: Reg, by: int | Port, dst: Reg | Port | None = None, cond: int = Cond.ALWAYS
    ) -> Reg:
        """Move each lane up by a constant, or by `R5`, into ``dst`` or else the result."""
        result = self.reg()
        code, extra = (ROTATE_BY_R5 + by, ()) if isinstance(by, int) else (ROTATE_BY_R5, (by,))
        self.emit("mov", dst or result, src, *extra, rotation=code, cond=cond)
        return result

    def place(self, label: Label) -> None:
        self.emit("label", attr=label)

    def branch(self, label: Label, when: int = BranchCond.ALWAYS) -> None:
        self.emit("branch", attr=(label, when))

    @contextmanager
    def skipping(self, when: int) -> Iterator[None]:
        self.branch(past := Label(), when)
        yield
        self.place(past)

    @contextmanager
    def rarely(self, when: int, resume: Label | None = None) -> Iterator[None]:
        """Emit code out of the usual path's way. It goes on at ``resume``, or else from here."""
        rare, usual, here = Label(), Label(detour=True), Label()
        self.branch(rare, when)
        self.branch(usual)
        self.place(rare)
        self.depth -= 1
        yield
        self.depth += 1
        if self.ops[-1].name not in ("end", "return"):
            self.branch(resume or here)
        self.place(usual)
        self.place(here)

    @contextmanager
    def loop(self) -> Iterator[Label]:
        self.place(top := Label())
        self.depth += 1
        yield top
        self.depth -= 1


def any_lane(cond: int) -> int:
    return 4 * (cond // 2 - 1) + 2 + cond % 2


def no_lane(cond: int) -> int:
    return any_lane(cond ^ 1) - 2
