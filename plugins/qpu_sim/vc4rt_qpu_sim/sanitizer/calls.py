"""Translates the calls that have no body to follow: intrinsics, and OpenCL's own primitives."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from vc4rt.compiler import primitives
from vc4rt.compiler.llvm.module import Function, Instruction, Module, UnsupportedError
from vc4rt.compiler.llvm.types import INT
from vc4rt.signature import AddressSpace
from vc4rt_qpu_sim.sanitizer import operations
from vc4rt_qpu_sim.sanitizer.bytecode import Atomic, Op, Query
from vc4rt_qpu_sim.sanitizer.emitter import Cells, Emitter, scalars

BOTH_FENCES = 3

_COPIES = ("async_work_group_copy", "async_work_group_strided_copy")
_NO_CODE = (
    *("llvm.assume", "llvm.dbg.", "llvm.donothing", "llvm.experimental.noalias."),
    *("llvm.invariant.", "llvm.prefetch", "llvm.sideeffect", "llvm.trap", "printf"),
)


def _builtin_name(function: Function) -> str:
    is_builtin = function.location and function.location.builtin
    return primitives.source_name(function.name) if is_builtin else ""


def is_special(function: Function) -> bool:
    """The library copies at once and waits with a barrier, which would hide their misuse."""
    return _builtin_name(function) in (*_COPIES, "wait_group_events")


def is_fenced_atomic(function: Function) -> bool:
    """OpenCL C 3.0's atomics order the accesses around them, as 1.2's do not."""
    name = _builtin_name(function)
    return name.startswith("atomic_") and name.endswith("_explicit")


def logarithm(alignment: int) -> int:
    return min(alignment, 1 << 16).bit_length() - 1


def elementwise(e: Emitter, name: str, made: Instruction, args: list[Cells]) -> Cells:
    count = len(args[0])
    rows = zip(*(arg if len(arg) == count else arg * count for arg in args), strict=True)
    results = [operations.apply(e, name, made, list(row)) for row in rows]
    return [cell for column in zip(*results, strict=True) for cell in column]


def call(
    e: Emitter, module: Module, made: Instruction, args: list[Cells], site: Callable[[], int]
) -> Cells:
    name = made.detail
    if name.startswith(_NO_CODE):
        return [e.constant(0, bits) for _, bits in scalars(made.type)]
    if name.startswith("llvm."):
        return _intrinsic(e, made, args, site)
    cells = [arg[0] for arg in args]
    if name == "__vc4_mul24":
        low_bits = (e.resize(cell, 24, 32) for cell in cells)
        return [e.integer(Op.MUL, 32, *low_bits)]
    if name in primitives.HARDWARE:
        return [e.float(Op[name.removeprefix("__vc4_").upper()], cells[0], cells[-1])]
    if name in primitives.WORK_ITEM:
        which, dimension = Query[name.removeprefix("get_").upper()], [*cells, e.constant(0)][0]
        return [e.float(Op.QUERY, dimension, mode=which)]
    if name in primitives.ATOMICS:
        operation = name.partition("_")[2]
        if operation in ("inc", "dec"):
            operation, cells = "add" if operation == "inc" else "sub", [cells[0], e.constant(1)]
        unsigned = operation in ("min", "max") and made.symbol.endswith("j")
        return [_atomic(e, "u" * unsigned + operation, cells, site())]
    if name in _COPIES:
        return [_start_copy(e, module.functions[made.symbol], cells, site())]
    if name in primitives.FENCES:
        e.emit(Op.FENCE, a=cells[0])
    elif name == "barrier":
        e.emit(Op.BARRIER, a=cells[0], site=site())
    elif name == "wait_group_events":
        e.emit(Op.WAIT, 0, cells[1], cells[0], site=site())
    else:
        raise UnsupportedError(f"a call of {name}")
    return []


def atomic_instruction(e: Emitter, made: Instruction, args: list[Cells], site: int) -> Cells:
    if "monotonic" not in made.suffix.split()[:1]:
        e.emit(Op.FENCE, a=e.constant(BOTH_FENCES))
    cells = [arg[0] for arg in args]
    if made.opcode == "fence":
        return []
    if made.opcode == "cmpxchg":
        old = _atomic(e, "cmpxchg", cells, site)
        return [old, e.integer(Op.EQ, 32, old, cells[1])]
    (operation,) = made.flags - {"atomicrmw", "volatile"}
    return [_atomic(e, operation, cells, site)]


def _atomic(e: Emitter, operation: str, cells: Cells, site: int) -> int:
    mode = Atomic[operation.upper()]
    return e.emit(Op.ATOMIC, e.new(), cells[0], cells[-1], cells[1], mode=mode, site=site)


def _start_copy(e: Emitter, copy: Function, cells: Cells, site: int) -> int:
    to, source, count, *strides, event = cells
    strides = [*strides, e.constant(1), e.constant(1)][:2]  # only the global side has one
    if copy.arguments[0].type.space == AddressSpace.LOCAL:
        strides.reverse()
    arguments = [e.new() for _ in range(6)]
    for argument, cell in zip(arguments, (to, source, count, *strides, event), strict=True):
        e.copy(argument, cell, INT.bits)
    return e.emit(Op.ASYNC_COPY, e.new(), arguments[0], c=_element_size(copy), site=site)


def _element_size(copy: Function) -> int:
    """Find the store with which the library would copy one element."""
    for made in copy.instructions():
        if made.opcode == "store" and made.operands[1].type.space:
            return made.operands[0].type.size
        if made.callee and (size := _element_size(made.callee)):
            return size
    return 0


def _intrinsic(e: Emitter, made: Instruction, args: list[Cells], site: Callable[[], int]) -> Cells:
    words = made.detail.split(".")[1:]
    name = ".".join(word for word in words if word.isalpha())
    if words[0] in ("memcpy", "memmove", "memset"):
        (to,), (source,), (size,) = args[:3]
        mode, bits = map(logarithm, made.alignments[:2])
        op = Op.FILL if words[0] == "memset" else Op.MOVE
        e.emit(op, 0, to, source, size, bits=bits, mode=mode, site=site())
        return []
    if name.startswith("vector.reduce."):
        cells = [cell for arg in args for cell in arg]
        return [reduce(lambda *pair: operations.apply(e, words[2], made, [*pair])[0], cells)]
    if not args:
        raise UnsupportedError(f"the intrinsic {made.detail}")
    return elementwise(e, name, made, args)
