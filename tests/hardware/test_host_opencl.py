import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest
import trio
from vc4rt_host_opencl import HostOpenCL, driver

import vc4rt
from vc4rt import ErrorCode


def test_it_reports_the_devices_own_limits(pocl):
    device, real = vc4rt.Platform(pocl).device, driver.choose("Portable")
    assert device.max_work_group_size == real.max_work_group_size
    assert device.max_work_item_sizes == tuple(real.max_work_item_sizes)
    assert device.name == real.name
    assert (
        "cl_khr_fp64" in device.extensions and "cl_altera_device_temperature" in device.extensions
    )
    assert device.image_support and device.image2d_max_width == real.image2d_max_width
    assert [name for name in device.extensions if "image" in name] == ["cl_khr_3d_image_writes"]
    assert "WARP_SIZE_NV" not in device.get_all_info()


def test_choosing_a_device(monkeypatch):
    def platform(name, kind):
        found = SimpleNamespace(name=name)
        found.get_devices = lambda: [SimpleNamespace(name="chip", type=kind, platform=found)]
        return found

    gpu, cpu = cl.device_type.GPU, cl.device_type.CPU
    platforms = [platform(vc4rt.Platform.name, gpu), platform("Slow", cpu), platform("Fast", gpu)]
    monkeypatch.setattr(cl, "get_platforms", lambda: platforms)
    assert driver.label(driver.choose("")) == "Fast: chip"
    assert driver.label(driver.choose("slow")) == "Slow: chip"
    with pytest.raises(vc4rt.Error, match=r"there are Fast: chip; Slow: chip \(DEVICE_NOT_FOUND"):
        driver.choose("vc4rt")
    del platforms[1:]
    (finding,) = HostOpenCL().vc4rt_diagnose()
    assert finding.level == "problem" and "pocl-opencl-icd" in finding.message


def test_it_has_no_vc4cl_profile(pocl):
    with pytest.raises(vc4rt.Error, match="no profile vc4cl"):
        vc4rt.Platform(pocl, profile="vc4cl").get_devices()


async def test_doubles_typedefs_and_a_file_as_people_save_it(pocl):
    source = (
        "\ufeff// café\r\ntypedef double real;\r\nkernel void k(global real *p, real x) {*p = x;}"
    )
    async with vc4rt.open_context(pocl, plugins=["fake_thermal"]) as context:
        kernel = (await context.build(source)).kernel("k")
        queue, out = context.create_queue(), await context.create_buffer(np.zeros(1))
        await queue.run(kernel, (out, 0.1), global_size=(1,))
        assert (await queue.read(out)).tolist() == [0.1]
        assert context.device.temperature is not None


async def test_what_it_cannot_take_is_a_clear_error(pocl):
    async with vc4rt.open_context(pocl) as context:
        with pytest.raises(vc4rt.BuildError, match=r"my file\.cl:2:.*oops"):
            await context.build("\nkernel void k() { oops; }", name="my file.cl")
        for type in ("sampler_t", "image2d_t"):
            with pytest.raises(vc4rt.BuildError, match=r"parameter s .* is a mine.* no typedef"):
                await context.build(f"typedef {type} mine; kernel void k(mine s) {{}}")
        with pytest.raises(vc4rt.Error, match="another backend") as caught:
            await context.load(b"\x89VC4RT\r\n and so on")
        assert caught.value.code == ErrorCode.INVALID_BINARY
        with pytest.raises(vc4rt.Error, match="no IL"):
            await context.create_program_with_il(b"\x03\x02\x23\x07")


@pytest.mark.parametrize(
    ("typedefs", "declaration"),
    [
        ("typedef float real;", "global real *p"),
        ("typedef float real; typedef real number;", "global const number *restrict p"),
        ("typedef global float *floats;", "floats p"),
        ("typedef constant float4 *table;", "table p"),
    ],
)
async def test_float64_is_refused_behind_any_typedef(pocl, typedefs, declaration):
    source = f"""{typedefs} typedef struct hidden hidden; typedef double wide; typedef void none;
        kernel void k({declaration}, global hidden *h, global wide *w, global none *n) {{}}"""
    async with vc4rt.open_context(pocl) as context:
        kernel = (await context.build(source)).kernel("k")
        doubles = await context.create_buffer(np.zeros(4))
        with pytest.raises(vc4rt.Error, match="not converted to float32"):
            kernel.set_arg(0, doubles)
        for index in (1, 2, 3):
            kernel.set_arg(index, doubles)


async def test_images_and_samplers_in_a_binary(pocl):
    source = """kernel void k(image2d_t in, sampler_t s, write_only image1d_t out) {
        write_imagef(out, 1, read_imagef(in, s, (float2)(1.0f, 0.5f)));
    }"""
    async with vc4rt.open_context(pocl) as context:
        kernel = (await context.load((await context.build(source)).binary)).kernel("k")
        picture = await context.create_image(np.float32([[[1] * 4, [2] * 4]]))
        row = await context.create_image(np.full((3, 4), 7, np.float32), type="image1d")
        queue = context.create_queue()
        await queue.run(kernel, (picture, context.create_sampler(filter="linear"), row), 1)
        assert (await queue.read(row))[:, 0].tolist() == [7, 1.5, 7]


async def test_each_layer_of_a_1d_array_is_copied_in_and_out(pocl):
    source = """kernel void k(image1d_array_t in, write_only image1d_array_t out) {
        write_imagef(out, (int2)(1, 2), read_imagef(in, (int2)(0, 1)));
    }"""
    pixels = np.arange(24, dtype=np.float32).reshape(3, 2, 4)
    async with vc4rt.open_context(pocl) as context:
        images = [await context.create_image(pixels, type="image1d_array") for _ in range(2)]
        queue = context.create_queue()
        await queue.run((await context.build(source)).kernel("k"), images, 1)
        pixels[2, 1] = pixels[1, 0]
        assert (await queue.read(images[1])).tolist() == pixels.tolist()


async def test_work_goes_on_once_a_cancelled_kernel_has_ended(pocl):
    source = "kernel void k(volatile global int *x, int n) { while (n--) ++*x; }"
    async with vc4rt.open_context(pocl) as context:
        kernel, queue = (await context.build(source)).kernel("k"), context.create_queue()
        x = await context.create_buffer(np.zeros(1, np.int32))
        await queue.run(kernel, (x, 0), 1)
        event = queue.enqueue_kernel(kernel, (x, 100_000_000), 1)
        await trio.sleep(0.02)
        event.cancel()
        await queue.write(x, np.int32([5]))
        await queue.run(kernel, (x, 1), 1)
        assert (await queue.read(x)).tolist() == [6]


@pytest.mark.parametrize("call", ["write", "launch", "create_buffer", "statistics", "nothing"])
def test_an_endless_kernel_loses_the_device_and_hangs_nothing(pocl, call):
    command = [sys.executable, Path(__file__).with_name("endless_kernel.py"), call, "0.5"]
    variables = os.environ | {"VC4RT_HOST_DEVICE": "Portable"}
    ran = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.split() == ["timed-out", *["lost"] * (call != "nothing"), "closed"]
