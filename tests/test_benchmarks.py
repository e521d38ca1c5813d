"""The frame of the benchmarks: goals, and the page that it writes."""

from xml.etree import ElementTree

import pytest

from benchmarks import report, results
from benchmarks.results import Run
from benchmarks.section import Figure


@pytest.mark.parametrize(
    ("figure", "verdict"),
    [
        (Figure("rate", 750, "M/s", at_least=750), "at least 750 M/s: met"),
        (Figure("rate", 749.9, "M/s", at_least=750), "at least 750 M/s: MISSED"),
        (Figure("time", 9, "x", at_most=8), "at most 8x: MISSED"),
        (Figure("leaks", 0, at_most=0), "at most 0: met"),
    ],
)
def test_a_figure_stands_beside_its_goal(figure, verdict):
    assert report.line(figure).endswith(verdict)


def test_a_new_run_of_one_section_leaves_the_others_in_place(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "_PATH", tmp_path / "results.json")
    monkeypatch.setattr(report, "DOCS", tmp_path)
    code = [Figure("Gain <all>", 12, "x", at_least=10), Figure("Count", 0, workload="saxpy")]
    code.append(Figure("Floor", 3, "x", workload="scan", table="Textbook"))
    for name, figures in [
        ("engine", [Figure("Rate", 100, "M/s", at_least=200)]),
        ("code", code),
        ("engine", [Figure("Rate", 900, "M/s", at_least=200)]),
    ]:
        results.save(results.load() | {name: Run.today(f"How {name} is measured.", figures)})
    report.write(results.load())

    page = (tmp_path / "performance.md").read_text()
    assert "| code | Gain <all> | 12x | at least 10x | met |" in page
    assert "| engine | Rate | 900 M/s |" in page
    assert "100 M/s" not in page
    assert "| saxpy | 0 |" in page
    assert "### Textbook\n\n| Workload | Floor |\n| --- | --- |\n| scan | 3x |\n\n" in page
    assert "How code is measured." in page
    assert "Gain <all>" in ElementTree.parse(tmp_path / "performance.svg").getroot().itertext()
