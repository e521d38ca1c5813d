"""PyOpenCL, which calls the driver from the interpreter that the driver runs in."""

import sys
from pathlib import Path

import pytest

from benchmarks.workloads import cases

ROOT = Path(__file__).parents[2]


@pytest.fixture
def host(run):
    script = Path(__file__).with_name("pyopencl_host.py")
    return lambda *scenarios: run(sys.executable, script, *scenarios, PYTHONPATH=str(ROOT))


def test_the_workloads(host):
    assert host("workloads").stdout.split() == list(cases.NAMES)


@pytest.mark.parametrize(
    "scenarios",
    [
        "wait_with_the_gil_held release_during_an_exception callback beside_the_blocking_api",
        "collect_on_the_trio_thread",
        "exit_behind_callbacks",
        "exit_in_flight",
    ],
)
def test_ends_well_and_silently(host, scenarios):
    assert host(*scenarios.split()).stderr == ""


@pytest.mark.parametrize("example", ["pyopencl_sum.py", "pyopencl_sum_ported.py"])
def test_the_example_and_its_port(run, example):
    said = run(sys.executable, ROOT / "examples" / example).stdout
    assert said.startswith(f"the sum is {sum(range(4096))} on VideoCore IV")


def test_the_report_add_on_prints_at_exit(run):
    said = run(sys.executable, ROOT / "examples/pyopencl_sum.py", VC4RT_PLUGINS="report").stderr
    assert said.count("Estimated on a Pi") == 1 and " ms " in said.splitlines()[-1]
