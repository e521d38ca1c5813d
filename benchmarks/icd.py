"""The driver is installed into a new folder, and reached through the standard loader.

`clinfo` builds one small kernel, and is timed from start to exit: once with an empty build
cache, and then as the best of three. Calls are made by PyOpenCL, so their times include its own.
Each is the median of five batches, with PoCL's time beside it where that is installed.
"""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import tempfile
import time
import timeit
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.section import Figure, Options, UnavailableError, check, peer_device, step
from vc4rt.icd import installation
from vc4rt.profiles import PROFILES

_CLINFO_SECONDS = 1.5
_BATCHES, _CALLS = 5, 1000
_SOURCE = "__kernel void add(__global int *p, int n) { *p += n; }"


def measure(options: Options) -> Iterator[Figure]:
    if not shutil.which("clinfo"):
        raise UnavailableError("clinfo is not installed")
    with tempfile.TemporaryDirectory() as scratch:
        step("installing the driver")
        folder = installation.install(Path(scratch))
        os.environ.update(OCL_ICD_VENDORS=str(folder), VC4RT_BACKEND="qpu_sim")
        for profile in PROFILES:
            step(f"timing clinfo in the profile {profile}")
            first, *later = (_time_clinfo(profile) for _ in range(4))
            name, note = f"clinfo, profile {profile}", f"{min(later):.2f} s once cached"
            yield Figure(f"{name}, empty cache", first, "s", at_most=_CLINFO_SECONDS, note=note)

        for registration in installation.SYSTEM_FOLDER.glob("pocl*.icd"):
            shutil.copy(registration, folder)
        if (device := peer_device("vc4rt")) is None:
            raise UnavailableError("PyOpenCL is not installed")
        step("timing calls")
        theirs = _time_calls(peer) if (peer := peer_device()) else {}
        for name, micros in _time_calls(device).items():
            note = f"PoCL: {theirs[name]:.1f} us" if theirs else ""
            yield Figure(f"Through the ICD: {name}", micros, "us", note=note)


def _time_clinfo(profile: str) -> float:
    environment = {**os.environ, "VC4RT_PROFILE": profile}
    start = time.perf_counter()
    ended = subprocess.run(["clinfo"], env=environment, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    whole = "Device Extensions" in ended.stdout and "<" not in ended.stdout
    check(whole and not ended.returncode and not ended.stderr, f"clinfo in the profile {profile}")
    return seconds


def _time_calls(device: Any) -> dict[str, float]:
    import pyopencl as cl

    context = cl.Context([device])
    queue, total, one = cl.CommandQueue(context), np.zeros(1, np.int32), np.int32(1)
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=total)
    kernel = cl.Kernel(cl.Program(context, _SOURCE).build(cache_dir=False), "add")
    kernel.set_args(buffer, one)
    calls = {
        "a query": lambda: buffer.size,
        "setting an argument": lambda: kernel.set_arg(1, one),
        "a launch, waited for": lambda: cl.enqueue_nd_range_kernel(
            queue, kernel, (1,), (1,)
        ).wait(),
        "a blocking read of 4 bytes": lambda: cl.enqueue_copy(queue, total, buffer),
    }
    micros = {
        name: statistics.median(timeit.repeat(call, repeat=_BATCHES, number=_CALLS)) / _CALLS * 1e6
        for name, call in calls.items()
    }
    check(total[0] == _BATCHES * _CALLS, f"the count of launches on {device.platform.name}")
    return micros
