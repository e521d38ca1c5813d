"""Shows how the assembly and the estimated time of a corpus of kernels changed since a commit.

Each kernel runs on the simulator of each tree, and the code that is compared is the code that ran.
The corpus always comes from this tree. The listings are left in ``build/asm-diff``.
"""

from __future__ import annotations

import argparse
import difflib
import fnmatch
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import trio
from vc4rt_qpu_sim import QpuSimulator

import vc4rt
from benchmarks.workloads import cases, textbook
from benchmarks.workloads.launch import Launch
from vc4rt.qpu.disassembler import disassemble

ROOT = Path(__file__).parents[1]
OUTPUT = ROOT / "build" / "asm-diff"
TOLERANCE = 0.01  # a kernel that is slower by less than this does not count as worse

CORPUS: dict[str, Callable[[], cases.Case]] = {
    **{name: partial(cases.make, name, "full") for name in cases.NAMES},
    **{name: partial(textbook.make, name) for name in textbook.NAMES},
    **{f"{name}-small": partial(cases.make, name) for name in cases.NAMES},
    "sgemm_tuned": partial(cases.make_tuned_sgemm, 96, 363, 384),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision", nargs="?", default="HEAD")
    parser.add_argument("-k", "--kernels", default="*", help="a pattern, such as 'sgemm*'")
    parser.add_argument("--diff", action="store_true", help="print the changed assembly too")
    parser.add_argument("--record", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    names = fnmatch.filter(CORPUS, arguments.kernels)
    if not names:
        parser.error(f"no kernel matches {arguments.kernels}; there are {', '.join(CORPUS)}")
    if arguments.record:
        record([name for name in names if not (arguments.record / name).exists()], arguments.record)
        return 0
    before, after = record_commit(arguments.revision, arguments.kernels), OUTPUT / "working-tree"
    record(names, after)
    return report(names, before, after, arguments.diff)


def record(names: list[str], folder: Path) -> None:
    """Write each kernel's estimated seconds, and below that its assembly."""

    async def run(case: cases.Case) -> str:
        async with vc4rt.open_context(QpuSimulator(), kernel_timeout=None) as ctx:
            _, event = await (await Launch.prepare(ctx, case)).run()
            estimate = event.counters.estimate
            assert estimate
            return f"# {estimate.seconds}\n{disassemble(estimate.code)}"

    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / name).write_text(trio.run(run, CORPUS[name]()), "utf-8")


def record_commit(revision: str, pattern: str) -> Path:
    """Run this script on a commit's packages, for the kernels that it has not yet recorded."""
    commit = git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    folder = OUTPUT / commit.decode().strip()
    with tempfile.TemporaryDirectory() as tree:
        archive = git("archive", folder.name, "vc4rt", "plugins")
        subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
        paths = [tree, *Path(tree).glob("plugins/*"), ROOT]
        subprocess.run(
            [sys.executable, "-P", __file__, "--record", folder, "--kernels", pattern],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))},
            check=True,
        )
    return folder


def git(*words: str) -> bytes:
    return subprocess.run(["git", *words], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout


def report(names: list[str], before: Path, after: Path, show_diff: bool) -> int:
    """Return 1 if some kernel became slower."""
    print(f"{'kernel':24}{'est. ms before':>16}{'after':>12}{'speed-up':>10}  assembly")
    gains, diffs = {}, []
    for name in names:
        old, new = ((folder / name).read_text("utf-8").splitlines() for folder in (before, after))
        was, now = (1e3 * float(lines[0].removeprefix("#")) for lines in (old, new))
        gains[name] = was / now
        change = "the same" if old[1:] == new[1:] else f"{len(old) - 1} to {len(new) - 1} lines"
        print(f"{name:24}{was:16.3f}{now:12.3f}{gains[name]:10.2f}  {change}")
        if show_diff:
            diffs += difflib.unified_diff(old[1:], new[1:], f"a/{name}", f"b/{name}", lineterm="")
    worse = [name for name, gain in gains.items() if gain < 1 - TOLERANCE]
    mean = geometric_mean(gains.values())
    print(f"Geometric mean: {mean:.2f}. Worse: {', '.join(worse) or 'none'}.", *diffs, sep="\n")
    return int(bool(worse))


if __name__ == "__main__":
    sys.exit(main())
