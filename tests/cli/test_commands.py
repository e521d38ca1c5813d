"""``vc4rt demo``, ``compile``, ``disasm`` and ``info``."""

import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

from vc4rt import queries
from vc4rt.cli import demo
from vc4rt.qpu import binary
from vc4rt.qpu.assembler import assemble


def test_the_demo_writes_the_picture_beside_its_edges(cli):
    assert "QPU instructions" in cli("demo").out
    data = Path("edges.png").read_bytes()
    width, height = struct.unpack(">II", data[16:24])
    rows = np.frombuffer(zlib.decompressobj().decompress(data[41:]), np.uint8)
    scene, edges = np.hsplit(rows.reshape(height, 1 + width)[:, 1:], 2)
    assert np.array_equal(edges, demo.reference(scene))
    assert 0.02 < np.mean(edges < 128) < 0.5


def test_the_demo_fails_on_a_wrong_result(cli, monkeypatch):
    monkeypatch.setattr(demo, "reference", np.zeros_like)
    assert "pixels differ" in cli("demo", 1).err
    assert not Path("edges.png").exists()


def test_a_compiled_binary_runs_as_its_source_does(cli):
    assert cli("compile saxpy.cl").out.startswith("saxpy.bin: ")
    results = [cli(f"run saxpy.{kind} 2 x.npy y.npy -g 32").out for kind in ("cl", "bin")]
    assert results[0] == results[1]


def test_files_and_libraries_are_linked(cli):
    Path("include").mkdir()
    Path("include/twice.h").write_text("int twice(int);")
    Path("twice.cl").write_text("int twice(int a) { return FACTOR * a; }")
    Path("main.cl").write_text(
        '#include "twice.h"\nkernel void k(global int *x) { *x = twice(21); }'
    )
    cli("compile twice.cl --library -DFACTOR=2 -o twice.lib")
    assert "until it is linked" in cli("disasm twice.lib", 1).err
    assert "undefined function 'twice'" in cli("compile main.cl -I include", 1).err
    cli("compile main.cl twice.lib -I include")
    assert cli("run main.bin zeros:1 -g 1").out == "x = [42]\n"


def test_compiling_never_replaces_an_input_or_spoils_an_earlier_binary(cli):
    assert "is an input" in cli("compile saxpy.cl -o ./saxpy.cl", 1).err
    cli("compile saxpy.cl")
    before = Path("saxpy.bin").read_bytes()
    Path("saxpy.cl").write_text("kernel void k() {\n  oops;\n}")
    assert cli("compile saxpy.cl", 1).err.startswith("saxpy.cl:2:3: error: use of undeclared")
    assert Path("saxpy.bin").read_bytes() == before


def test_the_device_profile_is_enforced(cli, monkeypatch):
    Path("wide.cl").write_text("kernel void k(global long *x) { *x = 1; }")
    assert "64-bit integers" in cli("compile wide.cl --device-profile vc4cl", 1).err
    monkeypatch.setenv("VC4RT_PROFILE", "vc4cl")
    assert "64-bit integers" in cli("compile wide.cl", 1).err


def test_a_disassembly_assembles_to_the_same_code(cli):
    cli("compile saxpy.cl")
    (kernel,) = binary.load(Path("saxpy.bin").read_bytes()).kernels
    text = cli("disasm saxpy.bin").out
    assert text == cli("disasm saxpy.cl -k saxpy").out
    assert text.startswith("# kernel saxpy(float a, global float* x, global float* y)\n")
    assert "# line 3" in text
    assert assemble(text.partition("# the same, for")[0]) == kernel.code.instructions
    Path("bare").write_bytes(kernel.code.instructions)
    assert assemble(cli("disasm --raw bare").out) == kernel.code.instructions


@pytest.mark.parametrize("command", ["run -g 1", "compile", "disasm"])
def test_a_file_that_is_no_program_is_one_line(cli, command):
    cli("compile saxpy.cl")
    Path("cut").write_bytes(Path("saxpy.bin").read_bytes()[:-9])
    Path("wide.cl").write_text("kernel void k() {}", "utf-16")
    for name, cause in [
        ("missing.cl", "missing.cl: No such file"),
        (".", "Is a directory"),
        ("x.npy", "x.npy is neither"),
        ("wide.cl", "UTF-8"),
        ("cut", "INVALID_BINARY"),
    ]:
        (line,) = cli(f"{command} {name}", 1).err.splitlines()
        assert cause in line


def test_info_gives_every_answer_as_text_and_as_json(cli):
    answers, text = json.loads(cli("info --json").out), cli("info").out
    assert answers["platform"].keys() == {query.name for query in queries.PLATFORM}
    assert answers["device"]["MAX_WORK_GROUP_SIZE"] == 256
    assert all(f"\n  {name}" in text for table in answers.values() for name in table)
    assert "(GPU" in text.replace("DEFAULT | ", "")


def test_info_follows_the_profile_and_the_add_ons(cli):
    answers = json.loads(cli("info --json --device-profile vc4cl --plugin fake_thermal").out)
    assert answers["device"]["MAX_WORK_GROUP_SIZE"] == 12
    assert answers["device"]["CORE_TEMPERATURE_ALTERA"] > 0
