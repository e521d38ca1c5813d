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

def test_plain(vc4rt_context):
    assert vc4rt_context.create_queue().read(vc4rt_context.create_buffer(4)).size == 4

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
        "plain": "PASSED",
        "racy": "FAILED",
        "unfinished": "PASSED",
        "async_fixture": "FAILED",
        "no_context": "FAILED",
    }
    assert len(re.findall(r"^leak: ", output, re.MULTILINE)) == 1  # and none for test_wrong
    for message in (
        "KEPT.append(await vc4rt_context.create_buffer(4))",
        "search, seed 5.",
        "stopped unfinished, after 2 runs",
        "cannot use the async fixture queue",
        "must take vc4rt_context",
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


OTHER_RUNNERS = """
import asyncio, threading, anyio, pytest, vc4rt

KEPT = []

@pytest.fixture
def queue(vc4rt_context):
    return vc4rt_context.create_queue()

async def race(ctx, fixed):
    buffer = await ctx.create_buffer(4)
    filled = ctx.create_queue().enqueue_fill(buffer, 1)
    await anyio.sleep(1)
    await ctx.create_queue().read(buffer, wait_for=[filled] * fixed)

async def call_back(queue):
    called = anyio.Event()
    queue.enqueue_marker().add_callback(lambda *_: called.set())
    with anyio.fail_after(30):
        await called.wait()

@pytest.mark.asyncio
async def test_asyncio(queue):
    assert isinstance(queue, vc4rt.aio.Queue)
    await call_back(queue)

@pytest.mark.asyncio(loop_scope="module")
async def test_module_loop(queue):
    await call_back(queue)

@pytest.mark.anyio
async def test_anyio(vc4rt_context):
    await call_back(vc4rt_context.create_queue())

def test_plain(queue):
    assert queue.finish() is None

@pytest.mark.asyncio
async def test_leak_asyncio(vc4rt_context):
    KEPT.append(await vc4rt_context.create_buffer(4))

@pytest.mark.anyio
async def test_leak_anyio(vc4rt_context):
    KEPT.append(await vc4rt_context.create_buffer(4))

def test_leak_plain(vc4rt_context):
    KEPT.append(vc4rt_context.create_buffer(4))

def test_wrong(vc4rt_context):
    buffer = vc4rt_context.create_buffer(4)
    assert buffer.size == 5

@pytest.mark.vc4rt_explore(runs=3)
@pytest.mark.parametrize("fixed", [True, False], ids=["fixed", "racy"])
class TestExplored:
    @pytest.mark.asyncio
    async def test_explored_asyncio(self, vc4rt_context, fixed):
        assert asyncio.get_running_loop().time() == 0
        await race(vc4rt_context, fixed)

    @pytest.mark.anyio
    async def test_explored_anyio(self, vc4rt_context, fixed):
        await race(vc4rt_context, fixed)

    def test_explored_plain(self, vc4rt_context, fixed):
        buffer = vc4rt_context.create_buffer(4)
        filled = vc4rt_context.create_queue().enqueue_fill(buffer, 1)
        vc4rt_context.create_queue().read(buffer, wait_for=[filled] * fixed)
"""


def test_it_works_under_pytest_asyncio_anyio_and_plain_tests(tmp_path):
    (tmp_path / "test_mine.py").write_text(OTHER_RUNNERS)
    output = run_pytest(tmp_path, "-p", "no:trio", "-p", "no:xdist")

    def named(verdict):
        return set(re.findall(rf"^{verdict} \S*::test_(\S+)", output, re.MULTILINE))

    explored = {"asyncio[{}]", "anyio[asyncio-{}]", "anyio[trio-{}]", "plain[{}]"}
    leaky = {"leak_asyncio", "leak_anyio[asyncio]", "leak_anyio[trio]", "leak_plain"}
    assert named("FAILED") == {"wrong", *(f"explored_{e.format('racy')}" for e in explored)}, output
    assert named("ERROR") == leaky  # at teardown, when the context closes
    assert named("PASSED") - leaky == {
        *("asyncio", "module_loop", "anyio[asyncio]", "anyio[trio]", "plain"),
        *(f"explored_{each.format('fixed')}" for each in explored),
    }
    assert len(re.findall(r"^E .*race: nothing orders", output, re.MULTILINE)) == 4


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


CHECKED = """
import pytest
import vc4rt.sync

def race(ctx):
    kernel = ctx.build("kernel void k(global int *a) { *a = get_global_id(0); }").kernel("k")
    ctx.create_queue().run(kernel, [ctx.create_buffer(4)], 4)

def test_unmarked(vc4rt_context):
    race(vc4rt_context)

@pytest.mark.vc4rt_check
def test_marked(vc4rt_context):
    race(vc4rt_context)

@pytest.mark.vc4rt_check
@pytest.mark.vc4rt_explore(runs=1)
def test_explored(vc4rt_context):
    with vc4rt.sync.open_context() as own:
        race(own)
"""


def test_check_mode_by_a_mark_or_by_a_flag(tmp_path):
    (tmp_path / "test_mine.py").write_text(CHECKED)
    said = run_pytest(tmp_path, "--strict-markers")
    assert "PASSED test_mine.py::test_unmarked" in said and "2 failed, 1 passed" in said
    assert "CheckError: data race" in run_pytest(tmp_path, "--vc4rt-check", "-k", "unmarked")
