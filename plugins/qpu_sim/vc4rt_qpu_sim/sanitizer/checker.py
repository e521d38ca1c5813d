"""One launch in the native interpreter. It reads the buffers, and never changes them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Bytes, Footprint, InspectedBuffer, KernelLaunch, Span
from vc4rt.qpu.launch import Sizes, align_up, chosen_group, padded
from vc4rt.videocore.device import address_of
from vc4rt.videocore.images import lowered
from vc4rt_qpu_sim.sanitizer import bytecode
from vc4rt_qpu_sim.sanitizer.bytecode import Progress, Space, Touch
from vc4rt_qpu_sim.sanitizer.emitter import halves, scalars
from vc4rt_qpu_sim.sanitizer.library import library
from vc4rt_qpu_sim.sanitizer.objects import BASES, Object
from vc4rt_qpu_sim.sanitizer.translator import Bytecode, Parameter

_ARGUMENT_ALIGNMENT = 128


class Geometry(NamedTuple):
    """In the order of `Query`, and with three dimensions."""

    global_size: Sizes
    local_size: Sizes
    groups: Sizes
    global_offset: Sizes


def geometry_of(launch: KernelLaunch) -> Geometry:
    items, signature = padded(launch.global_size, 1), launch.program.kernels[launch.kernel]
    group = padded(launch.local_size, 1) if launch.local_size else chosen_group(signature, items)
    groups = padded([size // each for size, each in zip(items, group, strict=True)], 1)
    return Geometry(items, group, groups, padded(launch.global_offset, 0))


@dataclass(frozen=True)
class Region:
    """Buffers that overlap, and so share their shadow memory."""

    address: int
    data: Bytes


def regions_of(launch: KernelLaunch) -> list[Region]:
    spans = [each for each in lowered(launch.arguments) if isinstance(each, Span)]
    regions: list[Region] = []
    for span in sorted(spans, key=_address):
        start, end, base = span.offset, span.offset + span.size, address_of(span.memory)
        if regions and _address(span) < regions[-1].address + len(regions[-1].data):
            last = regions.pop()
            start = last.address - base
            end = max(end, start + len(last.data))
        view = span.memory.view()
        assert view is not None
        regions.append(Region(base + start, view[start:end]))
    return regions


def _address(span: Span) -> int:
    return address_of(span.memory) + span.offset


class Checker:
    _state: int | None = None

    def __init__(
        self, code: Bytecode, launch: KernelLaunch, regions: Sequence[Region], budget: int
    ) -> None:
        assert launch.inspection
        self.code, self.geometry = code, geometry_of(launch)
        self._dimensions = len(launch.global_size)
        self.objects = code.objects.all.copy()
        self._regions = regions
        self._local_bytes = code.objects.sizes[Space.LOCAL]
        self._cells = code.cells.copy()
        self._constants = np.zeros(code.objects.sizes[Space.CONSTANT], np.uint8)
        self._constants[: len(code.constants)] = np.frombuffer(code.constants, np.uint8)
        self._buffers: dict[int, tuple[Span, InspectedBuffer]] = {}  # by tag
        buffers = dict(enumerate(launch.inspection.buffers))
        arguments = zip(code.parameters, lowered(launch.arguments), strict=True)
        for index, (parameter, argument) in enumerate(arguments):
            self._bind(parameter, argument, buffers.get(index))
        self._library = library()
        self._state = self._library.open(self._pack(budget).ctypes.data, launch.inspection.checks)
        if self._state is None:
            raise Error(ErrorCode.OUT_OF_HOST_MEMORY, "no memory is left to check the kernel")

    def advance(self, seconds: float) -> Progress:
        return Progress(self._library.check(self._state, seconds))

    @property
    def shadow_bytes(self) -> int:
        return int(self._library.shadow_bytes(self._state))

    def findings(self) -> NDArray[np.void]:
        found = np.zeros(bytecode.MOST_FINDINGS, bytecode.FINDING)
        return found[: self._library.findings(self._state, found.ctypes.data)]

    def footprints(self) -> Mapping[int, Footprint]:
        """A buffer's includes what was touched through any other argument that overlaps it."""
        found = {}
        for span, buffer in self._buffers.values():
            region = self._region_of(_address(span))
            kinds = []
            for touch in Touch:
                runs = np.empty(
                    (self._library.footprint(self._state, region, touch, 0), 2), np.int64
                )
                self._library.footprint(self._state, region, touch, runs.ctypes.data)
                runs += self._regions[region].address - address_of(span.memory)
                runs = runs.clip(span.offset, span.offset + span.size)
                kinds.append(runs[runs[:, 0] < runs[:, 1]])
            found[buffer.id] = Footprint(*kinds)
        return found

    def results(self) -> list[Bytes]:
        """Each region as the interpreter would leave it, to compare with what the QPUs do."""
        copies = [region.data.copy() for region in self._regions]
        for index, copy in enumerate(copies):
            self._library.apply_stores(self._state, index, copy.ctypes.data)
        return copies

    def close(self) -> None:
        state, self._state = self._state, None
        if state is not None:
            self._library.close(state)

    __del__ = close

    def _bind(
        self,
        parameter: Parameter,
        argument: bytes | Span | int | None,
        buffer: InspectedBuffer | None,
    ) -> None:
        tag = parameter.tag
        known = self.objects[tag]
        if isinstance(argument, Span) and buffer and known.space == Space.GLOBAL:
            self._buffers[tag] = argument, buffer
            self.objects[tag] = replace(known, address=_address(argument), size=argument.size)
        elif isinstance(argument, int) and known.space == Space.LOCAL:
            start = align_up(self._local_bytes, _ARGUMENT_ALIGNMENT)
            self.objects[tag] = replace(known, address=bytecode.LOCAL_BASE + start, size=argument)
            self._local_bytes = start + argument
        elif isinstance(argument, bytes) and tag:
            start = known.address - bytecode.CONSTANT_BASE
            self._constants[start : start + known.size] = np.frombuffer(argument, np.uint8)
        elif isinstance(argument, bytes):
            for cell, (offset, bits) in zip(parameter.cells, scalars(parameter.type), strict=True):
                for half, part in enumerate(halves(bits)):
                    value = int.from_bytes(argument[offset + 8 * half :][:8], "little")
                    self._cells[cell + half] = value % 2**part, 0, 0
        if tag:
            self._cells[parameter.cells[0]] = self.objects[tag].address, tag, 0

    def _region_of(self, address: int) -> int:
        return sum(region.address <= address for region in self._regions) - 1

    def _describe(self, tag: int, known: Object) -> tuple[int, ...]:
        """Return an `OBJECT`."""
        readable, writable, region = True, known.space != Space.CONSTANT, len(self._regions)
        start = known.address - BASES.get(known.space, 0) if known.size else 0
        if tag in self._buffers:
            _, readable, writable = self._buffers[tag][1]
            region = self._region_of(known.address)
            start = known.address - self._regions[region].address
        return known.address, known.size, known.space, readable, writable, region, start

    def _padding(self, space: Space, size: int) -> Bytes:
        marks = np.zeros(size, np.uint8)
        for known in self.objects:
            if (
                known.space == space
                and known.size
                and any(one := self.code.objects.padding(known.type))
            ):
                start = known.address - BASES[space]
                marks[start : start + known.size] = np.resize(
                    np.frombuffer(one, np.uint8), known.size
                )
        return marks

    def _pack(self, budget: int) -> NDArray[np.void]:
        private_bytes = self.code.objects.sizes[Space.PRIVATE]
        regions = [(region.data.ctypes.data, len(region.data)) for region in self._regions]
        if np.prod(self.geometry.local_size) > bytecode.COPY_ENGINE:
            raise Error(ErrorCode.INVALID_WORK_GROUP_SIZE, "the group is too large to check")
        self._arrays = (
            self.code.code,
            self._cells,
            np.array([self._describe(*each) for each in enumerate(self.objects)], bytecode.OBJECT),
            np.array([*regions, (0, self._local_bytes)], bytecode.REGION),
            self._constants,
            self._padding(Space.PRIVATE, private_bytes),
            self._padding(Space.LOCAL, self._local_bytes),
        )
        counts = len(self._cells), len(self.objects), len(regions) + 1
        fields = (
            *(array.ctypes.data for array in self._arrays),
            *(budget, self.code.entry, *counts, private_bytes, self._local_bytes, self._dimensions),
            self.geometry,
        )
        return np.array([fields], bytecode.SETUP)
