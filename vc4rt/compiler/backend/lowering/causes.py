"""Names the cause of what an LLVM instruction will cost, for profiles."""

from __future__ import annotations

from vc4rt.compiler.backend.analysis.accesses import accesses_of
from vc4rt.compiler.llvm.module import Instruction
from vc4rt.qpu.origins import Cause
from vc4rt.signature import AddressSpace

_DIVISIONS = frozenset({"udiv", "sdiv", "urem", "srem", "fdiv"})
# Built-ins that come down to a few of the QPU's own operations, by the start of their names.
_DIRECT = (
    *("abs", "clamp", "convert_", "dot", "fabs", "fmax", "fmin", "mad", "max", "min", "mix"),
    *("mul24", "native_", "rotate", "select", "vload", "vstore"),
)


def cause_of(made: Instruction) -> Cause:
    if made.opcode == "call" and made.detail == "barrier":
        return Cause.BARRIER
    if accesses := list(accesses_of(made)):
        spaces = {access.pointer.type.space for access in accesses}
        if accesses[0].reads and accesses[0].writes:
            return Cause.ATOMIC
        if AddressSpace.LOCAL in spaces:
            return Cause.LOCAL_MEMORY
        return Cause.PRIVATE_MEMORY if AddressSpace.PRIVATE in spaces else Cause.NONE
    places = made.location.chain() if made.location else ()
    builtins = [place.function for place in places if place.builtin]
    emulated = builtins and not builtins[-1].startswith(_DIRECT)
    divides = made.opcode in _DIVISIONS and not _by_power_of_two(made)
    return Cause.EMULATED if emulated or divides else Cause.NONE


def _by_power_of_two(division: Instruction) -> bool:
    divisor = division.operands[1].value
    return division.opcode != "fdiv" and isinstance(divisor, int) and divisor.bit_count() == 1
