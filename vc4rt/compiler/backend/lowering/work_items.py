"""The loop that takes a QPU through its share of the launch, and the work-item functions."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from vc4rt.compiler.backend.builder import Builder
from vc4rt.compiler.backend.ir import Batches, Loop, Value
from vc4rt.compiler.backend.lowering import integers
from vc4rt.qpu.executable import Uniform
from vc4rt.qpu.isa import LANES
from vc4rt.qpu.origins import Cause, Origin


class WorkItemFunctions(ABC):
    _b: Builder

    def query(self, function: str, dimension: Value) -> Value:
        b = self._b
        if function == "get_work_dim":
            return b.uniform(Uniform.WORK_DIM, nonzero_bits=3)
        result = b.const(int(function.endswith(("size", "groups"))))
        for d in range(3):
            if dimension.constant in (None, d):
                result = b.select(b("eq", dimension, d), self._along(function, d), result)
        return result

    @abstractmethod
    def _along(self, function: str, d: int) -> Value: ...


class WorkItems(WorkItemFunctions):
    """The work-items in the lanes.

    Where there are fewer than 16, `real` masks the spare lanes. Unless the kernel is cooperative,
    they also repeat the last work-item: they load only what it loads, so only stores need the mask.
    """

    def __init__(self, b: Builder, cooperative: bool, group: tuple[int, int, int] | None) -> None:
        self._b = b
        self._cooperative = cooperative
        self._local_size = [
            b.const(group[d]) if group else b.uniform(Uniform.LOCAL_SIZE, d, nonzero_bits=511)
            for d in range(3)
        ]
        self._items = math.prod(group) if group else None
        self._unit: list[Value] = []
        self._index = b.false  # along dimension 0, or within the group if cooperative
        self.real = b.true

    @contextmanager
    def each(self) -> Iterator[None]:
        """Build code that runs for every work-item of this QPU's units."""
        b = self._b
        b.origin = overhead = Origin(cause=Cause.WORK_ITEM_LOOP)
        loop = Loop(b.false)
        left = b.carry(loop, b.uniform(Uniform.UNIT_COUNT))
        position = [b.carry(loop, b.uniform(Uniform.UNIT_FIRST, d)) for d in range(3)]
        self._unit = [phi.value for phi in position]
        with b.inside(loop):
            with ExitStack() as stack:
                if not self._cooperative:
                    self._fill_lanes(self._unit[0], b.uniform(Uniform.GLOBAL_SIZE, 0))
                    last = b("sub", b.uniform(Uniform.GLOBAL_SIZE, 0), 1)
                    self._index = b.select(self.real, self._index, last)
                elif self._items and self._items <= LANES:
                    self._fill_lanes(b.false, b.const(self._items))
                else:
                    stack.enter_context(b.inside(Batches(several=bool(self._items))))
                    count = b.const(self._items or b.uniform(Uniform.GROUP_ITEMS, nonzero_bits=511))
                    self._fill_lanes(b.leaf("batch", nonzero_bits=LANES - 1), count)
                yield
            b.origin = overhead
            carry = b.false
            for d, phi in enumerate(position):
                step = b.uniform(Uniform.UNIT_STEP, d)
                limit = b("sub", b.uniform(Uniform.UNIT_EXTENT, d), step)
                at = b.select(carry, b("add", phi.value, 1), phi.value)
                carry = b.negate(b("ltu", at, limit)) if d < 2 else b.false
                phi.after = b.select(carry, b("sub", at, limit), b("add", at, step))
            left.after = b("sub", left.value, 1)
            loop.condition = b.nonzero(left.after)

    def _fill_lanes(self, batch: Value, count: Value) -> None:
        b = self._b
        self._index = b("add", b("shl", batch, 4), b.leaf("lane", nonzero_bits=LANES - 1))
        self.real = b("ltu", self._index, count) if count.nonzero_bits % LANES else b.true

    def _along(self, function: str, d: int) -> Value:
        b = self._b
        match function:
            case "get_global_size":
                return b.uniform(Uniform.GLOBAL_SIZE, d)
            case "get_global_offset":
                return b.uniform(Uniform.GLOBAL_OFFSET, d)
            case "get_num_groups":
                return b.uniform(Uniform.NUM_GROUPS, d)
            case "get_local_size":
                return self._local_size[d]
            case "get_global_id":
                return b("add", self._global_index(d), b.uniform(Uniform.GLOBAL_OFFSET, d))
            case "get_group_id":
                return self._unit[d] if self._cooperative else self._split_global_index(d)[0]
        return self._local_id(d) if self._cooperative else self._split_global_index(d)[1]

    def _global_index(self, d: int) -> Value:
        if not self._cooperative:
            return self._unit[d] if d else self._index
        first = integers.product(self._b, self._unit[d], self._local_size[d])
        return self._b("add", first, self._local_id(d))

    def _split_global_index(self, d: int) -> tuple[Value, Value]:
        index, size = self._global_index(d), self._local_size[d]
        (group,), (local,) = integers.divide(self._b, [index], [size], 32, signed=False)
        return group, self._b("and", local, 255)

    def _local_id(self, d: int) -> Value:
        b, rest = self._b, self._index
        for axis, size in enumerate(self._local_size[: d + 1]):
            # With both numbers up to 256, a 16-bit reciprocal divides exactly.
            reciprocal = b.uniform(Uniform.LOCAL_RECIPROCAL, axis, nonzero_bits=0x1FFFF)
            if size.op == "const":
                reciprocal = b.const(-(-65536 // size.number))
            index, rest = rest, b("shr", integers.product(b, rest, reciprocal), 16)
        return b("and", b("sub", index, integers.product(b, rest, size)), 255)
