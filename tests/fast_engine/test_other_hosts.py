"""Built for AVX2, for SSE2 or for NEON, both tiers give the bits that they give on this host.

Each runs under QEMU's model of a processor that has nothing wider.
"""

import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from vc4rt_qpu_sim.fast import toolchain, translator
from vc4rt_qpu_sim.fast.engine import pack_request
from vc4rt_qpu_sim.fast.program import program_for
from vc4rt_qpu_sim.fast.runtime import runtime

from tests.fast_engine import programs
from tests.fast_engine.rig import Rig
from tests.fast_engine.test_against_checked import OPERATIONS, SPECIAL_FUNCTIONS, on_many_values

X86, ARM = "--target=x86_64-linux-gnu", "--target=aarch64-linux-gnu"
HOSTS = {
    "avx2": ((X86, "-march=x86-64-v3"), ("qemu-x86_64", "-cpu", "Haswell")),
    "neon": ((ARM, "-mno-outline-atomics"), ("qemu-aarch64", "-cpu", "cortex-a53")),
    "sse2": ((X86, "-march=x86-64"), ("qemu-x86_64", "-cpu", "qemu64")),
}


class Host:
    def __init__(self, name, folder):
        (self._target, self._emulator), self._folder = HOSTS[name], folder
        source = Path(__file__).with_name("bare.c").read_text()
        toolchain.compile_object(source, self._target, folder / "bare.o")

    def install(self, source):
        toolchain.compile_object(source, self._target, self._folder / "fragment.o")
        link = "ld.lld", "--allow-multiple-definition", "bare.o", "fragment.o", "-o", "engine"
        toolchain.run_zig(link, self._folder / "engine")

    def compare(self, code, seed):
        rig = Rig("interpreted", seed)
        values = programs.inputs(seed)
        rig.words[: len(values)] = values
        request = pack_request(rig.ram, rig.dispatch(code), threads=1)
        job = struct.pack("<II", len(request), len(code)) + request + code + rig.ram.data.tobytes()
        command = *self._emulator, self._folder / "engine"
        done = subprocess.run(command, input=job, capture_output=True, check=True, timeout=120)
        rig.run(code)
        np.testing.assert_array_equal(np.frombuffer(done.stdout, np.uint8), rig.ram.data)


@pytest.mark.parametrize(
    ("name", "seeds"),
    [
        ("avx2", range(1)),
        ("neon", range(1)),
        *(pytest.param(name, range(1, 30), marks=pytest.mark.long) for name in HOSTS),
    ],
)
def test_both_tiers(name, seeds, tmp_path, require):
    require(HOSTS[name][1][0])
    host = Host(name, tmp_path)
    groups = *OPERATIONS.values(), SPECIAL_FUNCTIONS
    operations = [on_many_values(lines, rounds=24) for lines in groups]
    random_programs = [programs.generate(seed) for seed in seeds]
    host.install("void vc4rt_install(void *table) {}")
    for seed, code in enumerate([*operations, *random_programs]):
        host.compare(code, seed)
    for seed, code in enumerate([operations[0], operations[-1], *random_programs]):
        program = program_for(code)
        decoded, blocks = program.decode(runtime().result()), program.blocks
        host.install(translator.source(decoded, blocks, blocks.starts.tolist()))
        host.compare(code, seed)
