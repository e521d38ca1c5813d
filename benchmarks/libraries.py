"""Unmodified libraries run through the ICD, each call in a new process that builds its kernels.
A call's time on a Pi is the sum of the estimates that the `report` add-on prints for its kernels.
The release's are in `benchmarks/workloads/release_baseline.json`.

OpenCV works on uniform noise, 320 x 240 with one 8-bit channel, and is checked against its own CPU
code. The two blurs are 5 x 5, the erosion is 3 x 3, and Canny's thresholds are 50 and 150. Canny is
not checked within 8 pixels of the border, where its kernel reads local memory that it has not
written. PyOpenCL sums 1 MiB of floats and scans 1 MiB of ints. CLBlast multiplies 256 x 256
matrices with its default parameters. Those three are checked against numpy.

`matchTemplate` takes a 32 x 32 template and `TM_CCOEFF_NORMED`. Its time is not an estimate: it is
that of the first call on this machine, and includes building, specialising and simulating.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from ctypes.util import find_library
from importlib.util import find_spec
from pathlib import Path

from benchmarks.kernels import RELEASE
from benchmarks.section import Figure, Options, UnavailableError, check, step
from benchmarks.workloads.libraries import CALLS
from vc4rt.icd import installation

_TIMED = "matchTemplate"
_ESTIMATE = re.compile(r"^\w+ +[\d,]+ +([\d,.]+) ms ", re.MULTILINE)  # in a row of the report


def measure(options: Options) -> Iterator[Figure]:
    libraries = _installed()
    with tempfile.TemporaryDirectory() as scratch:
        step("installing the driver")
        ours = installation.install(Path(scratch))
        for library in libraries:
            yield from (_gain(library, name, ours) for name in CALLS[library] if name != _TIMED)
        if "OpenCV" in libraries:
            yield _first_call(ours)


def _installed() -> list[str]:
    found = {
        "OpenCV": find_spec("cv2"),
        "PyOpenCL": find_spec("pyopencl") and find_spec("mako"),
        "CLBlast": find_spec("pyopencl") and find_library("clblast"),
    }
    if not any(found.values()):
        raise UnavailableError("no library is installed: see the `bench` extra")
    for library in found:
        if not found[library]:
            print(f"  skipped: {library}, or a package that it needs, is not installed")
    return [library for library in found if found[library]]


def _gain(library: str, name: str, vendors: Path) -> Figure:
    _, report = _call(name, vendors, VC4RT_PLUGINS="report")
    ms = sum(float(each.replace(",", "")) for each in _ESTIMATE.findall(report))
    check(ms, f"{name} launched no kernel")
    before = RELEASE["libraries"][name]
    title = f"{library}'s {name}, faster than the release (estimate)"
    return Figure(title, before / ms, "x", at_least=5, note=f"{ms:.3g} ms against {before:,.0f} ms")


def _first_call(vendors: Path) -> Figure:
    (ours, report), title = _call(_TIMED, vendors, VC4RT_PLUGINS="report"), f"First {_TIMED}"
    check(_ESTIMATE.search(report), f"{_TIMED} launched no kernel")
    if (pocl := next(installation.SYSTEM_FOLDER.glob("pocl*.icd"), None)) is None:
        return Figure(title, ours, "s", note="PoCL is not installed")
    theirs, _ = _call(_TIMED, pocl, OPENCV_OPENCL_DEVICE=":CPU:")
    note = f"{ours:.1f} s against {theirs:.1f} s"
    return Figure(f"{title}, wall time over PoCL's", ours / theirs, "x", at_most=5, note=note)


def _call(name: str, vendors: Path, **variables: str) -> tuple[float, str]:
    """Return the seconds that the call took, and the standard error of its process."""
    step(name)
    with tempfile.TemporaryDirectory() as cache:
        variables |= {
            "OCL_ICD_VENDORS": str(vendors),
            "VC4RT_BACKEND": "qpu_sim",
            "OPENCV_OPENCL_CACHE_ENABLE": "0",
            "PYOPENCL_NO_CACHE": "1",
            "POCL_CACHE_DIR": cache,
        }
        command = [sys.executable, "-m", "benchmarks.workloads.libraries", name]
        ended = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    check(not ended.returncode, f"{name}\n{ended.stderr}")
    return float(ended.stdout.split()[-1]), ended.stderr
