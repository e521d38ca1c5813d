"""A program sees over the link what it would see on the server's own backend."""

import json
import subprocess
import sys

import numpy as np
import pytest
import trio
from vc4rt_remote import Remote, program

import vc4rt
from tests.remote.rig import COUNT, SPIN, VC4RT
from vc4rt.qpu.costs import by_line_and_cause
from vc4rt.remote.frames import CHUNK_BYTES


async def on_both(simulator, scenario):
    results = []
    for backend in ("qpu_sim", Remote(simulator.url)):
        async with vc4rt.open_context(backend) as ctx:
            results.append(await scenario(ctx, ctx.create_queue()))
    return results


async def test_counters_and_estimates_of_general_and_specialised_code(simulator, monkeypatch):
    monkeypatch.setattr(program, "_MOST_VERSIONS", 1)

    async def scenario(ctx, queue):
        kernel = (await ctx.build(COUNT)).kernel("count")
        x = await ctx.create_buffer(np.zeros(16384, np.int32))
        sizes = (16, 8192, 8192, 16384, 8192)
        counters = [(await queue.run(kernel, (x,), size)).counters for size in sizes]
        assert (await queue.read(x)).sum() == sum(sizes)
        return counters

    here, there = await on_both(simulator, scenario)  # and both contexts have closed
    for ours, theirs in zip(here, there, strict=True):
        assert theirs.instructions == ours.instructions
        assert theirs.estimated_seconds == ours.estimated_seconds > 0
        assert by_line_and_cause(theirs.estimate) == by_line_and_cause(ours.estimate)


@pytest.mark.parametrize("near", [True, False])
async def test_transfers_of_every_shape(simulator, near, monkeypatch):
    monkeypatch.setattr("vc4rt_remote.link.Link.is_near", near)
    monkeypatch.setattr("vc4rt_remote.memory._STEP_SECONDS", 1e-4)  # so that loans end midway
    data = np.random.default_rng(0).integers(0, 256, 5 * CHUNK_BYTES + 5, np.uint8)
    regions = [(3, 5000, 1), (5, 7, 900), (CHUNK_BYTES + 1, 2, 1), (2000, 300, 2)]

    async def scenario(ctx, queue):
        a, b = await ctx.create_buffer(data), await ctx.create_buffer(len(data))
        queue.enqueue_copy(a, b, source_offset=3, size=CHUNK_BYTES + 9)
        queue.enqueue_fill(b, np.arange(4, dtype=np.uint8), offset=CHUNK_BYTES, size=1 << 20)
        seen = [await queue.read(b)]
        for region in regions:
            pitch, out = region[0] + 2, np.zeros_like(data)
            queue.enqueue_copy_rect(a, b, region=region, source_pitches=(pitch,))
            queue.enqueue_read_rect(b, out, region=region, host_pitches=(pitch,))
            queue.enqueue_write_rect(b, data, region=region, buffer_pitches=(pitch,))
            seen += await queue.read(b), out
        return seen

    assert all(map(np.array_equal, *await on_both(simulator, scenario)))


@pytest.mark.parametrize("height", [2, pytest.param(64, marks=pytest.mark.long, id="specialised")])
async def test_images_and_samplers(simulator, height):
    source = """kernel void shift(read_only image2d_t in, sampler_t s, write_only image2d_t out) {
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        write_imagef(out, at, read_imagef(in, s, at + (int2)(1, 0)));
    }"""
    pixels = np.random.default_rng(0).integers(0, 256, (height, 128, 4), np.uint8)

    async def scenario(ctx, queue):
        shift, sampler = (await ctx.build(source)).kernel("shift"), ctx.create_sampler()
        before, after = await ctx.create_image(pixels), await ctx.create_image(0 * pixels)
        event = await queue.run(shift, (before, sampler, after), (128, height))
        assert (await queue.read(after) == pixels[:, [*range(1, 128), 127]]).all()
        return event.counters.instructions, ctx.supported_image_formats()

    here, there = await on_both(simulator, scenario)
    assert there == here


async def test_a_fault_names_its_line_and_leaves_the_context_usable(simulator):
    async def scenario(ctx, queue):
        kernel, x = (await ctx.build(COUNT)).kernel("count"), await ctx.create_buffer(4)
        with pytest.raises(vc4rt.Error, match=r"line 1.*nearest argument, x") as caught:
            await queue.run(kernel, (x,), 1, global_offset=40)
        await ctx.create_queue().run(kernel, (x,), 1)
        return type(caught.value), caught.value.code

    here, there = await on_both(simulator, scenario)
    assert there == here


async def test_deadlines_and_cancellation_stop_the_kernel_and_keep_what_it_printed(simulator):
    async with vc4rt.open_context(Remote(simulator.url)) as ctx:
        spin, x = (await ctx.build(SPIN)).kernel("spin"), await ctx.create_buffer(np.int32([1, 0]))
        assert (await ctx.create_queue().run(spin, (x,), 1)).output == "began\n"
        await ctx.create_queue().write(x, np.int32([0, 0]))

        event = ctx.create_queue().enqueue_kernel(spin, (x,), 1, timeout=0.5)
        with pytest.raises(vc4rt.DeadlineError):
            await event.wait()
        assert event.output == "began\n"

        with trio.move_on_after(0.05) as scope:
            await ctx.create_queue().run(spin, (x,), 1)
        queue = ctx.create_queue()
        stopped_at = await queue.read(x)
        await trio.sleep(0.05)
        assert scope.cancelled_caught and (await queue.read(x))[1] == stopped_at[1] > 0


def test_sensors(simulator, board):
    assert vc4rt.Platform(Remote(simulator.url)).device.temperature == 45
    device = vc4rt.Platform(Remote(board.url)).device
    assert (device.name, device.temperature) == ("VideoCore IV (BCM2835)", 47.236)
    assert device.get_info("CLOCK_FREQUENCY_VC4RT") == 250
    assert device.get_info("THROTTLED_VC4RT") == 0
    assert device.compiler_available  # though the board has none


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def laptop(ssh, board, monkeypatch):
    monkeypatch.setenv("VC4RT_BACKEND", "remote")
    monkeypatch.setenv("VC4RT_REMOTE", f"ssh://pi{board.path}")


def test_doctor_from_a_laptop(laptop):
    said = run(*VC4RT, "doctor", "--backend", "remote")
    assert "a round trip takes" in said and "all 12 QPUs ran a test kernel" in said


@pytest.mark.long
def test_selftest_from_a_laptop(laptop, tmp_path):
    said = run(*VC4RT, "selftest", "-o", tmp_path / "report.json")
    assert " 0 failed" in said and "BCM2835" in said
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["timings"]["sobel"]["answer"]["small"]["specialised"]["measured_ms"] > 0
    stopped = [name for name, probe in report["probes"].items() if probe["status"] != "answered"]
    assert stopped == ["dma_without_the_mutex"]  # which the stand-in refuses


@pytest.mark.long
def test_a_c_program_from_a_laptop(laptop, tmp_path, monkeypatch, require, pytestconfig):
    require("gcc")
    run(*VC4RT, "icd", "install", "--dir", tmp_path)
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    examples = pytestconfig.rootpath / "examples"
    run("gcc", examples / "c_saxpy.c", "-o", tmp_path / "saxpy", "-lOpenCL")
    assert "4096 of 4096 results are right on VideoCore IV (BCM2835)" in run(tmp_path / "saxpy")
    over_ssh = run(sys.executable, examples / "pyopencl_sum.py")
    monkeypatch.setenv("VC4RT_BACKEND", "qpu_sim")
    assert over_ssh.replace("BCM2835", "simulated") == run(
        sys.executable, examples / "pyopencl_sum.py"
    )
