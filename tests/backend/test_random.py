"""Random kernels give what the Python oracle says, and so does PoCL."""

import glob

import pytest
from vc4rt_qpu_sim import QpuSimulator

import vc4rt
from tests.backend import pocl
from tests.backend.expressions import PRELUDE
from tests.backend.random_kernels import AwkwardKernel, RandomKernel
from tests.backend.rig import launch


async def results(backend, kernels):
    async with vc4rt.open_context(backend) as ctx:
        program = await ctx.build(PRELUDE + "".join(k.source for k in kernels), "-w")
        return [await result(ctx, program, kernel) for kernel in kernels]


async def result(ctx, program, kernel):
    args = [*kernel.buffers.values(), kernel.scalar]
    _, after = await launch(ctx, program.kernel(kernel.name), args, kernel.items, kernel.group)
    return {name: array.tolist() for name, array in zip(kernel.buffers, after, strict=False)}


def differing(kernels, ours, theirs):
    return [k.name for k, a, b in zip(kernels, ours, theirs, strict=True) if a != b]


@pytest.mark.parametrize("first", range(0, 80, 10))
async def test_on_the_checked_engine(first):
    kernels = [RandomKernel(seed) for seed in range(first, first + 10)]
    ours = await results(QpuSimulator("checked", seed=first), kernels)
    assert not differing(kernels, ours, [kernel.expected() for kernel in kernels])


@pytest.mark.parametrize(
    "first", [0, *(pytest.param(first, marks=pytest.mark.long) for first in range(10, 500, 10))]
)
async def test_open_values_shared_vectors_and_locks(first):
    kernels = [AwkwardKernel(seed) for seed in range(first, first + 10)]
    ours = await results(QpuSimulator("fast"), kernels)
    assert not differing(kernels, ours, [kernel.expected() for kernel in kernels])


@pytest.mark.long
@pytest.mark.parametrize("first", range(0, 5200, 50))
async def test_against_pocl(first, require):
    require(present=bool(glob.glob("/etc/OpenCL/vendors/pocl*")), what="pocl-opencl-icd")
    seeds = range(first, first + 50)
    kernels = [RandomKernel(seed) for seed in seeds]
    ours = await results(QpuSimulator("fast"), kernels)
    assert not differing(kernels, ours, [kernel.expected() for kernel in kernels])
    theirs = pocl.results(seeds)
    crashed = [kernel.name for kernel, left in zip(kernels, theirs, strict=True) if left is None]
    print(f"PoCL crashed on {crashed}")
    assert differing(kernels, ours, theirs) == crashed and len(crashed) < 10
