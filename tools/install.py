"""Installs vc4rt into a virtual environment, with all that a Raspberry Pi needs for that.

It needs only Python 3.11 or later. It prints each command that it runs.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import platform
import re
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COMPILER = ("llvmlite", "ziglang")
# platform.machine(), and so a requirement's marker, describes the kernel, which may be 64-bit.
IS_32_BIT = struct.calcsize("P") == 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / ".venv", help="or .venv")
    parser.add_argument("--no-compiler", action="store_true", help="run only ready binaries")
    parser.add_argument("-e", "--editable", action="store_true", help="use the source in place")
    arguments = parser.parse_args()
    if (sys.version_info.major, sys.version_info.minor) < (3, 11):
        parser.error(f"vc4rt needs Python 3.11 or later, and this is {platform.python_version()}")
    folder = arguments.folder.absolute()
    needed = requirements(with_compiler=not (IS_32_BIT or arguments.no_compiler))

    if (packages := missing_packages(needed)) and shutil.which("apt-get"):
        apt = ["apt-get"] if os.geteuid() == 0 else ["sudo", "apt-get"]
        run(*apt, "update", "-qq")
        run(*apt, "install", "-y", "--no-install-recommends", *packages)
    run(sys.executable, "-m", "venv", *["--system-site-packages"] * IS_32_BIT, folder)
    # On a board of 512 MB, /tmp is too small for the compiler's wheels, and RAM for pip's cache.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        pip = [folder / "bin/python", "-m", "pip", "install", "--no-cache-dir", "--prefer-binary"]
        run(*pip, "--only-binary", ",".join(("numpy", *COMPILER)), *needed, TMPDIR=scratch)
        run(*pip, "--no-deps", *["--editable"] * arguments.editable, ROOT, TMPDIR=scratch)
    print(f"\nNow run: source {shlex.quote(str(folder / 'bin/activate'))} && vc4rt doctor")


def requirements(with_compiler: bool) -> list[str]:
    import tomllib  # here, so that an older Python gets a clear message

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    return [r for r in project["dependencies"] if with_compiler or not r.startswith(COMPILER)]


def missing_packages(needed: list[str]) -> list[str]:
    """Return what has to come from apt."""
    packages = [] if importlib.util.find_spec("ensurepip") else ["python3-venv"]
    oldest = _numbers(next(r for r in needed if r.startswith("numpy")))
    if IS_32_BIT and _numpy_version() < oldest:
        # numpy publishes no 32-bit ARM wheel. Debian's build is new enough from Trixie on. Before
        # that, pip on Raspberry Pi OS finds a wheel that needs the system's OpenBLAS.
        packages += "python3-numpy", "libopenblas0"
    return packages


def _numpy_version() -> list[int]:
    try:
        return _numbers(importlib.import_module("numpy").__version__)
    except ImportError:
        return []


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]


def run(*words: str | Path, **variables: str) -> None:
    print("+", shlex.join(map(str, words)), flush=True)
    try:
        subprocess.run(words, env=os.environ | variables, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(f"The installation stopped: {error}") from None


if __name__ == "__main__":
    main()
