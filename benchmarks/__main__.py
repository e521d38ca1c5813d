"""Run sections of the benchmarks, and write docs/reference/performance.md."""

from __future__ import annotations

import argparse
import importlib
import inspect
import multiprocessing
import os
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import report
from benchmarks.results import Run, load, save
from benchmarks.section import SECTIONS, Options, UnavailableError, step


def main() -> int:
    arguments = _parse_arguments()
    names = arguments.sections or [name for name in SECTIONS if name != "oclgrind"]
    if arguments.oclgrind and "oclgrind" not in names:
        names.append("oclgrind")
    failed = []
    for name in names:
        print(name, flush=True)
        try:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                run = process.submit(_run_section, name, Options(arguments.vc4c)).result()
        except UnavailableError as reason:
            print(f"  skipped: {reason}")
        except Exception:
            traceback.print_exc()
            failed.append(name)
        else:
            if not arguments.no_write:
                runs = load() | {name: run}
                save(runs)
                report.write(runs)
    if failed:
        print(f"failed: {', '.join(failed)}", file=sys.stderr)
    return bool(failed)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections", nargs="*", help=f"any of {', '.join(SECTIONS)} (default: all but oclgrind)"
    )
    parser.add_argument("--oclgrind", action="store_true", help="add Oclgrind: it takes minutes")
    parser.add_argument("--vc4c", type=Path, metavar="FOLDER", help="where VC4C's binaries are")
    parser.add_argument("--no-write", action="store_true", help="only print the figures")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"no section is named {unknown[0]!r}: choose from {', '.join(SECTIONS)}")
    if arguments.vc4c and not arguments.vc4c.is_dir():
        parser.error(f"{arguments.vc4c} is not a folder")
    return arguments


def _run_section(name: str, options: Options) -> Run:
    # The user's settings and cache must not decide a figure.
    for variable in [variable for variable in os.environ if variable.startswith("VC4RT_")]:
        del os.environ[variable]
    figures = []
    with tempfile.TemporaryDirectory(prefix="vc4rt-bench-") as cache:
        os.environ["VC4RT_CACHE_DIR"] = cache
        section = importlib.import_module(f"benchmarks.{name}")
        try:
            for figure in section.measure(options):
                step()
                print(f"  {report.line(figure)}", flush=True)
                figures.append(figure)
        finally:
            step()
    return Run.today(inspect.getdoc(section) or "", figures)


if __name__ == "__main__":
    # A child process finds its function by the module's real name.
    from benchmarks.__main__ import main as importable_main

    sys.exit(importable_main())
