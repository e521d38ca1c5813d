"""Say what a launch cost, in all and for each line of its source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from vc4rt.cli.terminal import CommandError
from vc4rt.plugins.contracts import Counters
from vc4rt.qpu.costs import Cost, by_line_and_cause

_SCATTER_HINT = (
    "* This store scatters: each item takes a transfer row of its own. It is far cheaper when\n"
    "  neighbouring work-items (along dimension 0) write neighbouring addresses."
)


def summary(counters: Counters, seconds: float) -> str:
    count = "" if counters.instructions is None else f"{counters.instructions:,} QPU instructions "
    estimate = counters.estimated_seconds
    on_a_pi = "" if estimate is None else f" (estimated on a Pi: {estimate * 1e3:,.3f} ms)"
    return f"{count}in {seconds * 1e3:,.3f} ms{on_a_pi}"


def by_line(counters: Counters, file: str, source: Sequence[str]) -> Iterator[str]:
    """Yield a table with the most expensive line first. ``source`` may be empty."""
    estimate = counters.estimate
    if estimate is None:
        raise CommandError("--profile needs the simulator's counts; add --backend qpu_sim")
    costs = by_line_and_cause(estimate)
    yield f"{'share':>6} {'est. ms':>10} {'instructions':>14}  {'cause':17} {'line':>6}"
    for cost in costs:
        share, milliseconds = cost.seconds / estimate.seconds, cost.seconds * 1e3
        figures = f"{share:6.1%} {milliseconds:10.3f} {cost.instructions:14,.0f}  {cost.cause:17}"
        mark = "*" if cost.scatters else " "
        yield f"{figures} {cost.line or '':6}{mark} {_text(cost, file, source)}".rstrip()
    if any(cost.scatters for cost in costs):
        yield _SCATTER_HINT


def _text(cost: Cost, file: str, source: Sequence[str]) -> str:
    if not cost.line:
        return "" if cost.cause else "(no source line)"
    if source and cost.file == file:
        return "".join(source[cost.line - 1 : cost.line]).strip()
    return cost.file and f"(in {cost.file})"
