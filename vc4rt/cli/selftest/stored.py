"""What `make selftest-binaries` made on a machine with a compiler and the fast simulator."""

from __future__ import annotations

import functools
import json
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import SkipTest

from vc4rt.cli.selftest.assembly import NO_VIDEOCORE
from vc4rt.plugins.contracts import BuildRequest, BuiltProgram, ProgramInput
from vc4rt.qpu import binary
from vc4rt.qpu.executable import Executable
from vc4rt.testing.contract_rig import Rig

CONTRACT_BUILDS = Path(__file__).with_name("contract.builds")  # see `vc4rt.compiler.recording`
KERNELS = Path(__file__).with_name("kernels.zip")
ESTIMATES = Path(__file__).with_name("estimates.json")


def load(rig: Rig, name: str, specialised: bool = False) -> BuiltProgram:
    """A kernel has no text here, so what runs is just the code that the estimates are for."""
    if "VideoCore IV" not in rig.info["NAME"]:
        raise SkipTest(NO_VIDEOCORE)
    with zipfile.ZipFile(KERNELS) as archive:
        data = archive.read(f"{name}.bin")
    if not specialised:
        executable = binary.load(data)
        assert isinstance(executable, Executable)
        data = binary.dump(replace(executable, versions=()))
    return rig.request(BuildRequest("build", (ProgramInput("binary", data),)))


@functools.cache
def estimates() -> dict[str, Any]:
    """The timing model's answers, by benchmark or probe."""
    return dict(json.loads(ESTIMATES.read_bytes()))
