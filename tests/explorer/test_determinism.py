import ast
import gc
import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest
import trio

import vc4rt
from tests.explorer.rig import explore, many_tasks, words
from vc4rt.testing import ScenarioError

ROOT = Path(__file__).parents[2]
SCRIPT = """
from tests.explorer.rig import many_tasks, explore
log = []
explore(lambda ctx: many_tasks(ctx, log), runs=15, seed=7, faults=["cancel", "overheat"])
print(*log, sep="\\n")
"""


def trace(seed):
    log = []
    explore(lambda ctx: many_tasks(ctx, log), runs=8, seed=seed)
    return log


def test_one_seed_gives_one_trace_in_processes_with_different_hash_seeds():
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", SCRIPT], cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in ("1", "2")
    )
    assert first == second
    assert first.count(b"ended") > 20


def test_the_seed_decides_the_trace():
    assert trace(1) == trace(1) != trace(2)


def test_a_scenario_that_enqueues_differently_each_time_is_named():
    calls = itertools.count()

    async def scenario(ctx):
        queue = ctx.create_queue()
        (queue.enqueue_barrier if next(calls) else queue.enqueue_marker)()

    with pytest.raises(ScenarioError, match=r"(?s)nondeterministic.*first: .*marker.*barrier"):
        explore(scenario)


def test_a_failure_that_does_not_repeat_is_no_failure_of_a_schedule():
    calls = itertools.count()

    async def scenario(ctx):
        assert next(calls) != 5

    with pytest.raises(ScenarioError, match="second: passes") as caught:
        explore(scenario)
    assert isinstance(caught.value.__cause__, AssertionError)


def test_an_exhaustive_search_notices_a_scenario_that_changes_later():
    calls = itertools.count()

    async def scenario(ctx):
        if next(calls) > 2:
            await trio.lowlevel.checkpoint()
        ctx.create_queue().enqueue_fill(await words(ctx), 1)
        await ctx.create_queue().read(await words(ctx))

    with pytest.raises(ScenarioError, match="different steps"):
        explore(scenario, strategy="exhaustive")


def test_a_thread_runs_within_the_step_that_started_it(tmp_path):
    path = trio.Path(tmp_path / "kernel.cl")
    Path(path).write_text("nothing")

    async def scenario(ctx):
        queue = ctx.create_queue()
        queue.enqueue_marker()
        await queue.run((await ctx.build(await path.read_text())).kernel("nothing"), (), 1)

    assert explore(scenario, runs=5).runs == 5


def test_a_thread_that_waits_for_a_task_is_named(monkeypatch):
    monkeypatch.setattr("vc4rt.testing.scheduler._THREAD_SECONDS", 0.05)

    async def scenario(ctx):
        await trio.to_thread.run_sync(trio.from_thread.run, ctx.create_queue().finish)

    with pytest.raises(ScenarioError, match="a thread of the scenario has not ended"):
        explore(scenario)


def test_the_garbage_collector_rests_during_a_run_only():
    async def scenario(ctx):
        assert not gc.isenabled()

    explore(scenario, runs=1)
    assert gc.isenabled()


def test_only_public_names_of_trio_are_used():
    for path in Path(vc4rt.testing.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute):
                owner = ast.unparse(node.value)
                if owner.startswith("trio") or owner.endswith("task"):
                    assert not node.attr.startswith("_"), f"{path.name}: {ast.unparse(node)}"
            elif isinstance(node, ast.ImportFrom):
                assert not node.module.startswith("trio._")
