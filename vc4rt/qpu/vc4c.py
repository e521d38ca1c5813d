"""Reads the binary modules of the VC4C compiler, and lays out their launches.

VC4C runs one work-item on each QPU, and one work-group at a time.
docs/reference/binaries.md has the format.
"""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from vc4rt.errors import Error, ErrorCode
from vc4rt.qpu.isa import QPUS
from vc4rt.qpu.launch import Assignment
from vc4rt.signature import AddressSpace, Parameter, Signature

MAGIC = bytes.fromhex("afbeadde")
MAX_BYTES = 64 << 20
OVERREAD_BYTES = 64  # a vector load fetches all 16 lanes, however few it needs

_WORD = 8
_SPACES = {2: AddressSpace.GLOBAL, 3: AddressSpace.CONSTANT, 4: AddressSpace.LOCAL}
_QUALIFIERS = {46: "const", 47: "restrict", 48: "volatile"}
_SIZE_HINT, _TYPE_HINT, _LOCAL_BYTES, _PRIVATE_BYTES = 1, 2, 3, 4  # kinds of metadata
_UNIFORMS_BEFORE, _UNIFORMS_AFTER = range(13), range(13, 17)  # the arguments, as bits of the mask
_GROUP_LOOP = 0b111 << 14
_MAX_GROUPS = 1 << 24  # along one dimension: global ids come from a 24-bit multiply


@dataclass(frozen=True)
class Passing:
    """How an argument becomes uniforms."""

    elements: str  # the `struct` format that splits a value into one number for each uniform
    copied: bool  # a struct, passed as the address of a copy
    lowered: bool  # a __local pointer whose memory is in the VPM


@dataclass(frozen=True)
class Kernel:
    signature: Signature
    instructions: bytes
    passing: tuple[Passing, ...]
    uniform_mask: int


@dataclass(frozen=True)
class Module:
    kernels: tuple[Kernel, ...]
    data: bytes  # constants, __local variables and stacks, which every launch gets afresh
    stack_bytes: int


def is_binary(data: bytes) -> bool:
    return data.startswith(MAGIC)


def load(data: bytes) -> Module:
    """Read a module, or raise INVALID_BINARY."""
    if not is_binary(data):
        raise _invalid("it does not start with the magic number")
    if len(data) > MAX_BYTES:
        raise _invalid(f"it is larger than {MAX_BYTES:,} bytes")
    reader = _Reader(data, _WORD)
    count, data_offset, data_words, stack_words = reader.fields(10, 16, 20, 16)
    code = _Reader(data, (data_offset + data_words + 1) * _WORD)
    kernels = tuple(_read_kernel(reader, code) for _ in range(count))
    if reader.position > data_offset * _WORD:
        raise _invalid("its headers run into its data")
    if len({kernel.signature.name for kernel in kernels}) < count:
        raise _invalid("two kernels have the same name")
    segment = _Reader(data, data_offset * _WORD).take(data_words * _WORD)
    return Module(kernels, segment, stack_words * _WORD)


def _invalid(problem: str) -> Error:
    return Error(ErrorCode.INVALID_BINARY, f"not a valid VC4C binary: {problem}")


@dataclass
class _Reader:
    data: bytes
    position: int

    def take(self, size: int) -> bytes:
        """Return some bytes, and move on to the next whole word."""
        start = self.position
        self.position += -(-size // _WORD) * _WORD
        if self.position > len(self.data):
            raise _invalid("it is truncated")
        return self.data[start : start + size]

    def fields(self, *widths: int) -> list[int]:
        """Split the next word, from its lowest bit up."""
        word = int.from_bytes(self.take(_WORD), "little")
        starts = itertools.accumulate(widths, initial=0)
        return [word >> at & (1 << width) - 1 for at, width in zip(starts, widths, strict=False)]


def _text(raw: bytes) -> str:
    return raw.partition(b"\0")[0].decode(errors="replace")


def _read_kernel(reader: _Reader, code: _Reader) -> Kernel:
    code_offset, code_words, name_bytes, parameter_count = reader.fields(24, 22, 10, 8)
    x, y, z, merge_factor = reader.fields(16, 16, 16, 8)
    mask, entry_count = reader.fields(32, 32)
    name = _text(reader.take(name_bytes))
    parameters = [_read_parameter(reader) for _ in range(parameter_count)]
    metadata = dict(_read_metadata(reader) for _ in range(entry_count))

    if not name or not code_words or code_offset * _WORD < code.position:
        raise _invalid("a kernel lacks a name or code of its own")
    if merge_factor > 1 or mask >> _UNIFORMS_AFTER.stop:
        raise _invalid(f"kernel {name} is from a version of VC4C that vc4rt does not know")
    required = (max(x, 1), max(y, 1), max(z, 1)) if x or y or z else None
    if required and math.prod(required) > QPUS:
        raise _invalid(f"kernel {name} needs a work-group of more than {QPUS}")
    signature = Signature(
        name,
        tuple(parameter for parameter, _ in parameters),
        max_work_group_size=math.prod(required) if required else QPUS,
        required_work_group_size=required,
        attributes=_attributes(required, metadata),
        local_bytes=int.from_bytes(metadata.get(_LOCAL_BYTES, b"")[1:5], "little"),
        private_bytes=int.from_bytes(metadata.get(_PRIVATE_BYTES, b"")[1:5], "little"),
        preferred_multiple=1,
    )
    code.position = code_offset * _WORD
    instructions = code.take(code_words * _WORD)
    return Kernel(signature, instructions, tuple(passing for _, passing in parameters), mask)


def _read_parameter(reader: _Reader) -> tuple[Parameter, Passing]:
    size, count, name_bytes, type_bytes, flags = reader.fields(13, 5, 12, 12, 22)
    name, type_name = _text(reader.take(name_bytes)), _text(reader.take(type_bytes))
    flags <<= 42
    written, copied, lowered, image, pointer, signed = (
        bool(flags >> bit & 1) for bit in (43, 49, 54, 59, 60, 62)
    )
    if image:
        raise _invalid(f"parameter {name} is an image, which this device lacks")
    space = AddressSpace.PRIVATE
    elements = "I"
    if pointer and not copied:
        space, size = _SPACES.get(flags >> 55 & 15, AddressSpace.GLOBAL), 4
    elif not copied:
        element_bytes, rest = divmod(size, 4 if count == 3 else max(count, 1))
        formats = {1: "b" if signed else "B", 2: "h" if signed else "H", 4: "I", 8: "II"}
        if rest or not count or element_bytes not in formats:
            raise _invalid(f"parameter {name} has {count} elements in {size} bytes")
        elements = formats[element_bytes] * count
    qualifiers = tuple(word for bit, word in _QUALIFIERS.items() if flags >> bit & 1)
    # A store that VC4C could not trace to its parameter sets no bit, so believe the type instead.
    writes = written or not ("const" in qualifiers or space is AddressSpace.CONSTANT)
    parameter = Parameter(name, type_name, type_name, space, size, qualifiers, writes=writes)
    return parameter, Passing("<" + elements, copied, lowered)


def _read_metadata(reader: _Reader) -> tuple[int, bytes]:
    size, kind = _Reader(reader.data, reader.position).fields(16, 8)
    if size < 3:
        raise _invalid("a metadata entry is too short")
    return kind, reader.take(size)[3:]


def _attributes(required: tuple[int, int, int] | None, metadata: dict[int, bytes]) -> str:
    attributes = []
    if required:
        attributes.append("reqd_work_group_size({},{},{})".format(*required))
    if len(hint := metadata.get(_SIZE_HINT, b"")) == 13:
        attributes.append("work_group_size_hint({},{},{})".format(*struct.unpack("<x3I", hint)))
    if _TYPE_HINT in metadata:
        attributes.append(f"vec_type_hint({_text(metadata[_TYPE_HINT])})")
    return " ".join(attributes)


class Layout:
    """One launch's units and workspace: uniform streams, then the data segment, then scratch.

    A unit is a work-group, or the whole NDRange if the kernel loops over the groups itself, and
    a dispatch runs one unit. ``scratch`` maps the index of a word, among the arguments' words, to
    the bytes that it must point at: a ``__local`` argument or the copy of a struct.
    """

    report_bytes, metered = 0, False

    def __init__(
        self,
        module: Module,
        kernel: Kernel,
        global_size: Sequence[int],
        local_size: Sequence[int] | None,
        global_offset: Sequence[int],
        scratch: dict[int, int],
    ) -> None:
        self._mask = kernel.uniform_mask
        self._dimensions = len(global_size)
        items = (*global_size, 1, 1)[:3]
        required = kernel.signature.required_work_group_size
        self._group = (*(local_size or required or _chosen_group(items)), 1, 1)[:3]
        self._groups = [size // part for size, part in zip(items, self._group, strict=True)]
        self._offset = (*global_offset, 0, 0, 0)[:3]
        if max(self._groups) > _MAX_GROUPS:
            raise Error(
                ErrorCode.INVALID_GLOBAL_WORK_SIZE,
                f"VC4C's code takes at most {_MAX_GROUPS:,} work-groups along a dimension",
            )
        self.units = 1 if self._mask & _GROUP_LOOP else math.prod(self._groups)
        self.qpus = math.prod(self._group)

        arguments = sum(len(passing.elements) - 1 for passing in kernel.passing)
        self.stream_bytes = _whole_lines(4 * (self._mask.bit_count() + arguments + 2))
        self.report_at = self.data_offset = self.qpus * self.stream_bytes
        # Frames are indexed by the physical QPU's number, so they may lie past the segment's end.
        end = self.data_offset + _whole_lines(len(module.data) + QPUS * module.stack_bytes)
        self.scratch_offsets = {}
        for word, size in scratch.items():
            self.scratch_offsets[word] = end
            end += _whole_lines(size)
        self.workspace_bytes = end + OVERREAD_BYTES

    def streams(
        self, assignment: Assignment, arguments: Sequence[int], token: int
    ) -> list[list[int]]:
        """As `vc4rt.qpu.launch.Layout.streams`, but the data segment is in the workspace."""
        words, workspace = list(arguments), assignment.workspace
        for word, offset in self.scratch_offsets.items():
            words[word] = workspace + offset
        streams = []
        for qpu in range(self.qpus):
            values = (
                self._dimensions,
                _packed(self._group),
                _packed(_position(qpu, self._group)),
                *self._groups,
                *_position(assignment.shares[0].start, self._groups),
                *self._offset,
                workspace + self.data_offset,
                workspace + qpu * self.stream_bytes,
                *self._groups,
            )
            before = [values[bit] for bit in _UNIFORMS_BEFORE if self._mask >> bit & 1]
            after = [values[bit] for bit in _UNIFORMS_AFTER if self._mask >> bit & 1]
            streams.append(before + words + after)
        return streams


def _chosen_group(items: Sequence[int]) -> Sequence[int]:
    """Choose the group that keeps the most QPUs busy."""
    divisors = ([n for n in range(QPUS, 0, -1) if size % n == 0] for size in items)
    return max((g for g in itertools.product(*divisors) if math.prod(g) <= QPUS), key=math.prod)


def _position(index: int, extent: Sequence[int]) -> tuple[int, int, int]:
    return index % extent[0], index // extent[0] % extent[1], index // (extent[0] * extent[1])


def _packed(sizes: Sequence[int]) -> int:
    return sizes[0] | sizes[1] << 8 | sizes[2] << 16


def _whole_lines(size: int) -> int:
    return -(-size // 128) * 128
