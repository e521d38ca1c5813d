import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "find_a_race.py"
SUITE = """
import pytest

KEPT, RUNS = [], []

@pytest.fixture
async def queue(vc4rt_context):
    return vc4rt_context.create_queue()

async def test_clean(vc4rt_context, queue):
    await queue.read(await vc4rt_context.create_buffer(4))

async def test_leaky(vc4rt_context):
    KEPT.append(await vc4rt_context.create_buffer(4))

async def test_wrong(vc4rt_context):
    buffer = await vc4rt_context.create_buffer(4)
    assert buffer.size == 5

def test_not_async(vc4rt_context):
    pass

class TestExplored:
    pytestmark = pytest.mark.vc4rt_explore(races=False)

    @pytest.mark.trio
    @pytest.mark.parametrize("size", [4])
    async def test_racy(self, vc4rt_context, size):
        a, b = vc4rt_context.create_queue(), vc4rt_context.create_queue()
        buffer = await vc4rt_context.create_buffer(size)
        a.enqueue_fill(buffer, 1)
        assert (await b.read(buffer)).all()

    @pytest.mark.vc4rt_explore(runs=2, strategy="exhaustive")
    async def test_unfinished(self, vc4rt_context):
        for _ in range(3):
            vc4rt_context.create_queue().enqueue_fill(await vc4rt_context.create_buffer(4), 1)

    async def test_async_fixture(self, vc4rt_context, queue):
        pass

    async def test_no_context(self):
        pass
"""


def run_pytest(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-rA", "-p", "no:hypothesispytest", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a user's projèct")
    (folder / "pytest.ini").write_text("[pytest]\ntrio_mode = true\naddopts = --strict-markers\n")
    (folder / "test_mine.py").write_text(SUITE)
    return folder


@pytest.fixture(scope="module")
def output(folder):
    return run_pytest(folder, "-n", "1", "--vc4rt-seed=5")


def test_it_works_beside_pytest_trio_and_xdist(output):
    verdicts = re.findall(r"^(PASSED|FAILED|ERROR) \S*::test_(\w+)", output, re.MULTILINE)
    assert {name: verdict for verdict, name in verdicts} == {
        "clean": "PASSED",
        "leaky": "FAILED",
        "wrong": "FAILED",
        "not_async": "ERROR",
        "racy": "FAILED",
        "unfinished": "PASSED",
        "async_fixture": "FAILED",
        "no_context": "FAILED",
    }
    assert len(re.findall(r"^leak: ", output, re.MULTILINE)) == 1  # and none for test_wrong
    for message in (
        "KEPT.append(await vc4rt_context.create_buffer(4))",
        "needs an async test that pytest-trio runs",
        "search, seed 5.",
        "stopped unfinished, after 2 runs",
        "cannot use the async fixture queue",
        "must be async, and take vc4rt_context",
    ):
        assert message in output


def test_the_printed_command_replays_the_failure(folder, output):
    arguments = shlex.split(re.search(r"Replay: pytest (.*)", output)[1])
    again = run_pytest(folder, *arguments, "-p", "no:xdist")
    assert f"Schedule: {arguments[1].removeprefix('--vc4rt-replay=')}" in again
    assert "1 failed" in again and "Found on run" not in again


def test_the_marker_needs_no_pytest_trio_and_obeys_the_runs_option(folder):
    options = ("-p", "no:trio", "-o", "addopts=", "--vc4rt-runs=1")
    assert "1 passed" in run_pytest(folder, *options, "-k", "test_racy")


def test_loading_the_plugin_imports_nothing_heavy():
    script = "import sys, vc4rt.testing.pytest_plugin; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "trio", "structlog"}.intersection(modules)
    assert [name for name in modules if name.startswith("vc4rt.testing.")] == [
        "vc4rt.testing.pytest_plugin"
    ]


def test_the_example_finds_its_race_and_passes_once_mended(tmp_path):
    assert "2 passed" in run_pytest(tmp_path, str(EXAMPLE), "-p", "no:cacheprovider")
    report = subprocess.check_output([sys.executable, EXAMPLE], text=True)
    assert "uploaded = transfers.enqueue_write(source, frame)" in report
