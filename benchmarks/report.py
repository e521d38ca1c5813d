"""Figures as text: a line on the terminal, and the page docs/reference/performance.md."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from benchmarks import chart
from benchmarks.results import Run
from benchmarks.section import SECTIONS, Figure

DOCS = Path(__file__).parents[1] / "docs" / "reference"

_INTRODUCTION = """\
# Performance

`make bench` writes this page. It runs each installed peer in the same run and checks every result.
Nothing here has run on a real Raspberry Pi: times on a Pi are estimates of the
[timing model](../internals/timing.md). "The release" is commit `676bc24`, which had no
[specialised code](../guides/specialising.md).

```sh
make bench                           # every section but oclgrind
make bench ARGS="code engine"        # these sections; the others keep their figures
make bench ARGS="--oclgrind"         # Oclgrind too, which takes minutes
make bench ARGS="--vc4c FOLDER"      # VC4C's binaries too, which vc4rt does not distribute
make bench ARGS="--no-write engine"  # only print
```

The section `libraries` also needs CLBlast, which is Debian's `libclblast1`.
The section `check` needs Oclgrind."""


def line(figure: Figure) -> str:
    name = f"{figure.workload}: {figure.name}" if figure.workload else figure.name
    goal = f"goal {_goal(figure)}: {_verdict(figure)}" if figure.margin is not None else ""
    remarks = "; ".join(filter(None, (goal, figure.note)))
    return f"{name:<64} {_amount(figure.value, figure.unit):>16}  {remarks}".rstrip()


def write(runs: dict[str, Run]) -> None:
    runs = {name: runs[name] for name in SECTIONS if name in runs}
    figures = [(name, figure) for name, run in runs.items() for figure in run.figures]
    overall = [(name, figure) for name, figure in figures if not figure.workload]
    rows = [
        (name, f.name, _amount(f.value, f.unit), _goal(f), _verdict(f), f.note)
        for name, f in overall
    ]
    parts = [
        _INTRODUCTION,
        "## Figures",
        _table(("Section", "Figure", "Measured", "Goal", "", "Note"), rows),
        "![Each figure over its goal](performance.svg)",
        *_breakdowns([figure for _, figure in figures if figure.workload]),
        "## Machine and method",
        *_machines(runs),
        *(f"### {name}\n\n{run.method}" for name, run in runs.items()),
    ]
    (DOCS / "performance.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    bars = [(figure.name, figure.margin) for _, figure in overall if figure.margin is not None]
    (DOCS / "performance.svg").write_text(chart.margins(bars), encoding="utf-8")


def _breakdowns(figures: list[Figure]) -> Iterator[str]:
    for title in dict.fromkeys(figure.table for figure in figures):
        yield f"### {title or 'By workload'}"
        yield _by_workload([figure for figure in figures if figure.table == title])


def _by_workload(figures: list[Figure]) -> str:
    columns = list(dict.fromkeys(figure.name for figure in figures))
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for figure in figures:
        cells[figure.workload][figure.name] = _amount(figure.value, figure.unit)
    rows = [(name, *(row.get(column, "") for column in columns)) for name, row in cells.items()]
    return _table(("Workload", *columns), rows)


def _machines(runs: dict[str, Run]) -> list[str]:
    sections = defaultdict(list)
    for name, run in runs.items():
        sections[run.date, run.machine].append(name)
    return [
        f"Measured on {date} on {machine}: {', '.join(names)}."
        for (date, machine), names in sections.items()
    ]


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))


def _amount(value: float, unit: str) -> str:
    number = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return number + unit if unit in ("", "x", "%") else f"{number} {unit}"


def _goal(figure: Figure) -> str:
    if figure.at_least is not None:
        return f"at least {_amount(figure.at_least, figure.unit)}"
    return "" if figure.at_most is None else f"at most {_amount(figure.at_most, figure.unit)}"


def _verdict(figure: Figure) -> str:
    return "" if figure.margin is None else "met" if figure.margin >= 1 else "MISSED"
