"""How an NDRange of one of our kernels is shared among the QPUs, and what each is told."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

from vc4rt.qpu.executable import Code, Kernel, Uniform
from vc4rt.qpu.isa import LANES, QPUS, VPM_ROWS
from vc4rt.signature import Signature

ROW_BYTES = 4 * LANES
PRINTF_BYTES = 1 << 20
# The first rows of the VPM carry every DMA, and belong to whoever holds the mutex.
STAGING_ROWS = 16
# A stream's address is also where idle lanes load from, at up to this distance.
IDLE_LOAD_BYTES = 256
LOCAL_ALIGNMENT = 64
# Holds a call's return address. A branch reads file A, and an odd address would set the flags.
LINK_REGISTER = 30
_LONG16_BYTES = 128
_VPM_LOCAL_BYTES = (VPM_ROWS - STAGING_ROWS) * ROW_BYTES
# Even two QPUs with local memory in the VPM beat twelve that queue for the DMA engines.
MOST_VPM_LOCAL_BYTES = _VPM_LOCAL_BYTES // 2
# If some local memory is in RAM all the same, so few QPUs would lose more than they gain.
MOST_MIXED_VPM_BYTES = _VPM_LOCAL_BYTES // 4
REPORT_BYTES = 128  # the token, and then a word for each QPU: the units that it left undone
_MOST_UNITS = (1 << 31) - 1
_FRESH_LOCAL_BYTES = 2 << 20  # a dispatch that fills them takes far longer than its start

Sizes = tuple[int, int, int]


class Assignment(NamedTuple):
    """What one dispatch is told, besides the kernel's arguments and its token."""

    shares: tuple[range, ...]  # each QPU's units: fewer than 2**31, and all with the same step
    workspace: int  # this and the next two are addresses
    data: int
    printf: int
    budget_ms: float


class _Segment(NamedTuple):
    """One QPU's part of local memory."""

    size: int  # up to where the next QPU's begins
    offsets: dict[int, int]  # of each argument, by the index of its word


class Layout:
    """One launch's units and workspace: uniform streams, report, tables, local memory, frames.

    ``local_arguments`` maps the index of each ``__local`` pointer's word, among the arguments'
    words, to the bytes it asks for. A value takes whole little-endian words, padded with zeros.
    """

    def __init__(
        self,
        kernel: Kernel,
        code: Code,
        global_size: Sequence[int],
        local_size: Sequence[int] | None,
        global_offset: Sequence[int],
        local_arguments: dict[int, int],
    ) -> None:
        self._code = code
        items = padded(global_size, 1)
        group = padded(local_size, 1) if local_size else chosen_group(kernel.signature, items)
        groups = (items[0] // group[0], items[1] // group[1], items[2] // group[2])
        unit = kernel.tile or (group if kernel.cooperative else (LANES, 1, 1))
        busy = map(min, kernel.busy_size or items, items)
        self._extent = [-(-count // size) for count, size in zip(busy, unit, strict=True)]
        self.units = math.prod(self._extent)

        self._alignment = kernel.local_alignment
        local_arguments = {} if kernel.tile else local_arguments
        in_ram = {w: size for w, size in local_arguments.items() if w in kernel.ram_local_words}
        others = {w: size for w, size in local_arguments.items() if w not in in_ram}
        first_bytes = kernel.signature.local_bytes - kernel.ram_local_bytes
        self.most_units = _MOST_UNITS  # in one dispatch
        if kernel.fresh_local:
            rounds = min(-(-self.units // QPUS), max(_FRESH_LOCAL_BYTES // first_bytes // QPUS, 1))
            self.most_units, first_bytes = rounds * QPUS, rounds * first_bytes
        self._segments = first, second = (
            _segment(first_bytes, others, self._alignment),
            _segment(kernel.ram_local_bytes, in_ram, self._alignment),
        )
        room = MOST_MIXED_VPM_BYTES if second.size else MOST_VPM_LOCAL_BYTES
        self._in_vpm = kernel.local_in_vpm and first.size <= room
        vpm_qpus = _VPM_LOCAL_BYTES // max(first.size, 1)
        self.qpus = min(QPUS, self.units, vpm_qpus if self._in_vpm else QPUS)

        # A group's work-items run 16 at a time, each 16 with a frame, beside one for them all.
        frames = 1 + -(-math.prod(group) // LANES) if kernel.cooperative and not kernel.tile else 1
        self._frame_bytes = frames * code.frame_bytes
        self.stream_bytes = align_up(max(4 * len(code.uniforms) + 8, IDLE_LOAD_BYTES), 128)
        self.report_at = self.qpus * self.stream_bytes
        self.report_bytes = REPORT_BYTES if (Uniform.TOKEN, 0) in code.uniforms else 0
        self.metered = bool(self.report_bytes) and (Uniform.BUDGET, 0) in code.uniforms
        self.tables_at = self.report_at + self.report_bytes
        self._locals_at = self.tables_at + align_up(len(code.tables), _LONG16_BYTES)
        ram_bytes = self.qpus * second.size
        if not self._in_vpm:
            ram_bytes += align_up(self.qpus * first.size, _LONG16_BYTES)
        padding = max(self._alignment - _LONG16_BYTES, 0)  # a workspace is aligned to that much
        self._frames_at = self._locals_at + (ram_bytes and ram_bytes + padding)
        self.workspace_bytes = self._frames_at + self.qpus * self._frame_bytes

        self._fixed: dict[Uniform, Sequence[int]] = {
            Uniform.WORK_DIM: (len(global_size),),
            Uniform.GLOBAL_SIZE: items,
            Uniform.GLOBAL_OFFSET: padded(global_offset, 0),
            Uniform.LOCAL_SIZE: group,
            Uniform.NUM_GROUPS: groups,
            Uniform.LOCAL_RECIPROCAL: [-(-65536 // size) for size in group],
            Uniform.GROUP_ITEMS: (math.prod(group),),
            Uniform.UNIT_EXTENT: self._extent,
        }

    def streams(
        self, assignment: Assignment, arguments: Sequence[int], token: int
    ) -> list[list[int]]:
        """Return each QPU's uniforms. Stream ``i`` belongs at ``workspace + i * stream_bytes``."""
        shares, workspace, data, printf, budget_ms = assignment
        words = list(arguments)
        values = self._fixed | {
            Uniform.ARGUMENT: words,
            Uniform.UNIT_STEP: self._position(shares[0].step),
            Uniform.QPU_COUNT: (len(shares),),
            Uniform.TOKEN: (token,),
            Uniform.TOKEN_AT: (workspace + self.report_at,),
            Uniform.BUDGET: struct.unpack("<I", struct.pack("<f", budget_ms)),
            Uniform.DATA: (data,),
            Uniform.TABLES: (workspace + self.tables_at,),
            Uniform.PRINTF: (printf,),
        }
        ram = align_up(workspace + self._locals_at, self._alignment)
        if self._in_vpm:
            starts = STAGING_ROWS * ROW_BYTES, ram
        else:
            starts = ram, ram + align_up(self.qpus * self._segments[0].size, _LONG16_BYTES)
        streams = []
        for qpu, share in enumerate(shares):
            bases = []
            for start, (size, offsets) in zip(starts, self._segments, strict=True):
                bases.append(start + qpu * size)
                for word, offset in offsets.items():
                    words[word] = bases[-1] + offset
            values[Uniform.UNIT_COUNT] = (len(share),)
            values[Uniform.UNIT_FIRST] = self._position(share.start)
            values[Uniform.UNITS_LEFT_AT] = (workspace + self.report_at + 4 * (1 + qpu),)
            values[Uniform.QPU_INDEX] = (qpu,)
            values[Uniform.LOCAL] = bases
            values[Uniform.FRAMES] = (workspace + self._frames_at + qpu * self._frame_bytes,)
            values[Uniform.STREAM] = (workspace + qpu * self.stream_bytes,)
            streams.append([values[kind][index] for kind, index in self._code.uniforms])
        return streams

    def _position(self, unit: int) -> Sizes:
        rest, x = divmod(unit, self._extent[0])
        z, y = divmod(rest, self._extent[1])
        return x, y, z


def chosen_group(signature: Signature, items: Sizes) -> Sizes:
    """Choose a group that fits the lanes of one QPU, where barriers cost nothing."""
    if signature.required_work_group_size:
        return signature.required_work_group_size
    room = min(LANES, signature.max_work_group_size)
    group = []
    for size in items:
        group.append(next(n for n in range(room, 0, -1) if size % n == 0))
        room //= group[-1]
    return padded(group, 1)


def padded(sizes: Sequence[int], filler: int) -> Sizes:
    x, y, z, *_ = (*sizes, filler, filler, filler)
    return x, y, z


def _segment(variable_bytes: int, arguments: dict[int, int], alignment: int) -> _Segment:
    def start(offset: int, size: int) -> int:
        """Rows of the VPM are scarce, so align to a long16 only what could hold one."""
        natural = _LONG16_BYTES if size >= _LONG16_BYTES else LOCAL_ALIGNMENT
        return align_up(offset, max(natural, alignment))

    offsets, end = {}, variable_bytes
    for word, size in arguments.items():
        offsets[word] = start(end, size)
        end = offsets[word] + size
    return _Segment(start(end, end), offsets)


def align_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment
