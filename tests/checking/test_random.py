"""The sanitizer computes what the random kernels' oracle does, and raises no false alarm."""

import numpy as np
import pytest
from vc4rt_qpu_sim import QpuSimulator
from vc4rt_qpu_sim.sanitizer.checker import regions_of
from vc4rt_qpu_sim.sanitizer.jobs import _CheckedJob as Job

import vc4rt
from benchmarks.workloads import cases, textbook
from benchmarks.workloads.launch import Launch
from tests.backend.random_kernels import RandomKernel
from tests.backend.random_tiles import RandomTiles
from tests.backend.test_random import differing, results
from tests.backend.test_random_tiles import tile_results

pytestmark = pytest.mark.filterwarnings("error")


def batches(quick, long, size):
    marked = (pytest.param(first, marks=pytest.mark.long) for first in range(quick, long, size))
    return [*range(0, quick, size), *marked]


@pytest.fixture(autouse=True)
def _check_mode(monkeypatch):
    monkeypatch.setenv("VC4RT_CHECK", "1")
    monkeypatch.setenv("VC4RT_SPECIALISE", "never")


@pytest.fixture
def compared(monkeypatch):
    """The kernels whose buffers the interpreter and the QPUs left alike, and those they did not."""
    names, conclude, close = {True: [], False: []}, Job._conclude, Job.close

    def keep_results(job, checker, progress):
        job.results = checker.results()
        conclude(job, checker, progress)

    def compare(job):
        pairs = zip(job.results, regions_of(job._launch), strict=True)
        names[all(np.array_equal(a, b.data) for a, b in pairs)].append(job._launch.kernel)
        close(job)

    monkeypatch.setattr(Job, "_conclude", keep_results)
    monkeypatch.setattr(Job, "close", compare)
    return names


@pytest.mark.parametrize("first", batches(10, 1000, 10))
async def test_any_control_flow(first, compared):
    kernels = [RandomKernel(seed) for seed in range(first, first + 10)]
    ours = await results(QpuSimulator("fast"), kernels)
    assert not differing(kernels, ours, [kernel.expected() for kernel in kernels])
    assert compared[True] == [kernel.name for kernel in kernels]


@pytest.mark.parametrize("first", batches(10, 500, 10))
async def test_tiles_trees_and_scans(first):
    kernels = [RandomTiles(seed) for seed in range(first, first + 10)]
    ours = await tile_results(QpuSimulator("fast"), kernels)
    assert not differing(kernels, ours, [kernel.expected() for kernel in kernels])


@pytest.mark.parametrize(
    "name", [*cases.NAMES, *(pytest.param(n, marks=pytest.mark.long) for n in textbook.NAMES)]
)
async def test_the_workloads(name, compared):
    case = cases.make(name) if name in cases.NAMES else textbook.make(name)
    async with vc4rt.open_context("qpu_sim") as ctx:
        await (await Launch.prepare(ctx, case)).run()
    assert compared[True] == [name] or (case.rtol and compared[False] == [name])
