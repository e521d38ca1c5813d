"""vc4rt on real ARM Pythons, under qemu-user. `make test-arm` runs this.

Neither has the compiler: emulated programs cannot start its tools. Builds come from recordings.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest
from vc4rt_remote import Remote

from tests.remote.rig import BOARD, serving
from tools import arm_root
from vc4rt.icd import installation
from vc4rt.testing import BACKEND_CONTRACT

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[1]
THERE = (
    "tests/runtime/test_buffers.py",
    "tests/runtime/test_maps.py",
    "tests/hardware/test_driver.py::test_runs_code_and_leaves_nothing_behind",
    "tests/hardware/test_driver.py::test_out_of_memory_gives_the_figures_and_the_cure",
    "tests/hardware/test_driver.py::test_a_time_out_loses_one_context_and_the_others_go_on",
    "tests/hardware/test_driver.py::test_the_real_system_calls_on_a_file_of_our_own",
    "tests/sim/test_arithmetic.py::test_result_and_flags",
    "tests/arm_checks.py",
)


class OnArm:
    @pytest.fixture(scope="class")
    def root(self, require):
        require(arm_root.ARCHITECTURES[self.architecture].qemu)
        require("apt-get")
        return arm_root.prepare(self.architecture)

    @pytest.fixture
    def run(self, root):
        def run(program, *words, **variables):
            path = f"{root}/usr/bin:{os.environ['PATH']}"
            variables = os.environ | {"PATH": path, "ARM_BITS": str(self.bits)} | variables
            command = [program, *words]
            ran = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
            assert ran.returncode == 0, ran.stdout + ran.stderr
            print(ran.stdout)
            return ran.stdout

        return run

    def test_the_runtime_the_driver_and_stored_binaries(self, run):
        assert " passed" in run(
            "python3", "-m", "pytest", "-q", "-pno:cacheprovider", "--durations=25", *THERE
        )

    def test_the_icd(self, root, run, tmp_path):
        """A C program starts the ARM Python through the system's loader."""
        source, builds = ROOT / "examples/c_saxpy.c", str(tmp_path / "builds")
        here, there = tmp_path / "here", tmp_path / "there"
        installation.install(here)
        subprocess.run(["cc", source, "-o", here / "saxpy", "-lOpenCL", "-lm"], check=True)
        recording = os.environ | {"OCL_ICD_VENDORS": str(here), "VC4RT_RECORD": builds}
        for program in (here / "saxpy", "clinfo"):  # which builds a kernel too
            subprocess.run([program], env=recording, check=True)

        run("python3", "-P", "-m", "vc4rt", "icd", "install", "--dir", there)
        (loader,) = root.glob("usr/lib/*/libOpenCL.so")
        run("cc", source, loader, "-o", there / "saxpy", "-lm")
        settings = {"OCL_ICD_VENDORS": str(there), "VC4RT_BUILDS": builds}
        assert run("qemu", there / "saxpy", **settings).startswith("4096 of 4096 results are right")
        said = run("qemu", root / "usr/bin/clinfo", **settings)
        assert "VideoCore IV" in said and not re.search("<.*>", said)

    def test_the_server_runs_what_this_machine_compiles(self, root):
        with serving("mailbox_hw", command=(root / "usr/bin/python3", BOARD[1])) as served:
            for name in ("copies_touch_only_their_bytes", "the_runtime_drives_it"):
                BACKEND_CONTRACT[name](Remote(served.url, timeout=120))


class TestOn32Bits(OnArm):
    architecture, bits = "armhf", 32


class TestOn64Bits(OnArm):
    architecture, bits = "arm64", 64
