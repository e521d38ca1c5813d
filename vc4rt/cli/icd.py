"""``vc4rt icd``: install or remove the driver that lets OpenCL programs use vc4rt."""

from __future__ import annotations

import argparse
import shlex
import sys
from pathlib import Path

from vc4rt.cli.terminal import progress
from vc4rt.icd import installation


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("install", "uninstall"))
    parser.add_argument(
        "--dir",
        type=Path,
        default=installation.default_folder(),
        help="the folder for vc4rt.icd and its library (default: %(default)s); "
        f"in {installation.SYSTEM_FOLDER}, every program finds it",
    )


def run(arguments: argparse.Namespace) -> None:
    if arguments.action == "uninstall":
        lines = [f"removed {path}" for path in installation.uninstall(arguments.dir)]
        print("\n".join(lines) or f"the driver is not installed in {arguments.dir}")
        return
    with progress("building the driver"):
        folder = installation.install(arguments.dir)
    print(f"installed the driver in {folder}")
    if folder != installation.SYSTEM_FOLDER:
        print(f"to use it: export OCL_ICD_VENDORS={shlex.quote(str(folder))}")
    for finding in installation.check_python():
        print(f"vc4rt: {finding.message}: {finding.cure}", file=sys.stderr)
