"""A kernel, and the arguments that are set for it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat
from operator import call
from typing import TYPE_CHECKING, Any

from vc4rt import queries
from vc4rt.api.arguments import Converter, Value
from vc4rt.api.resource import Resource
from vc4rt.core import checks
from vc4rt.core.memory import MemoryState
from vc4rt.core.program import KernelState
from vc4rt.errors import Error, ErrorCode

if TYPE_CHECKING:
    from vc4rt.api.program import Program


class Kernel(Resource):
    """One function of a built program, with the arguments that have been set for it."""

    _queries = queries.KERNEL
    _state: KernelState

    def __init__(
        self, program: Program, state: KernelState, converters: Sequence[Converter]
    ) -> None:
        self.context = program.context
        self.program = program
        self.signature = state.signature
        self.name = state.signature.name
        self.max_work_group_size = state.max_work_group_size
        self._converters = converters
        self._conversions = [converter.convert for converter in converters]
        self._values: dict[int, Value] = {}
        # The handles of the buffers and images among them, which go when those are dropped.
        self._buffers: dict[int, object] = {}
        super().__init__(state)

    def set_arg(self, index: int, value: Any) -> None:
        """Copy an argument for later launches that give none. Nothing is retained."""
        self._state.check()
        self._set(index, self._converter(index).convert(value, self._state.session))

    def set_args(self, *values: Any) -> None:
        self._state.check()
        for index, value in enumerate(self._convert(values)):
            self._set(index, value)

    def get_work_group_info(self, query: str | int) -> Any:
        self._state.check_exists()
        return queries.KERNEL_WORK_GROUP.answer(query, self)

    def get_arg_info(self, index: int, query: str | int) -> Any:
        self._state.check_exists()
        converter = self._converter(index)
        answer = queries.KERNEL_ARG.answer(query, converter)
        if not converter.parameter.name:
            message = f"the binary of {self} does not describe its arguments"
            raise Error(ErrorCode.KERNEL_ARG_INFO_NOT_AVAILABLE, message)
        return answer

    @property
    def _summary(self) -> str:
        return f" {self.name!r}"

    @property
    def _argument_count(self) -> int:
        return len(self._converters)

    @property
    def _required_size(self) -> tuple[int, int, int]:
        return self.signature.required_work_group_size or (0, 0, 0)

    @property
    def _preferred_multiple(self) -> int:
        return min(self.signature.preferred_multiple, self.max_work_group_size)

    @property
    def _local_bytes(self) -> int:
        return self.signature.local_bytes + sum(v for v in self._values.values() if type(v) is int)

    def _on_delete(self) -> None:
        self._values, self._buffers = {}, {}

    def _set(self, index: int, value: Value) -> None:
        self._values[index] = value
        self._buffers[index] = value.handle() if isinstance(value, MemoryState) else None

    def _converter(self, index: int) -> Converter:
        if checks.integer(index, "index", 0, ErrorCode.INVALID_ARG_INDEX) >= len(self._converters):
            message = f"index is {index}, and {self} has {len(self._converters)} parameters"
            raise Error(ErrorCode.INVALID_ARG_INDEX, message)
        return self._converters[index]

    def _convert(self, values: Sequence[Any]) -> list[Value]:
        if not isinstance(values, (tuple, list)):
            message = f"args must be a tuple or a list, not {type(values).__name__}"
            raise Error(ErrorCode.INVALID_KERNEL_ARGS, message)
        if len(values) != len(self._converters):
            names = ", ".join(converter.parameter.name for converter in self._converters)
            message = f"{self} takes {len(self._converters)} arguments ({names}), not {len(values)}"
            raise Error(ErrorCode.INVALID_KERNEL_ARGS, message)
        return list(map(call, self._conversions, values, repeat(self._state.session)))

    def _arguments(self, args: Sequence[Any] | None) -> list[Value]:
        if args is not None:
            return self._convert(args)
        for index, converter in enumerate(self._converters):
            if index not in self._values:
                raise Error(ErrorCode.INVALID_KERNEL_ARGS, f"{converter.title} has not been set")
            if isinstance(value := self._values[index], MemoryState):
                value.check_exists()
        return [self._values[index] for index in range(len(self._converters))]


def arguments_of(kernel: Kernel, args: Sequence[Any] | None) -> list[Value]:
    """The arguments of one launch: those given, or else those that were set."""
    return kernel._arguments(args)  # noqa: SLF001
