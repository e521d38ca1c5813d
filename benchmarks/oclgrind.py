"""Each workload runs once at its `full` size on Oclgrind, an interpreter of LLVM IR, through
PyOpenCL and with its defaults, which use all cores. The simulator is timed as in `engine`.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import trio

from benchmarks.engine import race
from benchmarks.section import Figure, Options, UnavailableError, peer_device, step
from benchmarks.workloads import cases
from benchmarks.workloads.launch import PeerLaunch

_DRIVER = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")  # Debian does not register it


def oclgrind_device() -> Any:
    if _DRIVER.exists():
        os.environ["OCL_ICD_VENDORS"] = str(_DRIVER)
    if (device := peer_device("Oclgrind")) is None:
        raise UnavailableError("Oclgrind or PyOpenCL is not installed")
    return device


def measure(options: Options) -> Iterator[Figure]:
    device, gains = oclgrind_device(), []
    for name in cases.NAMES:
        step(f"{name} on Oclgrind")
        case = cases.make(name, "full")
        gains.append(PeerLaunch(device, case).run().seconds / trio.run(race, case).seconds)
        yield Figure("Faster than Oclgrind", gains[-1], "x", workload=name)
    name = "Simulator's speed over Oclgrind's, geometric mean"
    yield Figure(name, geometric_mean(gains), "x", at_least=100)
