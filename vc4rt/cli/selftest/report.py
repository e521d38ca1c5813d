"""The report, as a file and as text.

Version 2 adds the parts ``behaviours`` and ``timings``, the estimates beside some probes, and
``doctor_afterwards``. All that version 1 has keeps its name and its meaning.
"""

from __future__ import annotations

import json
import textwrap
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from vc4rt.cli.terminal import CommandError

VERSION = 2
PARTS = ("contract", "behaviours", "timings", "probes")
BACK_TO_BACK = "launches_back_to_back"
_LONGEST_NOTE = 160

Report = dict[str, Any]


def save(report: Report, path: Path) -> None:
    path.write_text(json.dumps(report, indent=1) + "\n", encoding="utf-8")


def show(path: Path) -> int:
    """Print a report as its run did, and return that run's exit status."""
    try:
        report = json.loads(path.read_bytes())
        if not 1 <= report["version"] <= VERSION:
            raise CommandError(
                f"{path} has format version {report['version']}, and we read up to {VERSION}"
            )
        print(report["installation"], heading(report), sep="\n")
        for part in filter(report.get, PARTS):
            print(f"\n{part}", *(line(*step) for step in report[part].items()), sep="\n")
        print(summary(report))
        return int(has_failed(report))
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
        raise CommandError(f"{path} is not a report of `vc4rt selftest`") from None


def heading(report: Report) -> str:
    return f"{report['backend']}: {report['device']['NAME']}"


def line(title: str, outcome: dict[str, Any]) -> str:
    note = textwrap.shorten(outcome.get("reason", ""), _LONGEST_NOTE)
    return f"  {outcome['status']:8} {title.replace('_', ' ')}{': ' * bool(note)}{note}"


def has_failed(report: Report) -> bool:
    return "failed" in _statuses(report)


def summary(report: Report) -> str:
    statuses = _statuses(report)
    counts = ", ".join(f"{statuses.count(s)} {s}" for s in ("passed", "failed", "skipped"))
    return "\n".join([*_comparison(report), "", f"{counts}."])


def _statuses(report: Report) -> list[str]:
    return [outcome["status"] for part in PARTS for outcome in report.get(part, {}).values()]


def _comparison(report: Report) -> list[str]:
    """Return the table of the large launches, if there were any."""
    answers = {name: step.get("answer", {}) for name, step in report.get("timings", {}).items()}
    overhead = answers.get(BACK_TO_BACK, {}).get("median_measured_ms") or 0
    rows, ratios = [], []
    for name, large in ((name, a["large"]) for name, a in answers.items() if "large" in a):
        for code in ("specialised", "general"):
            run, measured, ratio = large[code], "-", "-"
            if run["measured_ms"]:
                on_the_qpus = max(run["measured_ms"] - run["dispatches"] * overhead, 0.001)
                ratios.append(on_the_qpus / run["estimated_ms"])
                measured, ratio = f"{on_the_qpus:.2f}", f"{ratios[-1]:.2f}"
            times = f"{run['wall_ms']:10.2f}{large['numpy_ms']:10.2f}"
            rows.append(
                f"{name:16}{code:12}{run['estimated_ms']:10.2f}{measured:>10}{ratio:>7}{times}"
            )
    if not rows:
        return []
    titles = f"{'estimate':>10}{'measured':>10}{'ratio':>7}{'in all':>10}{'numpy':>10}"
    lines = ["", f"{'Times in ms':28}{titles}", *rows]
    if ratios:
        spread = f"{geometric_mean(ratios):.2f} times the estimates for 250 MHz"
        lines.append(f"The QPUs took {spread}, from {min(ratios):.2f} to {max(ratios):.2f}.")
    return lines
