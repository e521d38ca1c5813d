"""Rebuilds what `vc4rt selftest` keeps for a board that has no compiler."""

from __future__ import annotations

import json
import os
import threading
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest import SkipTest
from unittest.mock import patch

import numpy as np
from vc4rt_qpu_sim import QpuSimulator

from vc4rt import compiler, profiles
from vc4rt.cli import shapes
from vc4rt.cli.selftest import probes, stored, timings
from vc4rt.cli.selftest.benchmarks import BENCHMARKS, Case
from vc4rt.compiler import recording
from vc4rt.plugins.contracts import BuildRequest, ProgramInput
from vc4rt.qpu import binary
from vc4rt.qpu.executable import Executable, Kernel, Version
from vc4rt.testing.contract import BACKEND_CONTRACT
from vc4rt.testing.contract_rig import open_rig

WORKLOADS = Path(__file__).parents[1] / "benchmarks/workloads"
CHAIN = b"""
kernel void chain(global uint *values, uint turn) {
    values[get_global_id(0)] = values[get_global_id(0)] * 3 + turn;
}"""
SIZES = ("small", "large")


def main() -> None:
    record_contract()
    with zipfile.ZipFile(stored.KERNELS, "w") as archive:
        for name in ("chain", *BENCHMARKS):
            print(name, flush=True)
            # With no date, the same code gives the same file.
            archive.writestr(zipfile.ZipInfo(f"{name}.bin"), build(name), zipfile.ZIP_DEFLATED, 9)
    figures = {name: estimate(name) for name in (*BENCHMARKS, *probes.MODELLED)}
    stored.ESTIMATES.write_text(json.dumps(figures, indent=1) + "\n", "utf-8")


def record_contract() -> None:
    stored.CONTRACT_BUILDS.unlink(missing_ok=True)
    with patch.dict(os.environ, {recording.RECORD: str(stored.CONTRACT_BUILDS)}):
        for name, check in BACKEND_CONTRACT.items():
            # How large its launches grow depends on this machine's speed.
            mode = "never" if name == "a_job_keeps_to_its_slice" else "auto"
            with patch.dict(os.environ, VC4RT_SPECIALISE=mode), suppress(SkipTest):
                check(QpuSimulator("fast"))


def build(name: str) -> bytes:
    """Return a kernel with a version for each size, and without what only tools would read."""
    benchmark = BENCHMARKS.get(name)
    source = next(WORKLOADS.rglob(f"{name}.cl")).read_bytes() if benchmark else CHAIN
    inputs, options = (ProgramInput("source", source),), benchmark.options if benchmark else ""
    built = compiler.build(BuildRequest("build", inputs, options), profiles.DEFAULT)
    executable = binary.load(built.binary)
    assert isinstance(executable, Executable)
    versions = [specialise(executable, timings.case_of(name, size)) for size in SIZES if benchmark]
    kernels = tuple(map(stripped, executable.kernels))
    return binary.dump(replace(executable, kernels=kernels, text=b"", versions=tuple(versions)))


def specialise(executable: Executable, case: Case) -> Version:
    signature = executable.kernels[0].signature
    words = [
        f"global={','.join(map(str, case.global_size))}",
        f"local={','.join(map(str, case.local_size))}",
    ]
    for parameter, value in zip(signature.parameters, case.arguments, strict=True):
        words += [f"{parameter.name}={value}"] if isinstance(value, int | np.int32) else []
    name, shape = shapes.parse(words, {signature.name: signature})
    kernel = compiler.specialise(executable.text, name, shape, profiles.DEFAULT, threading.Event())
    assert kernel, f"{name} has no version for {words}"
    return Version(shape, stripped(kernel))


def stripped(kernel: Kernel) -> Kernel:
    return replace(kernel, code=replace(kernel.code, source_map=b""), aliased_code=None)


def estimate(name: str) -> dict[str, object]:
    """Run a stored benchmark, or a probe, on the simulator."""
    simulator = QpuSimulator("fast")
    if name in probes.MODELLED:
        return dict(probes.MODELLED[name](simulator))
    figures = {}
    for size in SIZES:
        case, figures[size] = timings.case_of(name, size), {}
        for code in timings.CODES:
            with open_rig(simulator) as rig:
                run = timings.run_case(rig, name, code, case, case.numpy())
            figures[size][code] = round(1000 * run.counters.estimated_seconds, 4)
    return figures


if __name__ == "__main__":
    main()
