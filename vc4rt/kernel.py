"""A kernel, its arguments and the sizes that it may be launched with."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import repeat
from operator import call
from typing import TYPE_CHECKING, Any

from vc4rt import checks, queries
from vc4rt.arguments import Slot, Value
from vc4rt.buffer import Buffer
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import BuiltProgram, KernelLaunch
from vc4rt.plugins.observations import Access
from vc4rt.resource import Resource
from vc4rt.signature import AddressSpace, Signature

if TYPE_CHECKING:
    from vc4rt.program import Program

Sizes = int | Sequence[int]


class Kernel(Resource):
    """One function of a built program, with the arguments that have been set for it."""

    _c_type = "cl_kernel"
    _invalid = ErrorCode.INVALID_KERNEL
    _queries = queries.KERNEL
    _urgent = False

    def __init__(
        self, program: Program, built: BuiltProgram, signature: Signature, slots: Sequence[Slot]
    ) -> None:
        self.context = program.context
        self.program = program
        self.signature = signature
        self.name = signature.name
        self._built = built
        self._slots = slots
        self._converters = [slot.convert for slot in slots]
        self._values: dict[int, Value] = {}
        limit: int = program._session.limits["MAX_WORK_GROUP_SIZE"]
        self.max_work_group_size = min(signature.max_work_group_size, limit)
        super().__init__(program._session, program)

    def __str__(self) -> str:
        return f"kernel {self.name}"

    def set_arg(self, index: int, value: Any) -> None:
        """Copy an argument for later launches that give none. A buffer is not retained."""
        self._check()
        self._values[index] = self._slot(index).convert(value, self._session)

    def set_args(self, *values: Any) -> None:
        self._check()
        self._values = dict(enumerate(self._convert(values)))

    def get_work_group_info(self, query: str | int) -> Any:
        self._check_exists()
        return queries.KERNEL_WORK_GROUP.answer(query, self)

    def get_arg_info(self, index: int, query: str | int) -> Any:
        self._check_exists()
        slot = self._slot(index)
        answer = queries.KERNEL_ARG.answer(query, slot)
        if not slot.parameter.name:
            message = f"the binary of {self} does not describe its arguments"
            raise Error(ErrorCode.KERNEL_ARG_INFO_NOT_AVAILABLE, message)
        return answer

    @property
    def _argument_count(self) -> int:
        return len(self._slots)

    @property
    def _required_size(self) -> tuple[int, int, int]:
        return self.signature.required_work_group_size or (0, 0, 0)

    @property
    def _preferred_multiple(self) -> int:
        return min(self.signature.preferred_multiple, self.max_work_group_size)

    @property
    def _local_bytes(self) -> int:
        return self.signature.local_bytes + sum(v for v in self._values.values() if type(v) is int)

    def _destroy(self) -> None:
        self._values = {}

    def _slot(self, index: int) -> Slot:
        if checks.integer(index, "index", 0, ErrorCode.INVALID_ARG_INDEX) >= len(self._slots):
            message = f"index is {index}, and {self} has {len(self._slots)} parameters"
            raise Error(ErrorCode.INVALID_ARG_INDEX, message)
        return self._slots[index]

    def _convert(self, values: Sequence[Any]) -> list[Value]:
        if not isinstance(values, (tuple, list)):
            message = f"args must be a tuple or a list, not {type(values).__name__}"
            raise Error(ErrorCode.INVALID_KERNEL_ARGS, message)
        if len(values) != len(self._slots):
            names = ", ".join(slot.parameter.name for slot in self._slots)
            message = f"{self} takes {len(self._slots)} arguments ({names}), not {len(values)}"
            raise Error(ErrorCode.INVALID_KERNEL_ARGS, message)
        return list(map(call, self._converters, values, repeat(self._session)))

    def _arguments(self, args: Sequence[Any] | None) -> list[Value]:
        """The arguments of one launch: those given, or else those that were set."""
        if args is not None:
            return self._convert(args)
        for index, slot in enumerate(self._slots):
            if index not in self._values:
                raise Error(ErrorCode.INVALID_KERNEL_ARGS, f"{slot.title} has not been set")
            if isinstance(value := self._values[index], Buffer):
                value._check_exists()
        return [self._values[index] for index in range(len(self._slots))]

    def _launch(
        self, values: list[Value], global_size: Sizes, local: Sizes | None, offset: Sizes | None
    ) -> tuple[KernelLaunch, list[Resource]]:
        """Check a launch, and return it with the objects that it must hold."""
        limits = self._session.limits
        sizes = _sizes(global_size, "global_size", 1, ErrorCode.INVALID_GLOBAL_WORK_SIZE)
        if not 1 <= len(sizes) <= 3:
            message = f"global_size has {len(sizes)} dimensions, and must have 1 to 3"
            raise Error(ErrorCode.INVALID_WORK_DIMENSION, message)
        size_max = (1 << limits["ADDRESS_BITS"]) - 1
        if max(sizes) > size_max:
            message = f"global_size is {sizes}, over the device's limit of {size_max}"
            raise Error(ErrorCode.INVALID_GLOBAL_WORK_SIZE, message)
        if offset is None:
            offsets = (0,) * len(sizes)
        else:
            offsets = _sizes(offset, "global_offset", 0, ErrorCode.INVALID_GLOBAL_OFFSET)
            _same_dimensions(offsets, "global_offset", sizes)
            if any(a + b > size_max for a, b in zip(offsets, sizes, strict=True)):
                message = f"global_offset {offsets} plus global_size is over {size_max}"
                raise Error(ErrorCode.INVALID_GLOBAL_OFFSET, message)
        group = self._group(local, sizes)
        local_bytes = self.signature.local_bytes
        arguments: list[Any] = []
        held: list[Resource] = [self]
        for value in values:
            if type(value) is Buffer:
                held.append(value)
                arguments.append(value._span)
            else:
                local_bytes += value if type(value) is int else 0
                arguments.append(value)
        if local_bytes > limits["LOCAL_MEM_SIZE"]:
            raise Error(
                ErrorCode.OUT_OF_RESOURCES,
                f"{self} needs {local_bytes} bytes of local memory, "
                f"and the device has {limits['LOCAL_MEM_SIZE']}",
            )
        return KernelLaunch(self._built, self.name, tuple(arguments), sizes, group, offsets), held

    def _accesses(self, values: list[Value]) -> Iterator[Access]:
        for value, parameter in zip(values, self.signature.parameters, strict=True):
            writes = parameter.writes and parameter.space != AddressSpace.CONSTANT
            if isinstance(value, Buffer) and (parameter.reads or writes):
                yield value._access(None, reads=parameter.reads, writes=writes)

    def _group(self, local: Sizes | None, sizes: tuple[int, ...]) -> tuple[int, ...] | None:
        invalid = ErrorCode.INVALID_WORK_GROUP_SIZE
        group = None if local is None else _sizes(local, "local_size", 1, invalid)
        if group is not None:
            _same_dimensions(group, "local_size", sizes)
        required = self.signature.required_work_group_size
        if required:
            group = group or required[: len(sizes)]
            if (*group, 1, 1)[:3] != required:
                raise Error(invalid, f"local_size is {group}, and {self} requires {required}")
        if group is None:
            return None
        if math.prod(group) > self.max_work_group_size:
            raise Error(
                invalid,
                f"local_size {group} makes groups of {math.prod(group)} work-items, "
                f"over the limit of {self.max_work_group_size}",
            )
        most = self._session.limits["MAX_WORK_ITEM_SIZES"]
        for items, size, limit in zip(group, sizes, most, strict=False):
            if items > limit:
                message = f"local_size is {group}, over the device's limits of {most}"
                raise Error(ErrorCode.INVALID_WORK_ITEM_SIZE, message)
            if size % items:
                raise Error(invalid, f"local_size {group} does not divide global_size {sizes}")
        return group


def _sizes(value: Any, name: str, least: int, code: int) -> tuple[int, ...]:
    if type(value) is int and value >= least:
        return (value,)
    try:
        sizes = tuple(value)
    except TypeError:
        sizes = (value,)
    for size in sizes:
        if type(size) is not int or size < least:
            return tuple(checks.integer(size, name, least, code) for size in sizes)
    return sizes


def _same_dimensions(values: tuple[int, ...], name: str, sizes: tuple[int, ...]) -> None:
    if len(values) != len(sizes):
        message = f"{name} has {len(values)} dimensions, and global_size has {len(sizes)}"
        raise Error(ErrorCode.INVALID_WORK_DIMENSION, message)
