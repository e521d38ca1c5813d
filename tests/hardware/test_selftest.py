"""``vc4rt selftest``, and the binaries that it keeps for a board with no compiler."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from vc4rt_mailbox_hw import MailboxHardware
from vc4rt_qpu_sim import QpuSimulator
from vc4rt_qpu_sim.checked import packing

from benchmarks.workloads import cases, textbook
from tests.hardware import standin
from tools import selftest_binaries
from vc4rt import compiler
from vc4rt.cli import main
from vc4rt.cli.selftest import probes, report, stored, timings
from vc4rt.cli.selftest.behaviours import BEHAVIOURS
from vc4rt.cli.selftest.benchmarks import BENCHMARKS
from vc4rt.testing.contract import BACKEND_CONTRACT
from vc4rt.testing.contract_rig import open_rig

ROOT = Path(__file__).parents[2]
STALE = "run `make selftest-binaries`"


def without_compiler(monkeypatch):
    for home in (compiler, compiler.driver):
        monkeypatch.setattr(home, "available", lambda: False)


def not_passed(results, *parts):
    steps = (step for part in parts for step in results[part].items())
    return {name: outcome for name, outcome in steps if outcome["status"] != "passed"}


def test_the_contract_is_whole_without_a_compiler(monkeypatch, tmp_path):
    without_compiler(monkeypatch)
    monkeypatch.setenv("VC4RT_BUILDS", str(tmp_path / "the user's own"))
    main(["selftest", "--backend", "qpu_sim", "--part", "contract", "-o", str(tmp_path / "r")])
    results = json.loads((tmp_path / "r").read_text())
    assert results["contract"].keys() == BACKEND_CONTRACT.keys() and not results["compiler"]
    assert not_passed(results, "contract") == {}, STALE


@pytest.mark.long
def test_all_of_it_on_a_pi_zero(tmp_path):
    board = [sys.executable, ROOT / "tests/remote/board.py"]
    options = "--backend", "mailbox_hw", "--time-out-probe", "-o", tmp_path / "r"
    subprocess.run([*board, "selftest", *options], check=True)
    results = json.loads((tmp_path / "r").read_text())
    others = not_passed(results, "contract", "behaviours", "timings")
    assert list(others) == ["a_view_is_shared_and_outlives_its_memory"]  # a Pi has no views
    run = results["timings"]["sobel"]["answer"]["small"]["specialised"]
    assert run["dispatches"] and run["wall_ms"] > run["measured_ms"] > run["estimated_ms"] > 0
    answers = {name: outcome.get("answer") for name, outcome in results["probes"].items()}
    assert all(answers[name].keys() == stored.estimates()[name].keys() for name in probes.MODELLED)
    assert "a new context will work" in answers["state_after_a_time_out"]["stalling"]


def test_the_probes_on_a_pi():
    pi = standin.StandIn()
    backend = MailboxHardware(system=pi)
    assert probes.float_edge_cases(backend)["Inf - Inf"] == "0xff800000"
    assert all(0 < t["worst_absolute_error"] < 2e-3 for t in probes.sfu_tables(backend).values())
    states = probes.state_after_a_time_out(backend)
    assert "a new context will work" in states["stalling"] and states["taking the mutex"] == "ended"
    assert pi.leftovers() == ([], 0, False)


@pytest.mark.parametrize("name", BEHAVIOURS)
def test_the_simulator_behaves_as_compiled_code_needs(name):
    BEHAVIOURS[name](QpuSimulator("checked", seed=3, memory=1 << 20))


def test_a_chip_that_behaves_otherwise_fails(monkeypatch):
    monkeypatch.setattr(packing, "_FULL_ROTATIONS", packing._QUAD_ROTATIONS)
    with pytest.raises(AssertionError, match="wrong lanes"):
        BEHAVIOURS["a_rotation_into_r5_broadcasts_any_lane"](QpuSimulator("checked"))


def test_launches_back_to_back(monkeypatch):
    monkeypatch.setattr(timings, "LAUNCHES", 20)
    pi = standin.StandIn()
    answer = timings.launches_back_to_back(MailboxHardware(system=pi))
    assert answer["launches"] == 20 and answer["median_ms"] > answer["median_measured_ms"] > 0


@pytest.mark.parametrize(
    ("slowdown", "dispatch_seconds", "sizes"),
    [(1, 0, ["small", "large"]), (5, 0.02, ["small", "large"]), (100, 0, ["small"])],
)
def test_only_an_interpreter_is_spared_the_large_launches(
    monkeypatch, slowdown, dispatch_seconds, sizes
):
    def launch(*arguments, real=timings._launch):
        counters = real(*arguments).counters
        return timings.Run(slowdown * counters.estimated_seconds + dispatch_seconds, counters)

    monkeypatch.setattr(timings, "_launch", launch)
    assert list(timings.benchmark("saxpy16", QpuSimulator("fast"))) == sizes


def test_every_benchmark_kernel_is_timed():
    assert (*BENCHMARKS,) == cases.NAMES + textbook.NAMES


@pytest.mark.parametrize("size", ["small", pytest.param("large", marks=pytest.mark.long)])
def test_the_stored_kernels_are_right_and_the_model_still_gives_their_estimates(size):
    """A report would otherwise judge a timing model that we no longer have."""
    for name in BENCHMARKS:
        case = timings.case_of(name, size)
        for code, estimate in stored.estimates()[name][size].items():
            with open_rig(QpuSimulator("fast", memory=16 << 20)) as rig:
                counters = timings.run_case(rig, name, code, case, case.numpy()).counters
            assert 1000 * counters.estimated_seconds == pytest.approx(estimate, 0.01), STALE


@pytest.mark.parametrize("name", probes.MODELLED)
def test_so_it_does_for_the_probes(name):
    assert selftest_binaries.estimate(name) == pytest.approx(stored.estimates()[name], 0.01), STALE


@pytest.mark.long
@pytest.mark.parametrize("name", BENCHMARKS)
def test_the_stored_code_is_much_like_todays(name, monkeypatch, tmp_path):
    with zipfile.ZipFile(tmp_path / "kernels.zip", "w") as archive:
        archive.writestr(f"{name}.bin", selftest_binaries.build(name))
    monkeypatch.setattr(stored, "KERNELS", tmp_path / "kernels.zip")
    today = selftest_binaries.estimate(name)["large"]
    assert today == pytest.approx(stored.estimates()[name]["large"], 0.1), STALE


def test_a_wrong_result_fails_a_timing():
    case = timings.case_of("saxpy", "small")
    with open_rig(QpuSimulator()) as rig, pytest.raises(AssertionError, match="results of the"):
        timings.run_case(rig, "saxpy", "specialised", case, case.numpy() + 1)


def test_the_summary_takes_out_the_cost_of_dispatches():
    run = {"estimated_ms": 4.0, "measured_ms": 6.5, "dispatches": 5, "wall_ms": 9.0}
    large = {"numpy_ms": 30.0, "general": run, "specialised": run}
    answers = {report.BACK_TO_BACK: {"median_measured_ms": 0.1}, "saxpy": {"large": large}}
    steps = {name: {"status": "passed", "answer": answer} for name, answer in answers.items()}
    assert "took 1.50 times the estimates" in report.summary({"timings": steps})


@pytest.mark.parametrize("version", range(1, report.VERSION + 1))
def test_a_report_of_each_version_opens_whole(version, capsys):
    path = ROOT / f"tests/fixtures/selftest_v{version}.json"
    results = json.loads(path.read_text())
    assert results["version"] == version and main(["selftest", "--show", str(path)]) == 0
    said = capsys.readouterr().out
    titles = [title for part in report.PARTS for title in results.get(part, ())]
    assert len(titles) > 20 and all(title.replace("_", " ") in said for title in titles)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("{", "not a report"), ("[]", "not a report"), ('{"version": 9}', "format version 9")],
)
def test_what_is_no_report_is_refused(text, complaint, tmp_path, capsys):
    (tmp_path / "r").write_text(text)
    assert main(["selftest", "--show", str(tmp_path / "r")]) == 1
    assert complaint in capsys.readouterr().err
