"""Puts the driver where an OpenCL loader finds it, takes it away again, and checks it."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs

from vc4rt.icd import library
from vc4rt.plugins.contracts import Finding

SYSTEM_FOLDER = Path("/etc/OpenCL/vendors")
_REGISTRATION, _LIBRARY = "vc4rt.icd", "libvc4rt-icd.so"
_PROBE_SECONDS = 60
_PROBE = """
import ctypes, sys
count = ctypes.c_uint()
sys.exit(bool(ctypes.CDLL(sys.argv[1]).clIcdGetPlatformIDsKHR(0, None, ctypes.byref(count))))
"""


def default_folder() -> Path:
    return platformdirs.user_data_path("vc4rt") / "vendors"


def install(folder: Path) -> Path:
    """Write the library and ``vc4rt.icd`` into the folder, and return the folder's full path."""
    folder = folder.absolute()
    built = library.build()
    folder.mkdir(parents=True, exist_ok=True)
    _replace(folder / _LIBRARY, built)
    _replace(folder / _REGISTRATION, os.fsencode(folder / _LIBRARY) + b"\n")
    return folder


def uninstall(folder: Path) -> list[Path]:
    """Remove what `install` wrote, and return the files that were there."""
    present = [path for name in (_REGISTRATION, _LIBRARY) if (path := folder / name).exists()]
    for path in present:
        path.unlink()
    return present


def diagnose() -> list[Finding]:
    """Check each installation that the environment names or that is in a usual place."""
    named = Path(os.environ.get("OCL_ICD_VENDORS") or SYSTEM_FOLDER)
    visible = named.parent if named.name == _REGISTRATION else named
    folders = dict.fromkeys([visible, SYSTEM_FOLDER, default_folder()])
    findings = [_check(f, f == visible) for f in folders if (f / _REGISTRATION).is_file()]
    if not findings:
        message = "not installed, so C programs and PyOpenCL do not see vc4rt"
        return [Finding("warning", message, "run `vc4rt icd install`, if you use those")]
    return findings + check_python()


def check_python() -> list[Finding]:
    if (path := library.python_library()).exists():
        return []
    message = f"there is no {path}, so only Python programs can use the driver"
    return [Finding("warning", message, "install it (Debian: python3-dev), or use another Python")]


def _check(folder: Path, visible: bool) -> Finding:
    if failure := _probe(os.fsdecode((folder / _REGISTRATION).read_bytes()).strip()):
        cure = f"run `vc4rt icd install --dir {folder}`"
        return Finding("problem", f"the driver in {folder} does not start: {failure}", cure)
    if not visible:
        message = f"the driver in {folder} starts, but the loader does not look there"
        return Finding("warning", message, f"set OCL_ICD_VENDORS to {folder}")
    return Finding("ok", f"the driver in {folder} starts")


def _probe(path: str) -> str:
    """Start the library in a child that has no packages of its own, and say why it failed."""
    try:
        done = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _PROBE, path],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROBE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"no answer in {_PROBE_SECONDS} s"
    lines = [f"exit status {done.returncode}", *done.stderr.strip().splitlines()]
    return lines[-1] if done.returncode else ""


def _replace(path: Path, data: bytes) -> None:
    """Programs that have the old file open keep it, and none ever sees half of the new one."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        written = Path(scratch, path.name)
        written.write_bytes(data)
        written.chmod(0o644)
        written.replace(path)
