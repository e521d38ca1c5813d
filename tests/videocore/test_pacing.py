"""No dispatch outlasts the firmware's second, in whatever order a kernel's costly units come."""

import numpy as np
import pytest
from vc4rt_qpu_sim import QpuSimulator

import vc4rt
from benchmarks.workloads import cases, textbook
from benchmarks.workloads.launch import Launch
from tests.backend.random_kernels import RandomKernel
from tests.backend.random_tiles import RandomTiles
from tests.backend.rig import launch
from tests.backend.test_random import differing, results
from tests.backend.test_random_tiles import tile_results
from tests.videocore.recording import Rig, executable
from vc4rt.qpu.executable import Uniform
from vc4rt.qpu.timing import estimate
from vc4rt.videocore import jobs, pacing

LARGEST_ROUND = 12 * 512  # work-items
CHEAP, COSTLY = LARGEST_ROUND, 20 * LARGEST_ROUND
LATE_WORK = {
    "any length": "for (int i = 0; i < n; i++) x = x * 5 + (x >> 3);",
    "counted": "for (int i = 0; i < 300; i++) x = x * 5 + (x >> 3);",
    "scattered": "spare[x * 77 % 9973] = 1; spare[x * x % 9973] = 1;",
    "barriers": """for (int i = 0; i < n; i++) {
        x = x * 5 + (x >> 3);
        if (i % 32 == 0) barrier(CLK_GLOBAL_MEM_FENCE);
    }""",
}
QUICK = {("any length", "never"), ("any length", "always"), ("scattered", "never")}


class Unpausable(QpuSimulator):
    """The simulator, taken for a board."""

    def open_machine(self):
        machine = super().open_machine()
        machine.preemptible = False
        return machine


@pytest.fixture(autouse=True)
def reckless(monkeypatch):
    """As on a board, where cheap units take no time that the host could measure."""
    monkeypatch.setattr(jobs, "next_rounds", lambda *_: pacing.MOST_ROUNDS)


def milliseconds(activity):
    return 1000 * estimate([activity()]).seconds


def set_budget(monkeypatch, budget_ms):
    for module in (jobs, pacing):
        monkeypatch.setattr(module, "BUDGET_MS", budget_ms)


@pytest.mark.parametrize(
    ("work", "mode"),
    [
        pytest.param(work, mode, marks=[] if (work, mode) in QUICK else pytest.mark.long)
        for work in LATE_WORK
        for mode in ("never", "always")
    ],
)
async def test_costly_units_after_cheap_ones(work, mode, monkeypatch):
    """The budget is cut to 3 ms, so that a hundredth of the work shows the same."""
    monkeypatch.setenv("VC4RT_SPECIALISE", mode)
    set_budget(monkeypatch, 3.0)
    source = f"""kernel void k(global uint *out, global int *spare, global const int *given) {{
        uint x = get_global_id(0), n = given[0];
        if (get_group_id(0) < given[1]) return;
        {LATE_WORK[work]}
        out[get_global_id(0) - {CHEAP}] += x | 1;
    }}"""
    given, outcomes = np.array([300, CHEAP // 32], np.int32), []
    for backend in (QpuSimulator(), Unpausable()):
        async with vc4rt.open_context(backend) as ctx:
            arguments = np.zeros(COSTLY, np.uint32), np.zeros(9973, np.int32), given
            kernel = (await ctx.build(source)).kernel("k")
            event, (out, *_) = await launch(ctx, kernel, arguments, CHEAP + COSTLY, 32)
            outcomes.append((event.counters.activities, out))
    ((whole,), expected), (parts, out) = outcomes
    assert expected.all() and np.array_equal(out, expected)
    longest_round = milliseconds(whole) * LARGEST_ROUND / COSTLY
    assert max(map(milliseconds, parts[:40])) < 3.0 + longest_round < milliseconds(whole) / 2


@pytest.mark.long
@pytest.mark.parametrize("first", range(0, 40, 5))
async def test_stopping_after_every_unit_changes_no_result(first, monkeypatch):
    set_budget(monkeypatch, 0.001)
    for mode, make, run in (
        ("never", RandomKernel, results),
        ("always", RandomTiles, tile_results),
    ):
        monkeypatch.setenv("VC4RT_SPECIALISE", mode)
        kernels = [make(seed) for seed in range(first, first + 5)]
        ours = await run(Unpausable("fast" if first else "checked"), kernels)
        assert not differing(kernels, ours, [kernel.expected() for kernel in kernels])


@pytest.mark.long
@pytest.mark.parametrize("mode", ["never", "auto"])
@pytest.mark.parametrize("name", cases.NAMES + textbook.NAMES)
async def test_the_prices_are_above_the_timing_model(name, mode, monkeypatch):
    monkeypatch.setenv("VC4RT_SPECIALISE", mode)
    case = cases.make(name, "full") if name in cases.NAMES else textbook.make(name)
    async with vc4rt.open_context(Unpausable(), kernel_timeout=None) as ctx:
        _, event = await (await Launch.prepare(ctx, case)).run()
    parts = event.counters.activities
    assert max(map(milliseconds, parts[:4])) < pacing.BUDGET_MS


def test_code_of_which_nothing_is_known_stays_within_a_few_rounds():
    rig = Rig(preemptible=False)
    rig.run(rig.load(executable(extra=[(Uniform.UNIT_COUNT, 0)])), (), (1 << 16,))
    assert max(streams[0][0] for streams in rig.machine.streams) == pacing.MOST_BLIND_ROUNDS


def test_a_spoilt_report_fails_the_launch(monkeypatch):
    rig = Rig(preemptible=False)
    job = rig.job(rig.load(executable(extra=[(Uniform.TOKEN, 0), (Uniform.BUDGET, 0)])))
    monkeypatch.setattr(rig.machine, "advance", lambda _: rig.machine.ram.fill(9) or True)
    with pytest.raises(vc4rt.Error, match="report was overwritten"):
        job.advance(1)


@pytest.mark.parametrize("mode", ["never", "always"])
async def test_a_loop_in_a_shared_function_spends_the_budget(mode, monkeypatch):
    monkeypatch.setenv("VC4RT_SPECIALISE", mode)
    set_budget(monkeypatch, 0.001)
    source = "kernel void k(global float8 *x) { x += get_global_id(0); *x = fmod(*x, 7.0f); }"
    x = np.float32(np.random.default_rng(0).uniform(1, 1e30, 8 * 1600))
    async with vc4rt.open_context(Unpausable()) as ctx:
        event, (out,) = await launch(ctx, (await ctx.build(source)).kernel("k"), [x], 1600)
    assert np.array_equal(out, np.fmod(x, np.float32(7))) and len(event.counters.activities) > 2
