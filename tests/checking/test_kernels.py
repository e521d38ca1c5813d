"""Check mode inside kernels."""

import re
from pathlib import Path

import numpy as np
import pytest

import vc4rt
import vc4rt.sync

SOURCE = Path(__file__).with_name("kernels.cl").read_text()
CASES = {name: words for words, name in re.findall(r"(?m)^(?://: (.*)\n)?KERNEL\((\w+)", SOURCE)}
FILL = "kernel void fill(global int *a, int at) {\n    a[at + get_global_id(0)] = 1; // é\n}"

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def program(checked):
    return checked.build(SOURCE, "-w", name="kernels.cl")


def launch(program, name):
    """Return the report, or None, and the two buffers."""
    ctx, report = program.context, None
    buffers = [ctx.create_buffer(data) for data in (np.arange(32, dtype="i4"), np.zeros(32, "i4"))]
    try:
        ctx.create_queue().run(program.kernel(name), (*buffers, vc4rt.Local(32)), 32, 8)
    except vc4rt.CheckError as error:
        report = str(error)
    return report, [ctx.create_queue().read(each).tolist() for each in buffers]


def report_of(program, *arguments, size=4):
    with pytest.raises(vc4rt.CheckError) as caught:
        program.context.create_queue().run(program.kernel("fill"), arguments, size)
    return str(caught.value)


def test_each_bug_is_reported_once_and_alike_on_every_run(program):
    for name, words in CASES.items():
        if words:
            report, buffers = launch(program, name)
            assert report and "\n\n" not in report, (name, report)
            assert [w for w in words.split("|") if w not in report] == [], report
            assert launch(program, name)[0] == report
            assert buffers == [list(range(32)), [0] * 32], name


def test_sound_kernels_pass_with_the_results_of_an_unchecked_launch(program):
    with vc4rt.sync.open_context("qpu_sim", check=False) as plain:
        unchecked = plain.load(program.binary)
        for name in (name for name, words in CASES.items() if not words):
            report, buffers = launch(program, name)
            assert report is None, report
            assert name == "padding" or buffers == launch(unchecked, name)[1], name


def test_a_report_in_full(checked):
    program = checked.build(("\ufeff" + FILL).replace("\n", "\r\n"), name="my fill.cl")
    assert report_of(program, checked.create_buffer(np.zeros(4, "i4")), 2) == (
        "out-of-bounds access, in kernel fill\n"
        "  work-item 2 (local id 2, group 0) writes a[4]\n"
        "    my fill.cl:2  a[at + get_global_id(0)] = 1; // é\n"
        "  Argument 0 (a) has 4 elements of 4 bytes.\n"
        "  Other work-items do so too.\n"
        "  Check the index, and guard against work-items past the end of the data."
    )


def test_a_buffer_is_held_to_its_own_range_and_flags(checked):
    program, whole = checked.build(FILL), checked.create_buffer(4096)
    assert "writes a[32]" in report_of(program, whole.create_sub_buffer(1024, 128), 29)
    assert "argument 0 (a) is null" in report_of(program, None, 1 << 28)
    read_only = checked.create_buffer(64, vc4rt.MemFlags.READ_ONLY)
    assert "store to a read-only buffer" in report_of(program, read_only, 0)


def test_arguments_that_overlap_share_their_shadow(checked):
    source = "kernel void fill(global int *a, global int *b) { a[32 + get_global_id(0)] = b[1]; }"
    program, whole = checked.build(source), checked.create_buffer(256)
    assert "data race" in report_of(program, whole, whole.create_sub_buffer(128, 128))
    checked.create_queue().run(program.kernel("fill"), (whole, whole), 4)


def test_lines_come_through_headers_linking_and_binaries(checked):
    header = "\nvoid put(global int *a) {\n    a[9] = 1;\n}"
    parts = [
        checked.compile('#include "put.h"', headers={"put.h": header}),
        checked.compile("void put(global int *);\nkernel void fill(global int *a) { put(a); }"),
    ]
    program = checked.load(checked.link(parts).binary)
    report = report_of(program, checked.create_buffer(16))
    assert "put.h:3  a[9] = 1;\n    called from program.cl:2  kernel void fill(" in report


def test_images_are_checked(checked):
    program = checked.build(
        "kernel void fill(write_only image2d_t out, int width) {\n"
        "    int i = get_global_id(0);\n"
        "    write_imagef(out, (int2)(i % width, 0), i / 4.0f);\n}"
    )
    image = checked.create_image(np.zeros((2, 4, 4), "u1"))
    checked.create_queue().run(program.kernel("fill"), (image, 4), 4)
    report = report_of(program, image, 2)
    assert "data race" in report and "program.cl:3  write_imagef(out" in report


def test_a_binary_from_an_unchecked_build_runs_with_a_warning(checked):
    with vc4rt.sync.open_context("qpu_sim", check=False) as plain:
        program = checked.load(plain.build(FILL).binary)
    queue, buffer = checked.create_queue(), checked.create_buffer(np.zeros(2, "i4"))
    with pytest.warns(RuntimeWarning, match="fill is not checked inside: its binary was not built"):
        queue.run(program.kernel("fill"), (buffer, 0), 2)
    assert queue.read(buffer).tolist() == [1, 1]


def test_a_launch_too_large_for_the_shadow_memory_says_so(monkeypatch):
    monkeypatch.setenv("VC4RT_CHECK_MEMORY", str(1 << 20))
    with vc4rt.sync.open_context("qpu_sim", check=True) as ctx:
        kernel, buffer = ctx.build(FILL).kernel("fill"), ctx.create_buffer(4 << 20)
        ctx.create_queue().run(kernel, (buffer, 0), 1 << 10)
        with pytest.raises(vc4rt.Error, match=r"too large to check.*VC4RT_CHECK_MEMORY"):
            ctx.create_queue().run(kernel, (buffer, 0), 1 << 20)


def test_an_endless_kernel_meets_its_deadline(checked):
    kernel = checked.build("kernel void k(volatile global int *a) { while (!*a) {} }").kernel("k")
    with pytest.raises(vc4rt.DeadlineError):
        checked.create_queue().run(kernel, (checked.create_buffer(4),), 4, timeout=0.2)


@pytest.mark.parametrize(("setting", "check"), [("yes", None), ("", 1)])
def test_a_bad_switch_is_refused(monkeypatch, setting, check):
    monkeypatch.setenv("VC4RT_CHECK", setting)
    with pytest.raises(vc4rt.Error, match=r"(?i)check must be"):
        vc4rt.sync.open_context("qpu_sim", check=check)
