"""A program gives the same result in every form that it may come in."""

from pathlib import Path

import numpy as np
import pytest

import vc4rt
from benchmarks.workloads import cases
from tests.frontend.producers import PRODUCERS, produce
from vc4rt.compiler import backend, frontend
from vc4rt.compiler.frontend import passes
from vc4rt.profiles import DEFAULT
from vc4rt.qpu import binary

TOUR = Path(__file__).with_name("tour.cl").read_text()
LEVELS = ("-O0", "-O2")


async def launch(program, name, arguments, global_size, local_size, output):
    context, values = program.context, []
    for value in arguments:
        if isinstance(value, np.ndarray):
            value = await context.create_buffer(value)
        values.append(vc4rt.Local(value.nbytes) if isinstance(value, cases.Local) else value)
    queue = context.create_queue()
    await queue.run(program.kernel(name), values, global_size, local_size)
    return await queue.read(values[output])


def workloads():
    """`make test` runs each workload in one form of SPIR-V and one of bitcode."""
    for index, name in enumerate(cases.NAMES):
        quick = [("spirv", "bitcode15"), ("spirv15", "bitcode")][index % 2]
        for form in PRODUCERS:
            for level in LEVELS:
                marks = () if form in quick and level == "-O2" else pytest.mark.long
                if (name, form, level) != ("sobel", "spirv15", "-O2"):  # llvm-spirv-15 fails on it
                    yield pytest.param(name, form, level, marks=marks)


@pytest.mark.parametrize(("name", "form", "level"), list(workloads()))
async def test_a_workload_matches_its_reference(name, form, level, require):
    case = cases.make(name)
    data = produce(form, case.source, level, *case.options.split(), require=require)
    async with vc4rt.open_context("qpu_sim") as context:
        program = await (context.load if "bitcode" in form else context.build)(data)
        sizes = case.global_size, case.local_size
        assert case.matches(await launch(program, name, case.args, *sizes, case.output))


async def tour(given, capfd, make=vc4rt.Context.build):
    inputs = np.random.RandomState(0).uniform(-1, 1, (16, 4)).astype(np.float32)
    arguments = np.zeros((17, 32), np.uint32), inputs, cases.Local(32), 0x9E3779B1
    async with vc4rt.open_context("qpu_sim") as context:
        program = await make(context, given)
        words = await launch(program, "tour", arguments, (16,), (8,), 0)
        return words.tolist(), program.kernel("tour").signature.attributes, capfd.readouterr().out


@pytest.mark.parametrize(
    ("form", "level"),
    [
        pytest.param(form, level, marks=() if form.startswith("spirv") else pytest.mark.long)
        for form in PRODUCERS
        for level in LEVELS
    ],
)
async def test_a_tour_of_the_language_agrees_with_its_source(form, level, require, capfd):
    expected = await tour(TOUR, capfd)
    assert expected[2] == "3 0.75 text 3,2\n"
    assert await tour(produce(form, TOUR, level, require=require), capfd) == expected


async def test_the_passes_for_huge_kernels_agree_with_the_full_optimiser(monkeypatch, capfd):
    full = frontend.source_to_ir(TOUR)
    monkeypatch.setattr(passes, "_MOST_BLOCKS", 0)
    tidied = frontend.source_to_ir(TOUR)
    assert tidied != full
    data = binary.dump(backend.compile_module(tidied, DEFAULT))
    assert await tour(data, capfd, vc4rt.Context.load) == await tour(TOUR, capfd)
