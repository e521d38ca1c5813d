import os
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "numpy_backend"
USE = """
import numpy as np, trio, vc4rt

async def main():
    async with vc4rt.open_context(backend="numpy") as context:
        kernel = (await context.load(b"saxpy")).kernel("saxpy")
        xs = np.arange(200_000, dtype=np.float32)
        x, y = await context.create_buffer(xs), await context.create_buffer(xs)
        queue = context.create_queue()
        await queue.run(kernel, (2.0, x, y), global_size=(len(xs),))
        print(np.array_equal(await queue.read(y), 3 * xs))

trio.run(main)
"""


def test_it_installs_is_found_and_keeps_the_contract(tmp_path):
    site = tmp_path / "site"

    def python(*arguments):
        done = subprocess.run(
            [sys.executable, *arguments],
            env={**os.environ, "PYTHONPATH": str(site)},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    offline = ("--no-deps", "--no-index", "--no-build-isolation")
    python("-m", "pip", "install", *offline, "--target", site, EXAMPLE)
    assert "backend: numpy" in python("-m", "vc4rt", "backends")
    assert " 0 failed" in python("-m", "vc4rt", "selftest", "--backend", "numpy")
    assert python("-c", USE) == "True\n"
