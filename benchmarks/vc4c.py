"""Five workloads as VC4C compiled them, and as vc4rt does, run at `small` on the simulator. Both
times are estimates of the one timing model. The binaries are those whose SHA-256 is in
`benchmarks/workloads/vc4c_baseline.json`.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

from benchmarks.code import BASELINE, simulate
from benchmarks.section import Figure, Options, UnavailableError, step
from benchmarks.workloads import cases


def measure(options: Options) -> Iterator[Figure]:
    if options.vc4c is None:
        raise UnavailableError("give the folder of VC4C's binaries with --vc4c")
    binaries = {name: _read(options.vc4c, name) for name in BASELINE["binaries"]}
    gains = []
    for name, binary in binaries.items():
        step(name)
        case = cases.make(name)
        gains.append(simulate(case, binary).estimated_seconds / simulate(case).estimated_seconds)
        yield Figure("Less time on a Pi than VC4C (estimate)", gains[-1], "x", workload=name)
    name = "Less time on a Pi than VC4C, geometric mean (estimate)"
    yield Figure(name, geometric_mean(gains), "x", at_least=5)


def _read(folder: Path, name: str) -> bytes:
    path = folder / f"{name}.bin"
    binary = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(binary).hexdigest() != BASELINE["binaries"][name]["sha256"]:
        raise UnavailableError(f"{path} is missing, or is not the binary of the baseline")
    return binary
