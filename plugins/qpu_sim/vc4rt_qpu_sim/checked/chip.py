"""What the QPUs of one dispatch share."""

from __future__ import annotations

import numpy as np

from vc4rt.qpu.isa import INSTRUCTION_BYTES, LANES, VPM_ROWS
from vc4rt.videocore.machine import Dispatch
from vc4rt_qpu_sim.checked.alu import Flags
from vc4rt_qpu_sim.checked.dma import Loader, Storer
from vc4rt_qpu_sim.checked.lanes import Vector
from vc4rt_qpu_sim.checked.memory import Memory
from vc4rt_qpu_sim.ram import Ram

SEMAPHORES = 16
SEMAPHORE_LIMIT = 15


class Chip:
    def __init__(self, ram: Ram, dispatch: Dispatch, seed: int, strict: bool) -> None:
        self.seed = seed
        self.strict = strict
        self.code_address = dispatch.code_address
        self._random = np.random.PCG64(seed)
        self.sfu_salt = int(self.garbage()[0])
        self.sfu_bits = 11 if strict else 14  # the worst and the best that are reported
        self.memory = Memory(ram, dispatch.regions, dispatch.buffers, strict)
        self.claims = dispatch.compiled.claims if dispatch.compiled else b""
        self.vpm = self.garbage(VPM_ROWS).view(np.uint8)
        self.loader = Loader(self.memory, self.vpm, strict)
        self.storer = Storer(self.memory, self.vpm, strict)
        self.mutex_holder: int | None = None
        self.semaphores = [0] * SEMAPHORES
        self.interrupts = 0
        # The figures of `vc4rt.qpu.activity.Activity`.
        length = len(dispatch.code) // INSTRUCTION_BYTES
        self.executions, self.rows, self.volume = [0] * length, [0] * length, [0] * length

    def garbage(self, vectors: int = 1) -> Vector:
        """Return what stands for an undefined value."""
        return self._random.random_raw(vectors * LANES).astype(np.uint32)

    def garbage_flags(self) -> Flags:
        result = self.garbage()
        return Flags(result * (result & 1), result & 2 != 0)
