"""Programs that have no interpreter of their own, through the system's loader."""

import re
import signal

import pytest


@pytest.fixture(scope="session")
def host(compile_c):
    return compile_c("tests/icd/host.c")


def test_the_example(compile_c, run):
    said = run(compile_c("examples/c_saxpy.c")).stdout
    assert said.startswith("4096 of 4096 results are right on VideoCore IV")


@pytest.mark.parametrize(("profile", "group"), [("default", 256), ("vc4cl", 12)])
def test_clinfo(require, run, profile, group):
    require("clinfo")
    ended = run("clinfo", VC4RT_PROFILE=profile)
    assert re.search(rf"Max work group size +{group}\n", ended.stdout)
    assert "Device Extensions" in ended.stdout
    assert not re.search(r"<.*>|error(?! correction)", ended.stdout + ended.stderr, re.IGNORECASE)


@pytest.mark.parametrize("variable", ["VC4RT_PROFILE", "VC4RT_BACKEND"])
def test_a_wrong_setting_is_named_and_gives_no_platform(require, run, variable):
    require("clinfo")
    ended = run("clinfo", **{variable: "nonsense"})
    assert re.match(r"Number of platforms +0", ended.stdout)
    assert "'nonsense'" in ended.stderr and "Traceback" not in ended.stderr


def test_the_backend_that_uses_the_loader_is_not_offered_to_it(require, run):
    require("clinfo")
    assert run("clinfo", "-l", VC4RT_BACKEND="host_opencl").stdout == ""


@pytest.mark.parametrize("scenario", ["threads", "exit_in_flight", "exit_in_callback"])
def test_ends_well_and_silently(host, run, scenario):
    assert run(host, scenario).stderr == ""


def test_the_hosts_settings_neither_change_nor_harm(host, run):
    other_python = {"PYTHONHOME": "/nowhere", "PYTHONPATH": "/nowhere"}
    assert run(host, "settings", OPTIONS="-DNOT_CACHED", **other_python).stderr == ""


def test_an_interrupt_still_ends_the_program(host, run):
    assert run(host, "interrupted", status=-signal.SIGINT).stderr == ""


def test_an_exit_handler_may_use_an_idle_context(host, run):
    assert run(host, "use_at_exit").stdout == "1\n"


def test_printf_keeps_its_place_in_buffered_output(host, run):
    assert run(host, "output").stdout == "before\nkernel 0\nafter\n"


def test_a_failed_command_is_told_to_the_callback_or_else_printed(host, run):
    assert re.match("vc4rt: .*stray", run(host, "fault").stderr)
    ended = run(host, "fault_with_callback")
    assert "stray" in ended.stdout and ended.stderr == ""


def test_debugging_prints_why_a_call_failed(host, run):
    said = run(host, "settings", OPTIONS="-nonsense", VC4RT_ICD_DEBUG="1", status=-signal.SIGABRT)
    assert re.match("vc4rt: clBuildProgram: .*-nonsense", said.stderr)


def test_a_forked_child_is_refused_and_harms_nothing(host, run):
    assert "forked child" in run(host, "forked").stderr


def test_the_report_add_on_prints_at_exit(compile_c, run):
    said = run(compile_c("examples/c_saxpy.c"), VC4RT_PLUGINS="report").stderr
    assert re.search(r"^saxpy +1 +[\d.]+ ms .* 4096/", said, re.M)
