"""Type checkers follow a user's program. `make test-types` runs the slow tests here."""

import ast
import json
import subprocess
import sys

import pytest

import vc4rt
from tests.test_docs import PAGES, ROOT, samples
from tools import write_types
from vc4rt.api.device_attributes import DeviceAttributes

PROGRAM = """
from typing import assert_type
import numpy as np
import vc4rt
from vc4rt import aio, sync

def built(program: sync.Program) -> None: ...

with sync.open_context(backend="qpu_sim") as ctx:
    assert_type(ctx, sync.Context)
    assert_type(ctx.device.name, str)
    assert_type(ctx.device.max_work_item_sizes, tuple[int, ...])
    queue = ctx.create_queue(profiling=True)
    x = ctx.create_buffer((4, 4), dtype=np.float32)
    ctx.create_program("").build(callback=built)
    event = queue.run(ctx.build("").kernel("k"), (x,), global_size=4)
    assert_type(event, sync.Event)
    assert_type(event.context.create_user_event().wait(), None)
    queue.enqueue_marker(wait_for=[event, ctx.create_user_event()]).wait()
    sync.wait_for_events([event])
    queue.read(x).sum()
    with queue.map(x, "r") as array:
        array.fill(0)
    with ctx.open_scope() as scope, ctx.create_pool(4, count=2).acquire() as slot:
        assert_type(slot, sync.Buffer)
        scope.cancel()
    queue.read(x, ofset=1)  # type: ignore[call-arg]
    queue.read(event)  # type: ignore[arg-type]
    queue.map(x, "read")  # type: ignore[arg-type]
    ctx.device.max_compute_unit  # type: ignore[attr-defined]

async def main() -> None:
    async with aio.open_context() as ctx:
        assert_type(await ctx.create_buffer(4), aio.Buffer)
        ctx.create_queue().finish()  # type: ignore[unused-coroutine]
"""


def test_the_written_types_are_up_to_date():
    for path, text in write_types.files().items():
        stored, due = (ast.unparse(ast.parse(t)) for t in (path.read_text(encoding="utf-8"), text))
        assert stored == due, "run `python -m tools.write_types`"


def test_a_devices_attributes_have_their_types():
    device = vc4rt.Platform("qpu_sim").device
    answers = {name.lower(): value for name, value in device.get_all_info().items()}
    declared = DeviceAttributes.__annotations__
    assert answers.keys() - declared.keys() == {"extensions", "platform"}
    for name in answers.keys() & declared.keys():
        kind = getattr(declared[name], "__origin__", declared[name]) or type(None)
        assert isinstance(getattr(device, name), kind), name


@pytest.fixture
def scripts(tmp_path):
    """Each page's samples as one script, and a program whose every ignored error must be one."""
    for page in PAGES:
        if found := samples(page):
            name = "_".join(page.relative_to(ROOT).with_suffix("").parts).replace("-", "_")
            (tmp_path / f"{name}.py").write_text("\n\n".join(found), encoding="utf-8")
    (tmp_path / "program.py").write_text(PROGRAM, encoding="utf-8")
    return tmp_path


def passes(*command):
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


@pytest.mark.long
def test_mypy_accepts_the_samples(scripts):
    options = ["--check-untyped-defs", "--warn-unused-ignores", "--follow-imports=silent"]
    mypy = [sys.executable, "-m", "mypy", "--config-file=", f"--cache-dir={scripts / 'cache'}"]
    passes(*mypy, *options, *scripts.glob("*.py"))


@pytest.mark.long
def test_pyright_accepts_the_samples(scripts, require):
    require("pyright")
    settings = {"reportUnnecessaryTypeIgnoreComment": "error", "extraPaths": [str(ROOT)]}
    (scripts / "pyrightconfig.json").write_text(json.dumps(settings), encoding="utf-8")
    said = passes("pyright", "--stats", "--pythonpath", sys.executable, "--project", scripts)
    assert f"Found {len([*scripts.glob('*.py')])} source files" in said
