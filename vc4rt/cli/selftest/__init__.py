"""``vc4rt selftest``: checks, probes and timings of a device, with a report to send in."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any
from unittest import SkipTest
from unittest.mock import patch

from vc4rt import compiler
from vc4rt.cli.backends import explain
from vc4rt.cli.doctor import diagnose, installation
from vc4rt.cli.selftest import probes, report, stored, timings
from vc4rt.cli.selftest.behaviours import BEHAVIOURS
from vc4rt.cli.selftest.benchmarks import BENCHMARKS
from vc4rt.cli.terminal import add_backend_option, progress
from vc4rt.compiler import recording
from vc4rt.plugins import discovery
from vc4rt.testing.contract import BACKEND_CONTRACT
from vc4rt.testing.contract_rig import open_rig

Step = Callable[[object], object]


def configure(parser: argparse.ArgumentParser) -> None:
    add_backend_option(parser)
    parser.add_argument(
        "-o", "--output", type=Path, default="vc4rt-selftest.json", help="(default: %(default)s)"
    )
    parser.add_argument(
        "--time-out-probe",
        action="store_true",
        help="also hang the GPU on purpose, to see whether it recovers; a Pi may need a reboot",
    )
    parser.add_argument(
        "--part", action="append", choices=report.PARTS, help="run only this; it may be repeated"
    )
    parser.add_argument(
        "--show", type=Path, metavar="REPORT", help="print a report, and run nothing"
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.show:
        return report.show(arguments.show)
    # Whatever the user has set for their own programs, the same code must run on every board.
    builds = "" if compiler.available() else str(stored.CONTRACT_BUILDS)
    settings = {recording.REPLAY: builds, recording.RECORD: "", "VC4RT_SPECIALISE": "auto"}
    with patch.dict(os.environ, settings):
        return _test(arguments)


def _test(arguments: argparse.Namespace) -> int:
    name = arguments.backend or discovery.default_backend()
    backend = discovery.load(name)
    with open_rig(backend) as rig:
        device = dict(rig.info)
    results: report.Report = {
        "version": report.VERSION,
        "installation": installation(),
        "backend": name,
        "device": device,
        "compiler": compiler.available(),
        "doctor": [asdict(finding) for finding in diagnose(name)],
        **{part: {} for part in report.PARTS},
    }
    report.save(results, arguments.output)
    print(report.heading(results))
    for part, steps in _steps(arguments):
        print(f"\n{part}")
        for title, step in steps.items():
            with progress(title):
                outcome = results[part][title] = _attempt(step, backend, part == "probes")
            if title in probes.MODELLED:
                outcome["estimate"] = stored.estimates()[title]
            print(report.line(title, outcome), flush=True)
            report.save(results, arguments.output)  # in case the next step hangs the board
    results["doctor_afterwards"] = [asdict(finding) for finding in diagnose(name)]
    report.save(results, arguments.output)
    print(f"{report.summary(results)} The report is in {arguments.output}.")
    return int(report.has_failed(results))


def _steps(arguments: argparse.Namespace) -> list[tuple[str, Mapping[str, Step]]]:
    """The probes come last, because they may leave the GPU stuck."""
    timed: dict[str, Step] = {report.BACK_TO_BACK: timings.launches_back_to_back}
    parts: dict[str, Mapping[str, Step]] = {
        "contract": BACKEND_CONTRACT,
        "behaviours": BEHAVIOURS,
        "timings": timed | {name: partial(timings.benchmark, name) for name in BENCHMARKS},
        "probes": probes.SAFE | (probes.RISKY if arguments.time_out_probe else {}),
    }
    return [(part, steps) for part, steps in parts.items() if part in (arguments.part or parts)]


def _attempt(step: Step, backend: object, probe: bool) -> dict[str, Any]:
    """A probe has no wrong answer, and even its failure is one."""
    try:
        answer = step(backend)
    except SkipTest as skip:
        return {"status": "skipped", "reason": str(skip)}
    except Exception as error:
        return {"status": "stopped" if probe else "failed", "reason": explain(error)}
    status = {"status": "answered" if probe else "passed"}
    return status if answer is None else status | {"answer": answer}
