"""The benchmark kernels match their references, from source to result, on both engines."""

import dataclasses

import pytest
from vc4rt_qpu_sim import QpuSimulator

import vc4rt
from benchmarks.section import WrongResultError
from benchmarks.workloads import cases
from benchmarks.workloads.launch import Launch

# Global and local sizes for groups of 1, 7, 64 and 256 work-items.
LINES = [((37,), (1,)), ((91,), (7,)), ((192,), (64,)), ((512,), (256,))]
PLANES = [((21, 5), (1, 1)), ((35, 6), (7, 1)), ((24, 16), (8, 8)), ((32, 16), (16, 16))]
SHAPES = (
    dict.fromkeys(cases.NAMES, LINES)
    | {
        **dict.fromkeys(("sgemm_naive", "sobel", "mandelbrot"), PLANES),
        "reduce_sum": [LINES[0], *LINES[2:]],  # a power of two
        "sgemm_tiled": [PLANES[0], ((14, 7), (7, 7)), *PLANES[2:]],  # a square
    }
)
FREE_OF_GROUPS = [name for name in cases.NAMES if name not in ("reduce_sum", "sgemm_tiled")]


async def run(case, engine):
    async with vc4rt.open_context(QpuSimulator(engine), kernel_timeout=None) as ctx:
        await (await Launch.prepare(ctx, case)).run()  # raises unless it matches


@pytest.mark.parametrize("engine", ["fast", "checked"])
@pytest.mark.parametrize("name", cases.NAMES)
async def test_small(name, engine):
    await run(cases.make(name), engine)


@pytest.mark.parametrize("name", cases.NAMES)
async def test_full(name):
    await run(cases.make(name, "full"), "fast")


@pytest.mark.parametrize("engine", ["fast", pytest.param("checked", marks=pytest.mark.long)])
@pytest.mark.parametrize(
    ("name", "shape"), [(name, shape) for name in SHAPES for shape in SHAPES[name]], ids=str
)
async def test_other_local_sizes(name, shape, engine):
    await run(cases.make_shaped(name, *shape), engine)


@pytest.mark.parametrize("engine", ["fast", pytest.param("checked", marks=pytest.mark.long)])
@pytest.mark.parametrize("name", FREE_OF_GROUPS)
async def test_no_local_size(name, engine):
    case = cases.make_shaped(name, *SHAPES[name][1])
    await run(dataclasses.replace(case, local_size=None), engine)


async def test_a_wrong_result_is_noticed():
    case = cases.make("saxpy")
    with pytest.raises(WrongResultError, match="saxpy"):
        await run(dataclasses.replace(case, expected=case.expected + 1e-3), "fast")
