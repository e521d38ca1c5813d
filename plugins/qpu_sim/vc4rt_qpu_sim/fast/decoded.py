"""Code as the native decoder leaves it."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator

import numpy as np

from vc4rt.qpu.isa import INSTRUCTION_BYTES
from vc4rt_qpu_sim.fast.runtime import Runtime
from vc4rt_qpu_sim.fast.steps import MOST_STEPS, STEP, Step


class _Code(ctypes.Structure):
    """As in native/state.h."""

    _fields_ = (
        ("words", ctypes.c_char_p),
        ("steps", ctypes.c_void_p),
        ("firsts", ctypes.c_void_p),
        ("translations", ctypes.c_void_p),
        ("length", ctypes.c_uint32),
    )


class Decoded:
    """``address`` is what the native code takes. It is good while this object lives."""

    def __init__(self, code: bytes, native: Runtime) -> None:
        length = len(code) // INSTRUCTION_BYTES
        self._names = native.step_names
        self._firsts = np.empty(length + 1, np.uint32)
        room = np.empty(length * MOST_STEPS + 1, STEP)  # the pages that stay unused cost nothing
        native.decode(code, length, room.ctypes.data, self._firsts.ctypes.data)
        self._steps = room[: self._firsts[-1] + 1].copy()
        self.translations = np.zeros(length + 1, np.uintp)
        arrays = self._steps, self._firsts, self.translations
        self._code = _Code(code, *(array.ctypes.data for array in arrays), length)
        self.address = ctypes.addressof(self._code)

    def steps_from(self, index: int) -> Iterator[Step]:
        for step in self._steps[self._firsts[index] :]:
            op, *fields = step.item()
            yield Step(self._names[op], *fields)
