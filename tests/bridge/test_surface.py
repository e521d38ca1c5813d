"""The two derived APIs have all of the trio API, at run time and for a type checker."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import vc4rt
from vc4rt import aio, sync
from vc4rt.api.callbacks import callback_parameter
from vc4rt.api.resource import Resource

CLASSES = [
    name
    for name in vc4rt.__all__
    if isinstance(kind := getattr(vc4rt, name), type) and issubclass(kind, Resource)
]


def members(name):
    everything = inspect.getmembers_static(getattr(vc4rt, name))
    return {key: member for key, member in everything if not key.startswith("_")}


@pytest.mark.parametrize("flavour", [aio, sync])
def test_every_member_is_there_with_its_signature_and_help(flavour):
    assert set(flavour.__all__) == {*CLASSES, "open_context", "wait_for_events"}
    pairs = [(getattr(vc4rt, n), getattr(flavour, n)) for n in ("open_context", "wait_for_events")]
    for name in CLASSES:
        for key, member in members(name).items():
            derived = inspect.getattr_static(getattr(flavour, name), key)
            assert type(derived) is type(member)
            assert derived.__doc__ == member.__doc__
            if inspect.isfunction(member):
                pairs.append((member, derived))
    for original, derived in pairs:
        assert inspect.signature(derived) == inspect.signature(original)
        waits = flavour is aio and inspect.iscoroutinefunction(original)
        assert inspect.iscoroutinefunction(derived) == waits


def test_the_blocking_types_restate_each_method_that_waits_or_gives_a_handle():
    stub = ast.parse(Path(sync.__file__).with_name("_types.pyi").read_text(encoding="utf-8"))
    restated = {node.name: ast.unparse(node) for node in stub.body if hasattr(node, "bases")}
    restated["UserEvent"] += restated["Event"]
    differs = re.compile(rf"\b({'|'.join(CLASSES)}|AsyncIterator)\b")
    missing = [
        f"{name}.{key}"
        for name in CLASSES
        for key, member in members(name).items()
        if inspect.isfunction(member)
        and (
            inspect.iscoroutinefunction(member) or differs.search(member.__annotations__["return"])
        )
        and not re.search(rf"\b{key}( =|\()", restated[name])
    ]
    assert not missing


PROGRAM = """
from typing import assert_type
import numpy as np
from vc4rt import aio, sync

with sync.open_context(backend="qpu_sim") as ctx:
    queue = ctx.create_queue(profiling=True)
    x = ctx.create_buffer(np.zeros(4))
    event = queue.run(ctx.build("").kernel("k"), (x,), global_size=4)
    assert_type(event, sync.Event)
    queue.enqueue_marker(wait_for=[event, ctx.create_user_event()]).wait()
    sync.wait_for_events([event])
    queue.read(x).sum()
    with queue.map(x) as array:
        array.fill(0)
    queue.read(x, ofset=1)  # type: ignore[call-arg]
    queue.read(event)  # type: ignore[arg-type]

async def main() -> None:
    async with aio.open_context() as ctx:
        assert_type(await ctx.create_buffer(4), aio.Buffer)
        ctx.create_queue().finish()  # type: ignore[unused-coroutine]
"""


@pytest.mark.long
def test_a_type_checker_follows_a_users_program(tmp_path):
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--config-file=",
        "--follow-imports=silent",
    ]
    (program := tmp_path / "program.py").write_text(PROGRAM)
    checked = subprocess.run(
        [*command, f"--cache-dir={tmp_path}", program],
        cwd=Path(vc4rt.__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert checked.returncode == 0, checked.stdout


def test_every_parameter_that_takes_a_function_is_marked():
    functions = [m for name in CLASSES for m in members(name).values() if inspect.isfunction(m)]
    found = {
        function: name
        for function in (*functions, vc4rt.open_context)
        for name, kind in function.__annotations__.items()
        if re.search("Callable|Callback", kind)
    }
    assert len(found) >= 6
    assert {function: callback_parameter(function).name for function in found} == found
