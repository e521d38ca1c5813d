"""Specialised code gives what the Python oracle says, whatever choices it was made with."""

import pytest
from vc4rt_qpu_sim import QpuSimulator

import vc4rt
from tests.backend import tuning
from tests.backend.random_kernels import RandomKernel
from tests.backend.random_tiles import RandomTiles
from tests.backend.rig import launch
from tests.backend.test_random import differing, results


async def tile_results(backend, kernels):
    async def result(kernel):
        sizes, built = (kernel.global_size, kernel.local_size), program.kernel(kernel.name)
        _, after = await launch(ctx, built, kernel.arguments, *sizes, global_offset=kernel.offset)
        return {name: array.tolist() for name, array in zip(kernel.buffers, after, strict=False)}

    async with vc4rt.open_context(backend) as ctx:
        program = await ctx.build("".join(kernel.source for kernel in kernels), "-w")
        return [await result(kernel) for kernel in kernels]


async def check_tiles(seeds, monkeypatch):
    kernels = [RandomTiles(seed) for seed in seeds]
    expected = [kernel.expected() for kernel in kernels]
    monkeypatch.setenv("VC4RT_SPECIALISE", "never")
    assert not differing(kernels, await tile_results(QpuSimulator("fast"), kernels), expected)
    made = tuning.choose_at_random(monkeypatch, seeds[0])
    ours = await tile_results(QpuSimulator("checked", seed=seeds[0]), kernels)
    assert not differing(kernels, ours, expected)
    assert sum(bool(kernel and kernel.tile) for kernel in made) >= 0.8 * len(seeds)


async def check_kernels(seeds, monkeypatch):
    kernels, made = (
        [RandomKernel(seed) for seed in seeds],
        tuning.choose_at_random(monkeypatch, seeds[0]),
    )
    ours = await results(QpuSimulator("checked", seed=seeds[0]), kernels)
    assert not differing(kernels, ours, [kernel.expected() for kernel in kernels])
    assert sum(bool(kernel and kernel.tile) for kernel in made) >= 0.5 * len(seeds)


@pytest.mark.parametrize("first", range(0, 40, 10))
async def test_tiles_trees_and_scans(first, monkeypatch):
    await check_tiles(range(first, first + 10), monkeypatch)


@pytest.mark.parametrize("first", range(0, 20, 10))
async def test_any_control_flow(first, monkeypatch):
    await check_kernels(range(first, first + 10), monkeypatch)


@pytest.mark.long
@pytest.mark.parametrize("first", range(40, 1000, 20))
async def test_many_tiles(first, monkeypatch):
    await check_tiles(range(first, first + 20), monkeypatch)


@pytest.mark.long
@pytest.mark.parametrize("first", range(20, 500, 20))
async def test_many_kernels(first, monkeypatch):
    await check_kernels(range(first, first + 20), monkeypatch)
