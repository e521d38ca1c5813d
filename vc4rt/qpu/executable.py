"""A compiled program: what the compiler makes, a binary stores and a launch reads."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from vc4rt.qpu.shape import Hints, LaunchShape
from vc4rt.signature import Signature

MAX_VARIABLE_ALIGNMENT = 64 << 10


class Uniform(StrEnum):
    """What a word of a QPU's uniform stream holds. Those marked (d) take a dimension.

    A launch is cut into *units*, laid out in three dimensions: work-groups for a cooperative
    kernel, and otherwise runs of 16 work-items along dimension 0. Of ``n`` QPUs, each takes every
    ``n``-th unit, counting with dimension 0 fastest.
    """

    ARGUMENT = "argument"  # takes the index of a word among all the arguments' words
    WORK_DIM = "work_dim"
    GLOBAL_SIZE = "global_size"  # (d)
    GLOBAL_OFFSET = "global_offset"  # (d)
    LOCAL_SIZE = "local_size"  # (d)
    NUM_GROUPS = "num_groups"  # (d)
    LOCAL_RECIPROCAL = "local_reciprocal"  # (d) 65536 / local size, rounded up
    GROUP_ITEMS = "group_items"  # work-items in a group
    UNIT_COUNT = "unit_count"  # units for this QPU, at least 1
    UNIT_FIRST = "unit_first"  # (d) position of this QPU's first unit
    UNIT_STEP = "unit_step"  # (d) digit of n, in the mixed radix of the extents
    UNIT_EXTENT = "unit_extent"  # (d) units along the dimension
    QPU_INDEX = "qpu_index"  # from 0
    QPU_COUNT = "qpu_count"  # in this dispatch: n, or fewer if the others have finished their share
    DATA = "data"  # address of the program's constant data
    LOCAL = "local"  # address of this QPU's __local variables; index 1 for the second segment
    FRAMES = "frames"  # address of this QPU's frames
    PRINTF = "printf"  # address of the printf buffer
    TABLES = "tables"  # address of the code's tables
    STREAM = "stream"  # address of this stream's first word
    TOKEN = "token"  # QPU 0 stores it once all have finished
    TOKEN_AT = "token_at"  # at this address
    BUDGET = "budget"  # milliseconds, as a float: a QPU that has spent them starts no further unit
    UNITS_LEFT_AT = "units_left_at"  # address at which it then stores how many it has left


UniformKey = tuple[Uniform, int]  # with a dimension or an index, or else 0


@dataclass(frozen=True)
class Code:
    """Position-independent machine code for one kernel, entered at its first instruction."""

    instructions: bytes
    uniforms: tuple[UniformKey, ...]
    frame_bytes: int  # of private memory, spills and saved registers, for 16 work-items
    lines: tuple[int, ...] = ()  # format 1 only: the source line of each instruction, or 0
    tables: bytes = b""  # constants of its own, which a launch puts in its workspace
    source_map: bytes = b""  # packed: see `vc4rt.qpu.source_map`
    claims: bytes = b""  # packed: see `vc4rt.qpu.claims`
    unit_microseconds: int = 0  # the most that a unit can take, or 0 if no limit is known


@dataclass(frozen=True)
class Kernel:
    signature: Signature
    code: Code
    aliased_code: Code | None = None  # runs instead when a written buffer overlaps another
    cooperative: bool = False  # uses barriers or local memory, so a group stays on one QPU
    local_in_vpm: bool = False  # a local address may be a byte offset into the VPM
    uses_atomics: bool = False  # so its QPUs depend on the mutex for more than the DMA engines
    uses_printf: bool = False
    hints: Hints | None = None  # without them it is never specialised at launch
    local_alignment: int = 64  # of its __local variables, and of its __local arguments
    # Some local memory may be unfit for the VPM, and have a second segment that is always in RAM:
    ram_local_bytes: int = 0  # so many of the bytes of its __local variables
    ram_local_words: tuple[int, ...] = ()  # the __local pointers in these argument words
    # In specialised code, the work-items of a unit. The signature's local bytes are then those
    # that a unit keeps in RAM, arguments included.
    tile: tuple[int, int, int] | None = None
    busy_size: tuple[int, int, int] | None = None  # work-items past it are known to do nothing
    fresh_local: bool = False  # each unit of a dispatch has its own, after that of the QPU's last


@dataclass(frozen=True)
class Version:
    """A kernel whose code is right only for the launches that ``shape`` covers."""

    shape: LaunchShape
    kernel: Kernel


@dataclass(frozen=True)
class Executable:
    kernels: tuple[Kernel, ...]
    data: bytes = b""  # __constant variables and strings
    relocations: tuple[int, ...] = ()  # offsets of the words in data that need its address added
    text: bytes = b""  # the optimised LLVM IR, compressed by zlib, to make more versions from
    versions: tuple[Version, ...] = ()  # they share the general kernels' data
    data_alignment: int = 4
    unoptimised: bytes = b""  # from a build in check mode: its IR and source, compressed by zlib
