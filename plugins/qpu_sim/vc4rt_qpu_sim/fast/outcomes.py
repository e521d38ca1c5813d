"""How a slice of native execution can end, and the error for each bad end."""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntEnum, auto

from vc4rt.errors import Error
from vc4rt.qpu import effects, isa
from vc4rt_qpu_sim import faults


class Status(IntEnum):
    PAUSED = 0
    ENDED = 1
    FAULT = 2
    DEADLOCK = 3


class Fault(IntEnum):
    ILLEGAL = auto()
    STRAY = auto()
    UNIFORM_READ = auto()
    TMU_LOAD = auto()
    DMA_LOAD = auto()
    DMA_STORE = auto()
    UNIFORMS_ALIGNMENT = auto()
    TMU_ALIGNMENT = auto()
    DMA_ALIGNMENT = auto()
    DMA_SHAPE = auto()
    DMA_OVERHANG = auto()
    BAD_SETUP = auto()
    VPM_NOT_SET_UP = auto()
    TMU_FULL = auto()
    TMU_EMPTY = auto()
    MUTEX_NOT_HELD = auto()


_ACCESSES = {
    Fault.UNIFORM_READ: "uniform read",
    Fault.TMU_LOAD: "TMU load",
    Fault.DMA_LOAD: "DMA load",
    Fault.DMA_STORE: "DMA store",
}
_MISALIGNED = {Fault.TMU_ALIGNMENT: "TMU load", Fault.DMA_ALIGNMENT: "DMA"}
_CAUSES = {
    Fault.UNIFORMS_ALIGNMENT: "uniforms address {:#010x} is not aligned",
    Fault.DMA_SHAPE: "a DMA set-up is reserved or has an unknown effect",
    Fault.DMA_OVERHANG: "a DMA block passes column 15 or row 63 of the VPM",
    Fault.BAD_SETUP: "a VPM set-up is reserved",
    Fault.VPM_NOT_SET_UP: "a VPM read that no set-up asked for",
    Fault.TMU_FULL: "more loads are queued on a TMU than it can hold",
    Fault.MUTEX_NOT_HELD: "a release of the mutex by a QPU that does not hold it",
}


def word_at(code: bytes, index: int) -> int:
    start = index * isa.INSTRUCTION_BYTES
    return int.from_bytes(code[start : start + isa.INSTRUCTION_BYTES], "little")


def fault_error(code: bytes, fault: Fault, qpu: int, index: int, detail: int, link: int) -> Error:
    if fault in _ACCESSES:
        return faults.bad_address(qpu, index, _ACCESSES[fault], detail, link)
    if fault in _MISALIGNED:
        return faults.misaligned(qpu, index, _MISALIGNED[fault], detail, link)
    if fault == Fault.STRAY:
        return faults.bad_jump(qpu, index, detail)
    if fault == Fault.TMU_EMPTY:
        return faults.deadlock({qpu: (index, f"a result from TMU {detail}")})
    if fault == Fault.ILLEGAL:
        word = word_at(code, index)
        return faults.illegal(qpu, index, effects.illegal(isa.decode(word)) or f"{word:#018x}")
    return faults.fault(qpu, index, _CAUSES[fault].format(detail))


def deadlock_error(code: bytes, positions: Mapping[int, int]) -> Error:
    return faults.deadlock(
        {qpu: (at, _awaited(isa.decode(word_at(code, at)))) for qpu, at in positions.items()}
    )


def _awaited(instruction: isa.Instruction) -> str:
    if isinstance(instruction, isa.LoadImmediate):
        return f"semaphore {instruction.immediate & 15}"
    return "the mutex"
