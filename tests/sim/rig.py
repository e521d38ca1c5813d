"""Runs assembly text on the checked engine, with no runtime in between."""

import numpy as np
from vc4rt_qpu_sim.checked import CheckedEngine
from vc4rt_qpu_sim.ram import Ram

from vc4rt.qpu.assembler import assemble
from vc4rt.videocore.machine import Dispatch, Region

END = "nop; end\nnop\nnop"
LANES = np.arange(16)


def vdw(rows=1, items=16, y=0, x=0, modew=0, horizontal=1):
    return 2 << 30 | rows % 128 << 23 | items << 16 | horizontal << 14 | y << 7 | x << 3 | modew


def vdr(rows=1, items=16, y=0, x=0, modew=0, vertical=0, vpitch=1, mpitch=3):
    shape = items % 16 << 20 | rows % 16 << 16 | vpitch % 16 << 12 | vertical << 11
    return 1 << 31 | modew << 28 | mpitch << 24 | shape | y << 4 | x


def store(address, setup, gap=0):
    return f"""
        ldi vw_setup, {setup}
        ldi vw_setup, {3 << 30 | gap}
        ldi vw_addr, {address}
        mov -, vw_wait
    """


def load(address, setup):
    return f"ldi vr_setup, {setup}\nldi vr_addr, {address}\nmov -, vr_wait\n"


class Rig:
    """``words`` is the launch's one buffer, at the bus address ``base``."""

    def __init__(self, seed=0, strict=True, size=1 << 14):
        self.ram = Ram(size + (1 << 17))
        self.base = self.ram.base
        self.bytes = self.ram.data[:size]
        self.words = self.bytes.view(np.uint32)
        self.regions = [Region(self.base, size, True)]
        self.engine = CheckedEngine(self.ram, seed, strict)
        self.code_address = self.base + size + (1 << 16)

    def start(self, text, uniforms=((),)):
        table = self.ram.data[len(self.bytes) + 4096 :][: 256 * len(uniforms)].view(np.uint32)
        for index, words in enumerate(uniforms):
            table[64 * index :][: len(words)] = words
        first = self.base + len(self.bytes) + 4096
        addresses = tuple(first + 256 * index for index in range(len(uniforms)))
        regions = (*self.regions, Region(first, table.nbytes, False))
        return self.engine.start(Dispatch(assemble(text), self.code_address, addresses, regions))

    def run(self, text, uniforms=((),)):
        execution = self.start(f"{text}\n{END}", uniforms)
        while not execution.advance(1):
            pass
        return execution


def compute(text, *inputs, outputs=("r0",), **settings):
    """Put the inputs in r1, r2 and r3, run the text, and return the registers named."""
    rig = Rig(**settings)
    lines = [load(rig.base, vdr(rows=3)), "ldi vr_setup, 0x301a00"]
    for row in range(3):
        if row < len(inputs):
            rig.words[16 * row :][:16] = np.resize(bits(inputs[row]), 16)
        lines.append(f"mov r{row + 1}, vpm")
    lines += ["nop", text, "ldi vw_setup, 0x1a00", *(f"mov vpm, {name}" for name in outputs)]
    rig.run("\n".join([*lines, store(rig.base, vdw(rows=len(outputs)))]))
    rows = rig.words[: 16 * len(outputs)].reshape(-1, 16).tolist()
    return rows[0] if len(rows) == 1 else rows


def bits(value):
    """Return the words of an integer or a float, or of several."""
    if np.ndim(value):
        return [bits(item) for item in value]
    is_float = isinstance(value, float | np.floating)
    return int(np.float32(value).view(np.uint32)) if is_float else int(value) & 0xFFFF_FFFF
