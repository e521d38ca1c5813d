"""Kernels as they are written for other GPUs match numpy, with and without specialising."""

import pytest
from vc4rt_qpu_sim import QpuSimulator

import vc4rt
from benchmarks.workloads import textbook
from benchmarks.workloads.launch import Launch
from tests.backend import kernel_kinds, tuning


async def run(case, engine):
    async with vc4rt.open_context(QpuSimulator(engine), kernel_timeout=None) as ctx:
        _, event = await (await Launch.prepare(ctx, case)).run()  # raises unless it matches
        return event.counters.estimated_seconds


@pytest.mark.parametrize("name", kernel_kinds.KINDS)
async def test_both_versions_are_right(name, monkeypatch):
    monkeypatch.setenv("VC4RT_SPECIALISE", "never")
    await run(kernel_kinds.make(name), "fast")
    made = tuning.choose_at_random(monkeypatch, seed=0)
    await run(kernel_kinds.make(name), "checked")
    assert [bool(kernel and kernel.tile) for kernel in made] == [True]


@pytest.mark.long
@pytest.mark.parametrize("name", kernel_kinds.KINDS)
async def test_the_chosen_version_is_right_and_cheaper(name, monkeypatch):
    case = kernel_kinds.make(name, large=True)
    monkeypatch.setenv("VC4RT_SPECIALISE", "never")
    general = await run(case, "fast")
    monkeypatch.setenv("VC4RT_SPECIALISE", "always")
    await run(case, "checked")
    assert await run(case, "fast") < general


@pytest.mark.parametrize("engine", ["fast", pytest.param("checked", marks=pytest.mark.long)])
@pytest.mark.parametrize("name", textbook.NAMES)
async def test_textbook_kernels_are_near_their_floors(name, engine):
    assert await run(textbook.make(name), engine) < 60 * textbook.floor(name)
