"""Kernels in device memory, ours and VC4C's, and how each takes its arguments."""

from __future__ import annotations

import itertools
import struct
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from vc4rt.plugins.contracts import KernelLaunch, Span
from vc4rt.qpu import launch as native
from vc4rt.qpu import vc4c
from vc4rt.qpu.executable import Code, Kernel, Version
from vc4rt.videocore.device import address_of
from vc4rt.videocore.machine import Region
from vc4rt.videocore.uniforms import Layout, UniformTable

NULL_REGION = Region(0, 0, False)
_NULL = bytes(4)
_MOST_PLANS = 64  # for each kernel


@dataclass(slots=True)
class Plan:
    """All of a launch that does not depend on its arguments' values. Launches share it."""

    layout: Layout
    code: bytes
    code_address: int | None  # None if each launch loads the code for itself
    independent: bool = False
    atomics: bool = True
    prints: bool = False
    data: bytes = b""  # constant data, already at data_address
    data_address: int = 0
    most_units: int = (1 << 31) - 1  # in one dispatch
    compiled: Code | None = None  # if our compiler made it
    contents: list[tuple[int, bytes]] = field(default_factory=list)
    _table: UniformTable | None = None
    _table_key: object = None

    def table(self, assignment: native.Assignment, words: int) -> UniformTable:
        if self._table is None or assignment != self._table_key:
            self._table, self._table_key = UniformTable(self.layout, assignment, words), assignment
        return self._table


@dataclass(slots=True)
class Call:
    plan: Plan
    arguments: bytes  # whole words
    regions: list[Region]
    contents: list[tuple[int, bytes]] = field(default_factory=list)  # for the workspace, by offset
    buffers: int = 0  # as in a `Dispatch`


class LoadedKernel(Protocol):
    def call(self, launch: KernelLaunch) -> Call: ...


class NativeKernel:
    """One of our compiler's. ``addresses`` says where each string of bytes was loaded."""

    def __init__(
        self, kernel: Kernel, addresses: dict[bytes, int], data: bytes, data_address: int
    ) -> None:
        self.kernel = kernel
        self._addresses = addresses
        self._data, self._data_address = data, data_address
        self._writes = [parameter.writes for parameter in kernel.signature.parameters]
        self._plans: dict[Any, Plan] = {}

    def call(self, launch: KernelLaunch, version: Version | None = None) -> Call:
        kernel = version.kernel if version else self.kernel
        words = b""
        regions = []
        local = []
        for argument, writes in zip(launch.arguments, self._writes, strict=True):
            if isinstance(argument, Span):
                regions.append(region := region_of(argument, writes))
                words += region.address.to_bytes(4, "little")
            elif isinstance(argument, bytes):
                words += argument + _NULL[: -len(argument) % 4]
            else:
                if isinstance(argument, int):
                    local.append((len(words) // 4, argument))
                else:
                    regions.append(NULL_REGION)
                words += _NULL
        aliased = kernel.aliased_code is not None and written_overlap(regions)
        key = (
            launch.global_size,
            launch.local_size,
            launch.global_offset,
            aliased,
            version and version.shape,
            *local,
        )
        if (plan := self._plans.get(key)) is None:
            plan = _keep(self._plans, key, self._plan(kernel, launch, aliased, local))
        buffers = len(regions)
        if self._data:
            regions.append(Region(self._data_address, len(self._data), False))
        return Call(plan, words, regions, plan.contents, buffers)

    def _plan(
        self, kernel: Kernel, launch: KernelLaunch, aliased: bool, local: list[tuple[int, int]]
    ) -> Plan:
        limit = self.kernel.signature.max_work_group_size  # which the device's profile has lowered
        kernel = replace(kernel, signature=replace(kernel.signature, max_work_group_size=limit))
        code = (kernel.aliased_code if aliased else None) or kernel.code
        layout = native.Layout(
            kernel, code, launch.global_size, launch.local_size, launch.global_offset, dict(local)
        )
        return Plan(
            layout,
            code.instructions,
            self._addresses.get(code.instructions),
            independent=True,
            atomics=kernel.uses_atomics,
            prints=kernel.uses_printf,
            data=self._data,
            data_address=self._data_address,
            most_units=layout.most_units,
            compiled=code,
            contents=[(layout.tables_at, code.tables)] if code.tables else [],
        )


class Vc4cKernel:
    def __init__(self, module: vc4c.Module, kernel: vc4c.Kernel, address: int) -> None:
        self._module, self._kernel, self._address = module, kernel, address

    def call(self, launch: KernelLaunch) -> Call:
        kernel = self._kernel
        words: list[int] = []
        regions: list[Region] = []
        scratch: dict[int, int] = {}
        copies: dict[int, bytes] = {}
        for argument, parameter, passing in zip(
            launch.arguments, kernel.signature.parameters, kernel.passing, strict=True
        ):
            if isinstance(argument, Span):
                region = region_of(argument, parameter.writes)
                regions += region, Region(region.address, region.size + vc4c.OVERREAD_BYTES, False)
                words.append(region.address)
            elif isinstance(argument, bytes) and not passing.copied:
                words += struct.unpack_from(passing.elements, argument)
            else:
                if isinstance(argument, bytes):
                    copies[len(words)], scratch[len(words)] = argument, len(argument)
                elif isinstance(argument, int) and argument and not passing.lowered:
                    scratch[len(words)] = argument
                words.append(0)
        sizes = (launch.global_size, launch.local_size, launch.global_offset)
        layout = vc4c.Layout(self._module, kernel, *sizes, scratch)
        contents = [(layout.scratch_offsets[word], value) for word, value in copies.items()]
        return Call(
            Plan(layout, kernel.instructions, self._address, most_units=1),
            struct.pack(f"<{len(words)}I", *(word & 0xFFFFFFFF for word in words)),
            regions,
            [(layout.data_offset, self._module.data), *contents],
        )


def region_of(span: Span, writable: bool) -> Region:
    return Region(address_of(span.memory) + span.offset, span.size, writable)


def written_overlap(regions: list[Region]) -> bool:
    for (start, size, writes), (other, other_size, other_writes) in itertools.combinations(
        regions, 2
    ):
        if start < other + other_size and other < start + size and (writes or other_writes):
            return True
    return False


def _keep(plans: dict[Any, Plan], key: object, plan: Plan) -> Plan:
    if len(plans) >= _MOST_PLANS:
        del plans[next(iter(plans))]
    plans[key] = plan
    return plan
