"""Another compiler's code runs correctly, in as many instructions as its emulator counts."""

import json
from pathlib import Path

import numpy as np
import pytest
from vc4rt_qpu_sim import QpuSimulator

from benchmarks.workloads import cases
from vc4rt import profiles
from vc4rt.plugins.contracts import BuildRequest, KernelLaunch, ProgramInput, Span
from vc4rt.qpu import hazards, vc4c

ROOT = Path(__file__).parents[2]
RECORDED = json.loads((ROOT / "benchmarks/workloads/vc4c_baseline.json").read_text())["binaries"]


def binary(name):
    path = ROOT.parent / "shared/workloads" / RECORDED[name]["file"]
    if not path.exists():
        pytest.skip("VC4C's binaries are not distributed with vc4rt")
    return path.read_bytes()


def run(simulator, name):
    case = cases.make(name)
    device = simulator.vc4rt_open_device(profiles.DEFAULT)
    request = BuildRequest("build", (ProgramInput("binary", binary(name)),))
    program = simulator.vc4rt_build(device, request)

    def argument(value):
        if isinstance(value, np.ndarray):
            memory = simulator.vc4rt_allocate(device, value.nbytes)
            memory.write(0, value.ravel().view(np.uint8))
            return Span(memory, 0, value.nbytes)
        return value.nbytes if isinstance(value, cases.Local) else value.tobytes()

    arguments = tuple(map(argument, case.args))
    sizes = case.global_size, case.local_size, (0,) * len(case.global_size)
    job = simulator.vc4rt_launch(device, KernelLaunch(program, name, arguments, *sizes))
    while not job.advance(1):
        pass
    assert case.matches(arguments[case.output].memory.view().view(case.args[case.output].dtype))
    return job.counters


@pytest.mark.parametrize("name", RECORDED)
def test_results_and_counts_on_both_engines(name):
    checked, fast = (run(QpuSimulator(engine, seed=1), name) for engine in ("checked", "fast"))
    assert checked.instructions == pytest.approx(RECORDED[name]["dynamic_instructions"], rel=0.01)
    assert fast.instructions == checked.instructions
    assert fast.estimated_seconds == pytest.approx(checked.estimated_seconds, rel=0.01)


@pytest.mark.parametrize("name", RECORDED)
def test_the_static_checker_accepts_it(name):
    assert hazards.check(vc4c.load(binary(name)).kernels[0].instructions) == []
