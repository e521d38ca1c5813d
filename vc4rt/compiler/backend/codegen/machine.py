"""Machine operations: half an instruction each, on registers that may still be virtual.

Register addresses are those of the "QPU Register Address Map" in section 3 of Broadcom's guide.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from vc4rt.compiler.backend.codegen import opcodes
from vc4rt.compiler.backend.codegen.opcodes import Opcode
from vc4rt.qpu.claims import NO_CLAIM, Claim
from vc4rt.qpu.executable import UniformKey
from vc4rt.qpu.isa import ROTATE_BY_R5, SMALL_IMMEDIATES, BranchCond, Cond, Mux, Read, Write
from vc4rt.qpu.launch import LINK_REGISTER
from vc4rt.qpu.origins import UNKNOWN, Origin

A, B = 0, 1  # the register files
FILE_SIZE = 32
SMALL_CODES = {bits: code for code, bits in enumerate(SMALL_IMMEDIATES[:ROTATE_BY_R5])}


@dataclass(eq=False, slots=True)
class Reg:
    """A virtual register, a physical register or a spill slot."""

    physical: int | None = None  # file * FILE_SIZE + address
    pinned: bool = False  # must not be spilled
    in_frame: bool = False  # a spill slot
    slot: int = 0  # then its row in the frame, once the allocator has chosen one
    rematerialise: Op | None = None  # its one definition, if repeating that beats a spill


@dataclass(frozen=True, eq=False, slots=True)
class Port:
    """A special register. Accesses to the ports of one ``queue`` keep their order."""

    name: str
    address: int
    file: int | None = None  # None if either will do
    queue: str = ""


R4 = Port("r4", Mux.R4)
R5 = Port("r5", Write.R5, B)  # a write copies lane 0 to all lanes
LANE = Port("lane", Read.NUMBER, A)
QPU_NUMBER = Port("qpu_number", Read.NUMBER, B)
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

PHYSICAL = tuple(Reg(number, pinned=True) for number in range(2 * FILE_SIZE))
_RA, _RB = PHYSICAL[:FILE_SIZE], PHYSICAL[FILE_SIZE:]
LINK = _RA[LINK_REGISTER]
STREAM, FRAME = _RA[31], _RB[31]
# Only where a group runs as several batches:
BATCH, LAST_BATCH, BATCH_FRAME, RESUME = _RA[29], _RB[30], _RA[28], _RB[29]
BUDGET = _RA[0]  # only in metered code; no shared routine uses it

Source = Reg | Port | int


@dataclass(eq=False)
class Label:
    ends_cold_block: bool = False  # what stands between the jump to it and itself moves elsewhere
    ends_skip: bool = False  # what stands between the branch to it and itself may not run
    trips: int = 1  # of the loop that it starts: the most, or 0 if each iteration pays for itself


@dataclass(eq=False, slots=True)
class Op:
    """`Opcode.field` says which of the fields from ``immediate`` to ``tmu`` it must have."""

    opcode: Opcode
    dst: Reg | Port | None = None
    srcs: list[Source] = field(default_factory=list)
    cond: int = Cond.ALWAYS
    sets_flags: bool = False
    rotation: int = 0  # as a small-immediate code
    immediate: int = 0
    target: Label | None = None
    uniform: UniformKey | None = None
    tmu: Port | None = None
    when: int = BranchCond.ALWAYS  # of a branch
    clobbers: frozenset[int] = frozenset()  # the physical registers that a call overwrites
    saved: tuple[Reg, ...] = ()  # what a barrier keeps in the frame while other batches run
    claim: Claim = NO_CLAIM  # for any memory that it touches
    after_stores: bool = False  # of a TMU request: it reads what an earlier DMA stored
    origin: Origin = UNKNOWN
    depth: int = 0  # of the loops around it

    def reads(self) -> list[Reg]:
        """A conditional write counts as a read too, for the lanes that it leaves."""
        regs = [src for src in self.srcs if isinstance(src, Reg)]
        if self.cond != Cond.ALWAYS and isinstance(self.dst, Reg):
            regs.append(self.dst)
        return regs

    @property
    def label(self) -> Label:
        assert self.target
        return self.target

    @property
    def is_copy(self) -> bool:
        moves = self.opcode is opcodes.MOV
        return moves and self.cond == Cond.ALWAYS and not (self.sets_flags or self.rotation)

    @property
    def falls_through(self) -> bool:
        if self.opcode is opcodes.BRANCH:
            return self.when != BranchCond.ALWAYS
        return self.opcode.falls_through


def any_lane(cond: int) -> BranchCond:
    """Return the branch condition for a lane's condition holding somewhere."""
    return BranchCond[f"ANY_{Cond(cond).name}"]


def no_lane(cond: int) -> BranchCond:
    return BranchCond[f"ALL_{opposite(cond).name}"]


def opposite(cond: int) -> Cond:
    return Cond(cond ^ 1)
