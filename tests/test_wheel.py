"""The package as users get it: installed into a fresh environment, far from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[1]
COMPILER = ("llvmlite", "ziglang")
SOURCE = "kernel void k(global int *out) { out[get_global_id(0)] = 7 * get_global_id(0); }"
USER_TEST = f"""
import numpy as np, pytest

@pytest.mark.vc4rt_explore
async def test_it(vc4rt_context):
    kernel = (await vc4rt_context.build({SOURCE!r})).kernel("k")
    out, queue = await vc4rt_context.create_buffer(np.zeros(3, "i4")), vc4rt_context.create_queue()
    queue.enqueue_kernel(kernel, [out], 3)
    assert (await queue.read(out)).tolist() == [0, 7, 14]
"""
USER_SCRIPT = """
import pathlib, numpy as np, vc4rt.sync

with vc4rt.sync.open_context() as ctx:
    out, queue = ctx.create_buffer(np.zeros(3, "i4")), ctx.create_queue()
    queue.run(ctx.load(pathlib.Path("k.bin").read_bytes()).kernel("k"), [out], 3)
    print(queue.read(out))
"""


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_fresh_install(origin, tmp_path, require):
    require("clinfo")
    home = tmp_path / "josé's project"
    home.mkdir()
    tools = home / "env" / "bin"

    def run(*command, **variables):
        env = os.environ | {"VC4RT_CACHE_DIR": str(home / "cache")} | variables
        ran = subprocess.run(command, cwd=home, env=env, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    run(os.environ.get("WHEEL_PYTHON", sys.executable), "-m", "venv", "env")
    pip = tools / "python", "-m", "pip"
    package = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        run(*pip, "wheel", "--no-deps", ROOT)
        (package,) = home.glob("vc4rt-*.whl")
    run(*pip, "install", package, "pytest")
    assert list(home.glob("env/lib/*/site-packages/vc4rt/py.typed"))

    run(tools / "vc4rt", "demo")
    assert next(home.glob("*.png")).read_bytes().startswith(b"\x89PNG")

    run(tools / "vc4rt", "icd", "install", "--dir", "vendors")
    assert "VideoCore IV" in run("clinfo", OCL_ICD_VENDORS=str(home / "vendors"))

    (home / "test_mine.py").write_text(USER_TEST)
    assert "1 passed" in run(tools / "pytest", "test_mine.py", "--vc4rt-runs", "20")

    # As on a 32-bit Pi, which has no compiler.
    (home / "k.cl").write_text(SOURCE)
    run(tools / "vc4rt", "compile", "k.cl", "-o", "k.bin")
    run(*pip, "uninstall", "-y", *COMPILER)
    assert "[ 0  7 14]" in run(tools / "python", "-c", USER_SCRIPT)
