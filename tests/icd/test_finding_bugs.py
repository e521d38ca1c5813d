"""``vc4rt explore`` and check mode, on unmodified programs."""

import shlex
import sys
from pathlib import Path

import pytest

SCRIPT = (sys.executable, Path(__file__).with_name("racy.py"))


@pytest.fixture(scope="module")
def racy(compile_c):
    return compile_c("tests/icd/racy.c")


@pytest.fixture
def explore(run):
    command = (sys.executable, "-m", "vc4rt", "explore")
    return lambda *words, status: run(*command, *words, status=status, OCL_ICD_VENDORS="")


def replay(explore, report):
    words = shlex.split(report.rpartition("Replay: ")[2])
    assert words[:3] == ["vc4rt", "explore", "--replay"]
    return explore(*words[2:], status=1).stdout


def test_a_race_in_pyopencl_is_found_and_replayed(explore):
    report = explore("--", *SCRIPT, "race", status=1).stdout
    assert "race: nothing orders write_buffer" in report
    assert "racy.py:16  uploaded = cl.enqueue_copy(" in report
    assert replay(explore, report).strip() in report


def test_a_race_in_c_is_found(explore, racy):
    assert "race: nothing orders fill_buffer" in explore("--", racy, "race", status=1).stdout


@pytest.mark.long
def test_the_harm_that_a_race_does_is_found_and_replayed(explore, racy):
    report = explore("--no-races", "--", racy, "race", status=1).stdout
    assert "read 0 with status 0" in report and "exited with status 1" in report
    assert "read 0 with status 0" in replay(explore, report)


def test_a_deadlock_is_reported(explore, racy):
    report = explore("--", racy, "deadlock", status=1).stdout
    assert "deadlock" in report and "user event" in report


@pytest.mark.parametrize("runs", [2, pytest.param(50, marks=pytest.mark.long)])
def test_the_mended_twins_pass(explore, racy, runs):
    for command in (SCRIPT, [racy]):
        ended = explore("--runs", str(runs), "--", *command, status=0)
        assert ended.stdout == f"{runs} runs passed, seed 0.\n"
        assert f"run {runs} of {runs}" in ended.stderr


def test_a_program_that_cannot_be_explored_is_no_pass(explore):
    assert "opened no context" in explore("--", "true", status=1).stderr
    assert "no-such-program" in explore("--", "no-such-program", status=1).stderr


def test_check_mode_gives_a_negative_status_and_a_report(run, racy):
    said = run(*SCRIPT, "overrun", status=1, VC4RT_CHECK="1").stderr
    assert "out-of-bounds" in said and "a[16]" in said and "ended with status -" in said
    assert run(*SCRIPT, VC4RT_CHECK="1").stderr == ""


def test_check_mode_names_the_calls_that_race(run, racy):
    said = run(racy, "race", status=None, VC4RT_CHECK="1").stderr
    assert "race between commands" in said and ", clEnqueueFillBuffer" in said
    said = run(*SCRIPT, "race", status=None, VC4RT_CHECK="1").stderr
    assert "racy.py:16  uploaded = cl.enqueue_copy(" in said
