"""Runs random kernels on PoCL, in a process of its own, because its compiler crashes on a few."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.backend.expressions import PRELUDE
from tests.backend.random_kernels import RandomKernel


def results(seeds):
    """Return the buffers that each kernel leaves, or None for one that PoCL cannot run."""
    found = []
    while len(found) < len(seeds):
        command = [sys.executable, "-m", __name__, *map(str, seeds[len(found) :])]
        env = os.environ | {"POCL_WORK_GROUP_METHOD": "loops"}  # the quickest to compile
        ran = subprocess.run(command, cwd=Path(__file__).parents[2], env=env, capture_output=True)
        assert ran.returncode <= 0, ran.stderr.decode()
        found += [*map(json.loads, ran.stdout.splitlines()), *[None] * (ran.returncode < 0)]
    return found[: len(seeds)]


def main(kernels):
    import pyopencl as cl

    (platform,) = (p for p in cl.get_platforms() if p.name.startswith("Portable"))
    queue = cl.CommandQueue(context := cl.Context(platform.get_devices()[:1]))
    source = PRELUDE + "".join(kernel.source for kernel in kernels)
    program = cl.Program(context, source).build("-w", cache_dir=False)
    for kernel in kernels:
        arrays = kernel.buffers
        flags = cl.mem_flags.COPY_HOST_PTR
        buffers = {id(a): cl.Buffer(context, flags, hostbuf=a) for a in arrays.values()}
        args = *(buffers[id(array)] for array in arrays.values()), np.uint32(kernel.scalar)
        cl.Kernel(program, kernel.name)(queue, (kernel.items,), (kernel.group,), *args)
        for array in arrays.values():
            cl.enqueue_copy(queue, array, buffers[id(array)])
        print(json.dumps({name: array.tolist() for name, array in arrays.items()}), flush=True)


if __name__ == "__main__":
    main([RandomKernel(int(seed)) for seed in sys.argv[1:]])
