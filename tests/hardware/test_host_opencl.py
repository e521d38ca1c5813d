from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest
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
    assert not device.image_support and not any("image" in name for name in device.extensions)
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
        with pytest.raises(vc4rt.BuildError, match=r"parameter s .* sampler_t"):
            await context.build("kernel void k(sampler_t s) {}")
        with pytest.raises(vc4rt.Error, match="another backend") as caught:
            await context.load(b"\x89VC4RT\r\n and so on")
        assert caught.value.code == ErrorCode.INVALID_BINARY
        with pytest.raises(vc4rt.Error, match="no IL"):
            await context.create_program_with_il(b"\x03\x02\x23\x07")
