"""``vc4rt run``."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.frontend.producers import produce

X = np.arange(32, dtype=np.float32)


def test_written_buffers_are_printed_or_saved(cli):
    printed = cli("run saxpy.cl 2 x.npy y.npy -g 32")
    assert printed.out.startswith("y = [ 1.  3.  5.")
    assert re.match(r"saxpy: [\d,]+ QPU instructions in .* \(estimated on a Pi", printed.err)
    cli("run saxpy.cl 2 x.npy y.npy -g 32 -o results/new")
    assert [path.name for path in Path("results/new").iterdir()] == ["y.npy"]
    assert np.array_equal(np.load("results/new/y.npy"), 2 * X + 1)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("-2.5e-1 x.npy y.npy", 1 - X / 4),
        ("-.5f x.npy zeros:32", -X / 2),
        ("y=x.npy 0x10 y.npy", X + 16),
        ("1 x.npy --global-offset 0 zeros:4x8:float32", X.reshape(4, 8)),
    ],
)
def test_ways_to_write_arguments(cli, words, expected):
    cli(f"run saxpy.cl {words} -g 32 -o out")
    assert np.array_equal(np.load("out/y.npy"), expected)


def test_byte_order_and_memory_order_of_an_array_change_nothing(cli):
    np.save("odd.npy", np.asfortranarray(X.reshape(4, 8).astype(">f4")))
    cli("run saxpy.cl 1 odd.npy zeros:32 -g 32 -o out")
    assert np.array_equal(np.load("out/y.npy"), X)


def test_every_kind_of_parameter(cli):
    Path("all.cl").write_text("""
        typedef struct { int a; float b; } pair;
        kernel void other() {}
        kernel __attribute__((reqd_work_group_size(2, 1, 1)))
        void all(global int2 *out, local int *shared, int2 v, pair p, global int *none) {
            shared[get_local_id(0)] = get_global_id(0);
            barrier(CLK_LOCAL_MEM_FENCE);
            out[get_global_id(0)] = v + shared[1] + p.a * (int)p.b + !none * SCALE;
        }""")
    np.save("pair.npy", np.array((3, 2.0), "i4,f4"))
    cli("run all.cl -k all zeros:4 8 -10,20 pair.npy null -g 4 -o out -D SCALE=100")
    assert np.load("out/out.npy").tolist() == [[97, 127]] * 2 + [[99, 129]] * 2


@pytest.mark.parametrize("form", ["text", "bitcode", "spirv"])
def test_other_forms_of_program(cli, form):
    Path("program").write_bytes(produce(form, Path("saxpy.cl").read_text("utf-8"), "-O2"))
    cli("run program 2 x.npy y.npy -g 32 -o out --profile")
    (result,) = Path("out").iterdir()
    assert np.array_equal(np.load(result), 2 * X + 1)


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("cp1252", "\r\n"), ("mac-roman", "\r")]
)
def test_files_as_people_save_them(cli, encoding, newline):
    folder = Path("mes noyaux é")
    folder.mkdir()
    source = Path("saxpy.cl").read_text("utf-8")
    (folder / "en-tête.h").write_text(source, encoding, newline=newline)
    (folder / "l'été.cl").write_text('// été\n#include "en-t\\\nete.h"', encoding, newline=newline)
    (folder / "en-tete.h").write_text('#include "en-tête.h"', "utf-8")
    saved = cli(f'run "{folder}/l\'été.cl" 2 x.npy y.npy -g 32')
    assert saved.out == cli("run saxpy.cl 2 x.npy y.npy -g 32").out


def test_a_trace_is_written_even_when_the_kernel_fails(cli):
    for size, status in (32, 0), (32000, 1):
        cli(f"run saxpy.cl 2 x.npy y.npy -g {size} --trace trace.json", status)
        events = json.loads(Path("trace.json").read_text())["traceEvents"]
        (launch,) = (event for event in events if event["name"] == "saxpy")
        assert ("error" in launch["args"]) == status


def test_the_profile_blames_the_line_that_scatters(cli):
    Path("spread.cl").write_text(
        "kernel void spread(global int *a, global int *b) {\n"
        "    int i = get_global_id(0);\n"
        "    a[i] = i;\n"
        "    b[i * 1237 % 4096] = 1;\n"
        "}"
    )
    lines = cli("run spread.cl zeros:4096 zeros:4096 -g 4096 -o out --profile").out.splitlines()
    rows = [line for line in lines if re.match(r" *[\d.]+%", line)]
    assert rows[0].endswith("4* b[i * 1237 % 4096] = 1;")
    assert any(row.endswith("3  a[i] = i;") for row in rows)
    assert sum(float(row.partition("%")[0]) for row in rows) == pytest.approx(100, abs=0.5)
    assert any("This store scatters" in line for line in lines)


def test_results_never_replace_an_input(cli):
    assert "y.npy is an input" in cli("run saxpy.cl 2 x.npy y=./y.npy -g 32 -o .", 1).err
    assert np.array_equal(np.load("y.npy"), np.ones(32))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("2 x.npy", "saxpy(float a, global float* x, global float* y) takes 3 arguments, not 2"),
        ("2 x.npy z=y.npy", "has no parameter z"),
        ("a=1 a=2 x.npy y.npy", "argument a is given twice"),
        ("two x.npy y.npy", "argument a (float) cannot be 'two': give a number"),
        ("2,5 x.npy y.npy", "(float a) of saxpy takes 1"),
        ("2 missing.npy y.npy", "missing.npy: No such file"),
        ("2 saxpy.cl y.npy", "not a whole array"),
        ("2 cut.npy y.npy", "not a whole array"),
        ("2 objects.npy y.npy", "not a whole array"),
        ("2 double.npy y.npy", "holds float64; save it with .astype('float32')"),
        ("2 text.npy y.npy", "not numbers"),
        ("2 x.npy zeros:0", "argument y (float*) cannot be 'zeros:0': it is empty"),
        (f"2 x.npy zeros:{10**17}", "argument y (float*) cannot be"),
        ("2 x.npy zeros:8:real", "'real'"),
        ("2 x.npy y.npy -k axpy", "no kernel is named 'axpy'; the program has saxpy"),
        ("2 x.npy y.npy -l 5", "does not divide"),
        ("2 x.npy y.npy -g 32000", "outside the launch's buffers"),
        ("2 x.npy y.npy --options -O9", "unknown option '-O9'"),
        ("2 x.npy y.npy --backend none", "no plugin is named 'none'"),
        ("2 x.npy y.npy -o saxpy.cl", "saxpy.cl: File exists"),
    ],
)
def test_a_failure_is_one_line_that_names_the_cause(cli, words, cause):
    np.save("double.npy", np.ones(32))
    np.save("text.npy", np.array(["a"] * 32))
    np.save("objects.npy", np.array([{}]))
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    (line,) = cli(f"run saxpy.cl -g 32 {words}", 1).err.splitlines()
    assert line.startswith("vc4rt: ")
    assert cause in line


def test_an_endless_kernel_ends_at_its_timeout(cli):
    Path("endless.cl").write_text("kernel void endless() { while (1); }")
    assert "timeout of 0.1 s" in cli("run endless.cl -g 1 --timeout 0.1", 1).err


def test_check_mode(cli):
    Path("racy.cl").write_text("kernel void k(global int *a) { *a = get_global_id(0); }")
    cli("run racy.cl zeros:1 -g 4")
    assert "data race in global memory" in cli("run racy.cl zeros:1 -g 4 --check", status=1).err
    assert cli("run saxpy.cl 2 x.npy y.npy -g 32 --check").out.startswith("y = [ 1.  3.")
