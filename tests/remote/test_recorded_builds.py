"""Builds are recorded where there is a compiler, and the same program then runs with none."""

import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import vc4rt.sync
from vc4rt.compiler import driver

FIXTURE = Path(__file__).parents[1] / "fixtures/builds_v1.sqlite"
SOURCE = """#include "step.h"
kernel void add(global int *x) { x[get_global_id(0)] += STEP * TIMES; }
"""


def program(folder, source=SOURCE, options="-DTIMES=2", sizes=(8192,)):
    """Return what the kernel added, and the instructions of each launch."""
    with vc4rt.sync.open_context("qpu_sim") as ctx:
        assert ctx.device.compiler_available
        add = ctx.build(source, f'{options} -I "{folder}"', name=f"{folder}/add.cl").kernel("add")
        queue, x = ctx.create_queue(), ctx.create_buffer(np.zeros(max(sizes), np.int32))
        counts = [queue.run(add, (x,), size).counters.instructions for size in sizes]
        return queue.read(x)[0] // len(sizes), counts


def headers(folder, step):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "step.h").write_text(f"#define STEP {step}\n")
    return folder


@pytest.fixture
def builds(tmp_path, monkeypatch):
    monkeypatch.setenv("VC4RT_RECORD", str(path := tmp_path / "josé's 100% ?.builds"))
    return path


@pytest.fixture
def carry_over(builds, monkeypatch):
    def carry_over(path=builds):
        monkeypatch.delenv("VC4RT_RECORD")
        monkeypatch.setenv("VC4RT_BUILDS", str(path))
        monkeypatch.setattr(driver, "available", lambda: False)
        monkeypatch.setattr(vc4rt.compiler, "available", lambda: False)

    return carry_over


def test_the_board_runs_the_same_general_and_specialised_code(tmp_path, builds, carry_over):
    on_the_laptop = program(headers(tmp_path / "laptop", 3), sizes=(16, 8192))
    builds.unlink()
    assert program(tmp_path / "laptop", sizes=(16, 8192)) == on_the_laptop  # from the disk cache
    carry_over()
    moved, as_saved = headers(tmp_path / "board", 3), "\ufeff" + SOURCE.replace("\n", "\r\n")
    assert program(moved, as_saved, sizes=(16, 8192)) == on_the_laptop
    step, (general,) = program(moved, sizes=(8191,))  # a size that was never recorded
    assert step == 6 and general > 1.5 * on_the_laptop[1][1]


def test_a_missing_build_says_how_to_add_it(tmp_path, builds, carry_over):
    with ThreadPoolExecutor() as threads:
        folders = [headers(tmp_path / name / "include", step) for step, name in enumerate("ab")]
        assert [step for step, _ in threads.map(lambda f: program(f, sizes=(1,)), folders)] == [
            0,
            2,
        ]
    carry_over()
    edited = headers(tmp_path / "edited/include", 9)
    for changed in [
        (edited,),
        (folders[0], SOURCE + " "),
        (folders[0], SOURCE, "-DTIMES=3"),
        ("x",),
    ]:
        with pytest.raises(vc4rt.BuildError, match=r"no build of .*add\.cl.*VC4RT_RECORD=josé"):
            program(*changed)
    assert [program(f"/absent/{name}/include", sizes=(1,))[0] for name in "ab"] == [0, 2]


def test_a_change_is_seen_in_a_header_whose_name_an_earlier_folder_has(tmp_path, carry_over):
    first, second = headers(tmp_path / "first", 1), headers(tmp_path / "second", 2)
    (second / "outer.h").write_text('#include "step.h"')
    arguments = second, SOURCE.replace("step.h", "outer.h"), f'-DTIMES=1 -I "{first}"', (1,)
    assert program(*arguments)[0] == 2
    carry_over()
    assert program(*arguments)[0] == 2
    headers(second, 3)
    with pytest.raises(vc4rt.BuildError, match="no build of"):
        program(*arguments)


def test_a_relative_path_outlasts_a_change_of_directory(tmp_path, carry_over, monkeypatch):
    monkeypatch.setenv("VC4RT_RECORD", "wandering.builds")
    folders = [headers(tmp_path / name, step) for step, name in enumerate("ab")]
    for folder in folders:
        monkeypatch.chdir(folder)
        program(folder, sizes=(1,))
    carry_over(folders[0] / "wandering.builds")
    assert [program(folder, sizes=(1,))[0] for folder in folders] == [0, 2]


def test_objects_are_compiled_and_linked(builds, carry_over):
    def link():
        with vc4rt.sync.open_context("qpu_sim") as ctx:
            part = ctx.compile(SOURCE, "-DTIMES=1", headers={"step.h": "#define STEP 1"})
            return ctx.link([part]).binary

    recorded = link()
    carry_over()
    assert link() == recorded


def test_format_1_still_opens(carry_over):
    """It was recorded from ``program(headers(Path("include"), 3))``."""
    carry_over(FIXTURE)
    (step, (specialised,)), (_, (general,)) = program("include"), program("include", sizes=(8191,))
    assert step == 6 and general > 1.5 * specialised


@pytest.mark.parametrize("variable", ["VC4RT_RECORD", "VC4RT_BUILDS"])
def test_a_wrong_file_is_named_and_left_alone(variable, tmp_path, monkeypatch):
    (tmp_path / "notes").write_text("my notes, " * 20)
    (tmp_path / "cut").write_bytes(FIXTURE.read_bytes()[:5000])
    shutil.copy(FIXTURE, tmp_path / "newer")
    for name, statement in ("newer", "PRAGMA user_version = 2"), ("other", "CREATE TABLE t (x)"):
        with closing(sqlite3.connect(tmp_path / name)) as database:
            database.execute(statement)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name, complaint in {
        "notes": "not a database",
        "cut": "malformed",
        "newer": "format version 2, and we read up to 1",
        "other": "not a file of recorded builds",
        "no/folder": "No such file",
    }.items():
        monkeypatch.setenv(variable, str(tmp_path / name))
        with (
            vc4rt.sync.open_context("qpu_sim") as ctx,
            pytest.raises(vc4rt.Error, match=f"{variable} names .*{name}: .*{complaint}"),
        ):
            ctx.build("kernel void k(void) {}")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.long
def test_an_unmodified_pyopencl_program(tmp_path, builds, monkeypatch, pytestconfig):
    """PyOpenCL keeps binaries of its own, and adds a random name to each source."""

    def run(before=""):
        script = pytestconfig.rootpath / "examples/pyopencl_sum.py"
        code = f"import runpy, sys; {before}\nrunpy.run_path({str(script)!r}, run_name='__main__')"
        return subprocess.check_output([sys.executable, "-c", code])

    subprocess.check_call([sys.executable, "-m", "vc4rt", "icd", "install", "--dir", tmp_path])
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "laptop"))
    run()
    builds.unlink()
    on_the_laptop = run()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "board"))
    monkeypatch.setenv("VC4RT_BUILDS", str(builds))
    monkeypatch.delenv("VC4RT_RECORD")
    assert run("sys.modules.update(llvmlite=None, ziglang=None)") == on_the_laptop
