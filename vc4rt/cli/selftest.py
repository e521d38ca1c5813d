"""``vc4rt selftest``: the contract suite and the hardware probes, with a report to send in."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any
from unittest import SkipTest

from vc4rt.cli import probes
from vc4rt.cli.backends import explain
from vc4rt.cli.doctor import diagnose, installation
from vc4rt.cli.terminal import add_backend_option, progress
from vc4rt.plugins import discovery
from vc4rt.testing.contract import BACKEND_CONTRACT
from vc4rt.testing.contract_rig import open_rig

REPORT_VERSION = 1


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


def run(arguments: argparse.Namespace) -> int:
    name = arguments.backend or discovery.default_backend()
    backend = discovery.load(name)
    with open_rig(backend) as rig:
        device = dict(rig.info)
    report: dict[str, Any] = {
        "version": REPORT_VERSION,
        "installation": installation(),
        "backend": name,
        "device": device,
        "doctor": [asdict(finding) for finding in diagnose(name)],
        "contract": {},
        "probes": {},
    }

    def save() -> None:
        arguments.output.write_text(json.dumps(report, indent=1) + "\n", encoding="utf-8")

    save()
    print(f"{name}: {device['NAME']}")
    chosen = probes.SAFE | (probes.RISKY if arguments.time_out_probe else {})
    for part, steps in (("contract", BACKEND_CONTRACT), ("probes", chosen)):
        print(f"\n{part}")
        for title, step in steps.items():
            with progress(title):
                outcome = report[part][title] = _attempt(step, backend, part == "probes")
            note = outcome.get("reason", "").strip().partition("\n")[0]
            print(f"  {outcome['status']:8} {title.replace('_', ' ')}{': ' * bool(note)}{note}")
            save()  # after each step, in case the next one hangs the board

    statuses = [outcome["status"] for outcome in report["contract"].values()]
    counts = ", ".join(f"{statuses.count(s)} {s}" for s in ("passed", "failed", "skipped"))
    print(f"\n{counts}. The report is in {arguments.output}.")
    return int("failed" in statuses)


def _attempt(step: Callable[[object], object], backend: object, probe: bool) -> dict[str, Any]:
    """A probe has no wrong answer, and even its failure is one."""
    try:
        answer = step(backend)
    except SkipTest as skip:
        return {"status": "skipped", "reason": str(skip)}
    except Exception as error:
        return {"status": "stopped" if probe else "failed", "reason": explain(error)}
    return {"status": "answered", "answer": answer} if probe else {"status": "passed"}
