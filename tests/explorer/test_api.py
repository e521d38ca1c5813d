import json
from pathlib import Path

import pytest
import trio

import vc4rt
from tests.explorer.rig import explore, failure_of, replay, words
from tests.runtime.backend import PythonBackend
from vc4rt.testing import Failure, ScenarioError, ScheduleError, trio_check

SAVED = json.loads((Path(__file__).parents[1] / "fixtures/schedules_v1.json").read_text())


def fallback(*, expected=1, ordered=False):
    """The saved schedules belong to this scenario, so its calls must not change."""

    async def scenario(ctx):
        a, b = ctx.create_queue(), ctx.create_queue()
        buffer = await words(ctx)
        try:
            await words(ctx)
        except vc4rt.Error:
            filled = a.enqueue_fill(buffer, 1)
        else:
            await (filled := a.enqueue_fill(buffer, 1)).wait()
        assert (await b.read(buffer, wait_for=[filled] * ordered))[0] == expected

    return scenario


@pytest.mark.parametrize("form", ["{}", "\ufeff{}\r\n"])
@pytest.mark.parametrize("saved", SAVED, ids=lambda saved: saved["kind"])
def test_a_schedule_of_version_1_still_replays(saved, form):
    with pytest.raises(Failure) as caught:
        replay(fallback(), form.format(saved["schedule"]), **saved["options"])
    assert (caught.value.kind, caught.value.schedule) == (saved["kind"], saved["schedule"])


def test_a_replay_passes_once_the_bug_is_gone_and_the_commands_are_the_same():
    assert replay(fallback(expected=0), SAVED[0]["schedule"], races=False) is None


def test_a_schedule_that_no_longer_fits_says_so():
    with pytest.raises(ScheduleError, match=r"(?s)no longer fits.*enqueues read_buffer.*after"):
        replay(fallback(ordered=True), SAVED[0]["schedule"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is no schedule"),
        ("v1", "is no schedule"),
        ("v1-hq2.1", "or only part of one"),
        ("v1-hq2-3.00000000", "is no schedule"),
        ("v2-anything", "is v2, and this vc4rt reads v1"),
        (None, "not NoneType"),
    ],
)
def test_a_malformed_schedule_is_refused(text, message):
    with pytest.raises(ScheduleError, match=message):
        replay(fallback(), text)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"runs": 0}, ValueError, "runs is 0"),
        ({"seed": "a"}, ValueError, "seed is 'a'"),
        ({"max_steps": -1}, ValueError, "max_steps is -1"),
        ({"strategy": "dfs"}, ValueError, "there are mixed, pct, random, exhaustive"),
        ({"faults": ["oom"]}, ValueError, "no fault is named 'oom'"),
        ({"faults": "cancel"}, TypeError, r"such as \['cancel'\]"),
        ({"plugins": "live_objects"}, TypeError, "must be a list"),
        ({"rnus": 5}, TypeError, "no option is named 'rnus'; there are runs, seed"),
        ({"kernel_timeout": -1}, vc4rt.Error, "kernel_timeout"),
        ({"backend": "nonesuch"}, vc4rt.Error, "no plugin is named"),
    ],
)
def test_a_bad_option_is_named_and_is_no_failure(options, kind, message):
    with pytest.raises(kind, match=message):
        explore(fallback(), **options)


@pytest.mark.parametrize("scenario", [None, lambda ctx: None, trio.sleep_forever])
def test_what_is_no_scenario_is_refused(scenario):
    with pytest.raises(TypeError, match="async function that takes a context"):
        explore(scenario)


async def test_exploring_inside_trio_is_refused():
    with pytest.raises(RuntimeError, match="call it from a plain function"):
        explore(fallback())


def test_the_device_opens_once_and_each_program_builds_once():
    calls, backend = [], PythonBackend()

    class Counter:
        @vc4rt.hookimpl(wrapper=True)
        def vc4rt_open_device(self):
            calls.append("open")
            return (yield)

        @vc4rt.hookimpl
        def vc4rt_build(self, request):
            calls.append(request.options)

    async def scenario(ctx):
        for options in ("-DA", "-DB"):
            await ctx.create_queue().run((await ctx.build("nothing", options)).kernels()[0], (), 1)
        with pytest.raises(vc4rt.BuildError) as caught:
            await ctx.build("nonesuch", "-DC")
        assert caught.value.log == "the whole log"

    explore(scenario, runs=10, backend=backend, plugins=[Counter()])
    assert calls == ["open", "-DA", "-DB", "-DC"]
    assert backend.device.closed


def test_a_device_that_is_really_lost_is_opened_anew():
    backend, devices = PythonBackend(), []

    async def scenario(ctx):
        devices.append(backend.device)
        await ctx.create_queue().run((await ctx.build("hang")).kernel("hang"), (), 1)

    assert isinstance(failure_of(scenario, backend=backend).__cause__, vc4rt.DeviceLostError)
    assert devices[0] is not devices[1]


def test_a_trio_that_breaks_an_assumption_is_refused_before_any_run(monkeypatch):
    monkeypatch.setattr(trio.lowlevel, "add_instrument", lambda _: None)
    monkeypatch.setattr(trio_check, "_PATIENCE", 0)
    trio_check.check_trio.cache_clear()
    with pytest.raises(ScenarioError, match=f"cannot steer the tasks of trio {trio.__version__}"):
        explore(fallback())
