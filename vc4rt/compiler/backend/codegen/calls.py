"""Decides whether a routine is copied into the kernel or called, and makes the shared ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from vc4rt.compiler.backend.codegen import opcodes, vpm
from vc4rt.compiler.backend.codegen.allocate import allocate
from vc4rt.compiler.backend.codegen.emitter import Emitter
from vc4rt.compiler.backend.codegen.machine import LINK, Label, Op, Reg, Source
from vc4rt.qpu.claims import CALLERS_CLAIM

_MOST_COPIES = 2  # a copy saves a call and a return, but the instruction cache is small
# The two files in turn, down from the reserved registers. Parameters come first.
_REGISTERS = tuple(physical for n in range(24) for physical in (27 - n, 60 - n))
_FEWEST_REGISTERS = 14


@dataclass(frozen=True)
class Routine:
    function: Callable[..., Reg | None]
    parameters: int
    options: tuple[tuple[str, Any], ...] = ()

    def write(self, e: Emitter, parameters: Sequence[Reg]) -> Reg | None:
        return self.function(e, *parameters, **dict(self.options))


class Shared(NamedTuple):
    entry: Label
    ops: list[Op]
    clobbers: frozenset[int]
    result: int | None


@cache
def _shared(routine: Routine) -> Shared:
    for count in range(_FEWEST_REGISTERS, len(_REGISTERS), 4):  # it has no frame to spill to
        e = Emitter()
        e.pinned, e.claim = True, CALLERS_CLAIM
        e.place(entry := Label())
        result = routine.write(
            e, [Reg(physical, pinned=True) for physical in _REGISTERS[: routine.parameters]]
        )
        e.emit(opcodes.RETURN, None, LINK, *([result] if result else []))
        if not (allocation := allocate(e.ops, _REGISTERS[:count])).slots:
            break
    assert not allocation.slots, "a routine needs more registers than there are"
    ops = allocation.ops
    written = {
        op.dst.physical for op in ops if isinstance(op.dst, Reg) and op.dst.physical is not None
    }
    returned = ops[-1].srcs[-1]
    return Shared(
        entry,
        ops,
        frozenset(written),
        returned.physical if result and isinstance(returned, Reg) else None,
    )


class Calls:
    def __init__(self, e: Emitter, sites: Iterable[Routine]) -> None:
        self._e = e
        self.shared = {r: _shared(r) for r, count in Counter(sites).items() if count > _MOST_COPIES}

    def call(
        self, routine: Routine, args: Sequence[Source], staged: Sequence[Source]
    ) -> Reg | None:
        """A spill needs the mutex, so nothing that a routine touches may be spilled."""
        e, shared = self._e, self.shared.get(routine)
        parameters = [
            Reg(physical if shared else None, pinned=True) for physical in _REGISTERS[: len(args)]
        ]
        for parameter, arg in zip(parameters, args, strict=True):
            e.mov(parameter, arg)
        if staged:
            e.emit(opcodes.STAGE, None, *staged, immediate=vpm.COLUMNS)
        if shared:
            result = None if shared.result is None else Reg(shared.result, pinned=True)
            e.emit(opcodes.CALL, result, *parameters, target=shared.entry, clobbers=shared.clobbers)
        else:
            e.pinned = True
            result = routine.write(e, parameters)
            e.pinned = False
        return result and e("mov", result)
