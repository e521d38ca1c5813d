"""Whatever a plugin or the system raises comes out as a `vc4rt.Error`, and harms nothing else."""

import errno
import math
import subprocess
import sys

import pytest
import trio

import vc4rt
from tests.runtime.backend import PythonBackend
from tests.runtime.rig import open_rig, raises


class Sensor:
    def __init__(self, reading):
        self.reading = reading

    @vc4rt.hookimpl
    def vc4rt_temperature(self):
        if isinstance(self.reading, Exception):
            raise self.reading
        return self.reading


@pytest.mark.parametrize(
    "reading", [OSError("busy"), ValueError(), vc4rt.Error(-5, "no"), "61.5\n", math.nan], ids=repr
)
async def test_a_broken_sensor_is_one_that_cannot_tell(autojump_clock, reading):
    async with open_rig(plugins=[Sensor(reading)], governor=vc4rt.Governor()) as rig:
        await rig.append(1).wait()
        statistics, device = rig.ctx.statistics(), rig.ctx.device
        assert (statistics.temperature, statistics.device_lost) == (None, False)
        assert (device.temperature, device.get_all_info()["CORE_TEMPERATURE_ALTERA"]) == (None, 0)


def failing(hook, error):
    def fail(self):
        raise error

    return type("Failing", (PythonBackend,), {hook: vc4rt.hookimpl(fail)})()


@pytest.mark.parametrize("hook", ["vc4rt_describe_device", "vc4rt_open_device"])
@pytest.mark.parametrize(
    ("error", "code"),
    [
        (OSError(errno.ENOMEM, "Cannot allocate memory"), "OUT_OF_HOST_MEMORY"),
        (MemoryError(), "OUT_OF_HOST_MEMORY"),
        (PermissionError(errno.EACCES, "Permission denied"), "DEVICE_NOT_AVAILABLE"),
    ],
)
async def test_a_device_that_cannot_open(hook, error, code):
    with raises(code, type(error).__name__) as caught:
        async with vc4rt.open_context(failing(hook, error)):
            pass
    assert caught.value.__cause__ is error


@pytest.mark.parametrize(
    ("hook", "call"),
    [
        ("vc4rt_allocate", lambda ctx: ctx.create_buffer(4)),
        ("vc4rt_allocate", lambda ctx: ctx.create_buffer(2 << 20)),
        ("vc4rt_identify", lambda ctx: ctx.load(b"4 nothing")),
        ("vc4rt_build", lambda ctx: ctx.build("nothing")),
        ("vc4rt_query", lambda ctx: ctx.device.get_info("WARP_SIZE_NV")),
    ],
)
@pytest.mark.parametrize("lost", [False, True])
async def test_a_failed_call_of_a_backend(hook, call, lost):
    error = vc4rt.DeviceLostError(-5, "no more files") if lost else OSError("no more files")
    async with vc4rt.open_context(failing(hook, error)) as ctx:
        with raises("OUT_OF_RESOURCES", "no more files"):
            await call(ctx)
        assert ctx.statistics().device_lost == (lost and hook != "vc4rt_query")
        assert ctx.statistics().live_objects == {"cl_context": 1}


async def test_a_build_that_breaks_still_calls_its_callback():
    async with vc4rt.open_context(failing("vc4rt_build", OSError("cannot fork"))) as ctx:
        program, called = ctx.create_program("nothing"), trio.Event()
        await program.build(callback=lambda _: called.set())
        await called.wait()
        assert program.build_status == vc4rt.BuildStatus.ERROR and "cannot fork" in program.log


async def test_a_device_closes_even_if_no_thread_can_start(monkeypatch):
    async def refuse(*_, **__):
        raise RuntimeError("can't start new thread")

    async with vc4rt.open_context(backend := PythonBackend()) as ctx:
        monkeypatch.setattr(trio.to_thread, "run_sync", refuse)
        with raises("OUT_OF_HOST_MEMORY", "no thread"):
            await ctx.build("nothing")
    assert backend.device.closed


LIMITED = """
import resource, vc4rt.sync, vc4rt_qpu_sim
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.{kind}, ({limit}, resource.getrlimit(resource.{kind})[1]))
try:
    vc4rt.sync.open_context("qpu_sim")
except vc4rt.Error as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("kind", "limit"),
    [("RLIMIT_AS", "used + (200 << 20)"), ("RLIMIT_AS", "used + (4 << 20)"), ("RLIMIT_NOFILE", 3)],
)
def test_under_a_limit_of_the_system_opening_is_an_error(kind, limit):
    command = [sys.executable, "-c", LIMITED.format(kind=kind, limit=limit)]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert ran.returncode == 0 and "(OUT_OF_HOST_MEMORY)" in ran.stdout, ran.stderr


@pytest.mark.parametrize("given", [4, 5, vc4rt.DeviceType.GPU | vc4rt.DeviceType.DEFAULT])
@pytest.mark.parametrize("wanted", [1, 4, (1 << 32) - 1, (1 << 64) - 1])
def test_a_device_has_one_type_and_is_found_by_every_form_of_all(given, wanted):
    (device,) = vc4rt.Platform(PythonBackend(TYPE=given)).get_devices(wanted)
    assert device.type == vc4rt.DeviceType.GPU
