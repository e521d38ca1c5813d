"""Add-ons that the environment names, and the report at exit."""

import os
import re
import subprocess
import sys
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from vc4rt_fake_thermal import FakeThermal

import vc4rt
from tests.runtime.backend import PythonBackend
from tests.runtime.rig import raises
from vc4rt.plugins import report


def add_ons(**options):
    return [type(each).__name__ for each in vc4rt.Platform(PythonBackend(), **options).plugins]


@pytest.mark.parametrize("value", ["fake_thermal,live_objects", " fake_thermal, live_objects ,"])
def test_the_variable_loads_add_ons_by_name(monkeypatch, value):
    monkeypatch.setenv("VC4RT_PLUGINS", value)
    assert add_ons() == ["FakeThermal", "LiveObjects"]


def test_an_argument_replaces_the_add_on_of_its_kind_and_keeps_the_others(monkeypatch):
    monkeypatch.setenv("VC4RT_PLUGINS", "fake_thermal,live_objects,live_objects")
    assert add_ons(plugins=[FakeThermal(99)]) == ["LiveObjects", "FakeThermal"]
    assert vc4rt.Platform(PythonBackend(), plugins=[FakeThermal(99)]).device.temperature == 99


@pytest.mark.parametrize(
    ("value", "code", "words"),
    [
        ("reprot", "DEVICE_NOT_FOUND", "VC4RT_PLUGINS.*'reprot'.*report"),
        ("qpu_sim", "INVALID_VALUE", "VC4RT_PLUGINS.*VC4RT_BACKEND"),
    ],
)
def test_a_wrong_name_is_blamed_on_the_variable(monkeypatch, value, code, words):
    monkeypatch.setenv("VC4RT_PLUGINS", value)
    with raises(code, words):
        add_ons()


SCRIPT = """
import vc4rt.sync
SOURCE = '''kernel void fill(global int *x) { x[get_global_id(0)] = 7; }
kernel void unused() {}'''
total = 0
for _ in range(2):
    with vc4rt.sync.open_context("qpu_sim") as ctx:
        fill = ctx.build(SOURCE).kernel("fill")
        queue, x = ctx.create_queue(), ctx.create_buffer(4096)
        for sizes in [(1024,), (1024,), ((16, 1), (8, 1))]:
            total += queue.run(fill, (x,), *sizes).counters.estimated_seconds
print(f"{total * 1e3:.3f} ms")
"""


def test_the_report_adds_up_every_context_of_the_process():
    variables = os.environ | {"VC4RT_PLUGINS": "report"}
    ran = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=variables, capture_output=True, text=True
    )
    _, headings, row = ran.stderr.splitlines()
    cells = dict(zip(re.split("  +", headings), re.split("  +", row), strict=True))
    assert float(cells.pop("Build")[:-3].replace(",", "")) > 0 and cells.pop("Ran here")
    assert cells == {
        "Kernel": "fill",
        "Launches": "6",
        "Estimated on a Pi": ran.stdout.strip(),
        "Sizes (global/local)": "1024/auto (4), 16x1/8x1 (2)",
    }


def test_a_wait_for_the_compiler_counts_once_as_build_time(monkeypatch):
    clock = iter([10.0, 11.0, 13.0, 13.0])
    monkeypatch.setattr(report, "time", SimpleNamespace(perf_counter=clock.__next__))
    totals, compiled = report._Totals(), Future()
    launch = SimpleNamespace(program=object(), kernel="k", global_size=(1,), local_size=None)
    counters = SimpleNamespace(instructions=1, estimated_seconds=None)
    job = SimpleNamespace(pending=compiled, counters=counters, close=lambda: None)
    jobs = [report._TimedJob(job, launch, totals) for _ in range(2)]
    compiled.set_result(None)
    jobs[0].close()
    assert "3,000 ms" in totals.render()
