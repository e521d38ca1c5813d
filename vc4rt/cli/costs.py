"""Say what a launch cost, in all and for each line of its source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from vc4rt.cli.terminal import CommandError
from vc4rt.plugins.contracts import Counters
from vc4rt.qpu import binary
from vc4rt.qpu.executable import Executable

_SCATTER_HINT = (
    "* This store scatters: each item takes a transfer row of its own. It is far cheaper when\n"
    "  neighbouring work-items (along dimension 0) write neighbouring addresses."
)


def summary(counters: Counters, seconds: float) -> str:
    count = "" if counters.instructions is None else f"{counters.instructions:,} QPU instructions "
    estimate = counters.estimated_seconds
    on_a_pi = "" if estimate is None else f" (estimated on a Pi: {estimate * 1e3:,.3f} ms)"
    return f"{count}in {seconds * 1e3:,.3f} ms{on_a_pi}"


def by_line(counters: Counters, program: bytes, source: Sequence[str]) -> Iterator[str]:
    """Yield a table with the dearest line first. ``source`` may be empty."""
    estimate = counters.estimate
    if estimate is None:
        raise CommandError("--profile needs the simulator's counts; add --backend qpu_sim")
    costs = estimate.by_line(_lines(program, estimate.code))
    yield f"{'share':>6} {'est. ms':>10} {'instructions':>14} {'line':>6}"
    for line, seconds, instructions, scatters in costs:
        text = "".join(source[line - 1 : line]).strip() if line else "(no source line)"
        figures = f"{seconds / estimate.seconds:6.1%} {seconds * 1e3:10.3f} {instructions:14,}"
        yield f"{figures} {line or '':6}{'*' if scatters else ' '} {text}".rstrip()
    if any(cost.scatters for cost in costs):
        yield _SCATTER_HINT


def _lines(program: bytes, instructions: bytes) -> tuple[int, ...]:
    executable = binary.load(program) if binary.is_binary(program) else None
    for kernel in executable.kernels if isinstance(executable, Executable) else ():
        for code in filter(None, (kernel.code, kernel.aliased_code)):
            if code.instructions == instructions:
                return code.lines
    return ()
