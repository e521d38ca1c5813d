import os
import subprocess
from pathlib import Path

import pytest

from tests.icd.direct import Driver, Scene
from vc4rt.icd import installation

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def vendors(tmp_path_factory):
    return installation.install(tmp_path_factory.mktemp("icd") / "mes pilotes é")


@pytest.fixture(scope="session")
def run(vendors, tmp_path_factory):
    """Run a program as a user would: in another folder, with no virtual environment active."""
    elsewhere = tmp_path_factory.mktemp("elsewhere")

    def run(*command, status=0, **variables):
        kept = {name: os.environ[name] for name in ("HOME", "VC4RT_CACHE_DIR")}
        environment = {
            **kept,
            "PATH": os.defpath,
            "OCL_ICD_VENDORS": str(vendors),
            "PYOPENCL_NO_CACHE": "1",
            "VC4RT_BACKEND": "qpu_sim",
            **variables,
        }
        ended = subprocess.run(
            command, cwd=elsewhere, env=environment, capture_output=True, text=True, timeout=300
        )
        assert status in (None, ended.returncode), ended.stdout + ended.stderr
        return ended

    return run


@pytest.fixture(scope="session")
def headers(require):
    folder = Path("/usr/include/CL")
    require(present=(folder / "cl_icd.h").exists(), what="ocl-icd-opencl-dev")
    return folder


@pytest.fixture(scope="session")
def compile_c(headers, require, tmp_path_factory):
    require("cc")

    def compile_c(source):
        program = tmp_path_factory.mktemp("c") / "program"
        flags = ["-Wall", "-Werror", "-pthread", "-lOpenCL", "-lm"]
        subprocess.run(["cc", ROOT / source, "-o", program, *flags], check=True)
        return program

    return compile_c


@pytest.fixture(scope="session")
def cl(vendors):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VC4RT_BACKEND", "qpu_sim")
        return Driver(vendors / "libvc4rt-icd.so")


@pytest.fixture
def scene(cl, capfd):
    scene = Scene(cl)
    yield scene
    scene.release()
    assert "unexpectedly" not in capfd.readouterr().err
