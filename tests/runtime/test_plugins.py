"""Discovery, the hooks that observe, and the add-ons that ship with the core."""

import inspect
import json
import logging
from importlib.metadata import EntryPoint

import pytest
import structlog.testing

import vc4rt
from tests.runtime.backend import PythonBackend
from tests.runtime.rig import open_rig, raises, settle
from vc4rt import hookimpl
from vc4rt.plugins import discovery
from vc4rt.plugins.observations import Access, Box


@pytest.fixture
def logged():
    with structlog.testing.capture_logs() as entries:
        structlog.configure()
        yield lambda name: [entry for entry in entries if entry["event"] == name]
    structlog.reset_defaults()


@pytest.mark.parametrize(
    ("compatible", "variable", "backend"),
    [
        (b"raspberrypi,3-model-b\0brcm,bcm2837\0", "", "mailbox_hw"),
        (b"raspberrypi,4-model-b\0brcm,bcm2711\0", "", "qpu_sim"),
        (None, "", "qpu_sim"),
        (b"brcm,bcm2835\0", "host_opencl", "host_opencl"),
    ],
)
def test_the_default_backend(monkeypatch, tmp_path, compatible, variable, backend):
    if compatible:
        (tmp_path / "compatible").write_bytes(compatible)
    monkeypatch.setattr(discovery, "DEVICE_TREE", tmp_path / "compatible")
    monkeypatch.setenv("VC4RT_BACKEND", variable)
    assert discovery.default_backend() == backend


def test_the_choice_of_backend_is_logged(monkeypatch, logged):
    monkeypatch.setenv("VC4RT_BACKEND", "qpu_sim")
    monkeypatch.setenv("VC4RT_PROFILE", "vc4cl")
    assert vc4rt.Platform().device.max_work_group_size == 12
    assert logged("backend_chosen")[0]["backend"] == "qpu_sim"


def test_a_plugin_that_fails_to_load_leaves_the_others_usable(monkeypatch):
    entry = EntryPoint("broken", "no_such_module:Plugin", "vc4rt")
    monkeypatch.setitem(discovery.installed(), "broken", entry)
    with raises("DEVICE_NOT_AVAILABLE", "no_such_module"):
        vc4rt.Platform("broken")
    assert vc4rt.Platform("qpu_sim", plugins=["fake_thermal"]).device.temperature == 45


def test_a_misspelt_hook_is_refused():
    class Misspelt:
        @hookimpl
        def vc4rt_temprature(self):
            return 1

    with raises("INVALID_VALUE", "vc4rt_temprature"):
        vc4rt.Platform(PythonBackend(), plugins=[Misspelt()]).get_devices()


def test_a_plugin_answers_a_vendors_query():
    class Vendor:
        @hookimpl
        def vc4rt_query(self, name):
            return 16 if name == "WARP_SIZE_NV" else None

    device = vc4rt.Platform(PythonBackend(), plugins=[Vendor()]).device
    assert device.get_info(0x4003) == device.warp_size_nv == device.get_all_info()["WARP_SIZE_NV"]
    assert (device.get_info("CORE_TEMPERATURE_ALTERA"), device.svm_capabilities) == (0, 0)
    assert not hasattr(device, "il_version")


def test_a_limit_left_at_zero_earns_a_warning(logged):
    vc4rt.Platform(PythonBackend(LOCAL_MEM_SIZE=0)).get_devices()
    assert [entry["query"] for entry in logged("limit_is_zero")] == ["LOCAL_MEM_SIZE"]


async def test_an_observer_sees_commands_their_memory_and_waits(autojump_clock):
    seen = []

    class Observer:
        @hookimpl
        def vc4rt_command_ended(self, command, outcome):
            seen.append((command.label, command.accesses, outcome.error))

        @hookimpl
        def vc4rt_waited(self, event):
            seen.append(event)

    async with open_rig(plugins=[Observer()]) as rig:
        part, whole = rig.log.create_sub_buffer(16, 256 - 16), rig.log.id
        y = await rig.ctx.create_buffer(240)
        event = await rig.run("saxpy", 1, part, y)
    accesses = (
        Access(part.id, whole, Box(16, 240), True, False),
        Access(y.id, y.id, Box(0, 240), True, True),
    )
    assert seen == [("saxpy", accesses, None), event.id]


async def test_an_add_on_may_wrap_a_launch(autojump_clock):
    launched = []

    class Wrapper:
        @hookimpl(wrapper=True)
        def vc4rt_launch(self, device, launch):
            launched.append(launch.kernel)
            return (yield)

    async with open_rig(plugins=[Wrapper()]) as rig:
        await rig.append(1).wait()
    assert (launched, rig.appended) == (["append"], [1])


async def test_an_observer_that_raises_disturbs_no_command(autojump_clock):
    class Faulty:
        @hookimpl
        def vc4rt_command_ended(self):
            raise KeyError

    with pytest.raises(KeyError):
        async with open_rig(plugins=[Faulty()]) as rig:
            await rig.append(1).wait()
    assert rig.appended == [1]


async def test_live_objects_say_where_they_were_made(logged):
    platform = vc4rt.Platform(PythonBackend())
    platform.track_live_objects()
    async with vc4rt.open_context(device=platform.device) as ctx:
        buffer, line = await ctx.create_buffer(4), inspect.currentframe().f_lineno
        buffer.retain()
        ctx.create_queue().release()
        ctx.create_queue()
        ctx.create_queue().retain()
        assert ctx.live_objects() == platform.live_objects()
        assert [live.type for live in ctx.live_objects()] == ["cl_context", "cl_mem"]
        assert str(ctx.live_objects()[1]) == f"cl_mem 2 (count 2), made at {__file__}:{line}"
    assert platform.live_objects() == []
    assert [entry["type"] for entry in logged("object_leaked")] == ["cl_command_queue", "cl_mem"]


async def test_a_trace_has_a_track_for_each_queue_and_arrows(autojump_clock, tmp_path):
    trace = vc4rt.Trace(limit=2)
    async with open_rig(plugins=[trace]) as rig:
        forgotten, other = rig.launch("nothing"), rig.ctx.create_queue()
        rig.launch("fault", on=other, wait_for=[forgotten, rig.launch("spin", 3)])
        await settle()
    trace.save(tmp_path / "trace.json")
    records = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    of = {phase: [r for r in records if r["ph"] == phase] for phase in "MXsf"}
    assert [r["args"]["name"] for r in of["M"]] == [f"queue {q.id}" for q in (rig.queue, other)]
    (spin, fault), (start,), (finish,) = of["X"], of["s"], of["f"]
    assert (spin["name"], spin["dur"]) == ("spin", pytest.approx(30_000))
    assert "outside its buffers" in fault["args"]["error"] and start["id"] == finish["id"]
    for end, ran in (start, spin), (finish, fault):
        assert end["tid"] == ran["tid"] and ran["ts"] <= end["ts"] < ran["ts"] + ran["dur"]


async def test_log_events_carry_ids(logged, rig):
    event = rig.launch("fault")
    await settle()
    with raises("BUILD_PROGRAM_FAILURE"):
        await rig.ctx.build("rubbish")
    context = logged("context_opened")[0]["context"]
    ids = {"context": context, "queue": rig.queue.id, "event_id": event.id, "command": "fault"}
    for name in ("command_enqueued", "command_failed", "command_ended"):
        assert logged(name)[0].items() >= ids.items()
    assert logged("build_ended")[0]["program"] == rig.program.id
    assert "rubbish" in logged("build_failed")[0]["error"]


async def test_the_standard_logging_module_works_too(rig, caplog):
    with caplog.at_level(logging.WARNING, "vc4rt"):
        rig.launch("fault")
        await settle()
    assert len(caplog.messages) == 1 and "command_failed" in caplog.messages[0]
