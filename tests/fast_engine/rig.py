"""Runs code on the fast engine, or on the checked one.

The fast engine's tier is one of `TIERS` throughout, or "default" to leave the choice to it.
"""

import dataclasses

import numpy as np
from vc4rt_qpu_sim.checked import CheckedEngine
from vc4rt_qpu_sim.fast import FastEngine
from vc4rt_qpu_sim.fast.program import program_for
from vc4rt_qpu_sim.ram import BASE, Ram

from vc4rt.qpu.assembler import assemble
from vc4rt.videocore.machine import Dispatch, Region

TIERS = ("interpreted", "translated")
END = "nop; end\nnop\nnop\n"
SLOTS = "nop\nnop\nnop\n"

# One writable buffer starts the memory. Each QPU's first uniform is its index.
BUFFER_BYTES = 1 << 17
UNIFORMS = BASE + BUFFER_BYTES + 4096
UNIFORM_WORDS = 256
CODE_ADDRESS = BASE + 2 * BUFFER_BYTES


class Rig:
    def __init__(self, tier, seed=0, threads=None):
        self.tier = tier
        self.ram = Ram(2 * BUFFER_BYTES)
        self.words = self.ram.data[:BUFFER_BYTES].view(np.uint32)
        self.uniforms = self.ram.data[UNIFORMS - BASE :].view(np.uint32)[: 12 * UNIFORM_WORDS]
        self.uniforms[:] = np.random.RandomState(seed).randint(0, 1 << 32, len(self.uniforms))
        self.uniforms[::UNIFORM_WORDS] = range(12)
        checked = tier == "checked"
        self.engine = CheckedEngine(self.ram) if checked else FastEngine(self.ram, threads)

    def dispatch(self, code, qpus=1, **changes):
        code = assemble(code) if isinstance(code, str) else code
        addresses = tuple(UNIFORMS + 4 * UNIFORM_WORDS * qpu for qpu in range(qpus))
        regions = Region(BASE, BUFFER_BYTES, True), Region(UNIFORMS, self.uniforms.nbytes, False)
        return dataclasses.replace(Dispatch(code, CODE_ADDRESS, addresses, regions), **changes)

    def start(self, code, qpus=1, **changes):
        dispatch = self.dispatch(code, qpus, **changes)
        if self.tier in TIERS:
            program_for.cache_clear()
            program = program_for(dispatch.code)
            program.improve = lambda *_: False
            if self.tier == "translated":
                program.decode(self.engine.loading.result())
                program.translate(program.blocks.starts.tolist())
        return self.engine.start(dispatch)

    def run(self, code, qpus=1, **changes):
        return finish(self.start(code, qpus, **changes))


def finish(execution, seconds=1):
    while not execution.advance(seconds):
        pass
    return execution
