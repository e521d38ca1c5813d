"""Builds the shared library from ``shim.c`` and the table, for the running Python."""

from __future__ import annotations

import hashlib
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
from importlib.util import find_spec
from pathlib import Path

from vc4rt.errors import Error, ErrorCode
from vc4rt.icd.shim import STOP_WORK
from vc4rt.icd.table import C_TYPES, DISPATCH, ENTRIES, Entry

_HERE = Path(__file__).parent
_FLAGS = ("-shared", "-fPIC", "-O2", "-s", "-w", "-fvisibility=hidden", "-pthread")
_LINKING = ("-Wl,-z,nodelete", "-ldl", "-lm")  # its threads outlive a dlclose

# Run by whichever Python the host has, so it assumes nothing of its version or its packages.
_BOOT = """
import importlib.util, site, sys
try:
    if not getattr(importlib.util.find_spec("vc4rt"), "origin", None):
        if sys.version_info[:2] != {series!a}:
            raise ImportError("this Python lacks vc4rt, which was installed for another version")
        for folder in {folders!a}:
            site.addsitedir(folder)
    from vc4rt.icd import driver
    driver.start(links, {fingerprint!a})
except BaseException as error:
    print("vc4rt: the OpenCL driver cannot start:", error, file=sys.stderr, flush=True)
"""


def fingerprint() -> str:
    """Changes whenever a library that was built earlier no longer fits this package."""
    return hashlib.sha256((_HERE / "shim.c").read_bytes() + _entries().encode()).hexdigest()[:16]


def python_library() -> Path:
    """Where Python's shared library is, if it has one. Only a host that is not Python needs it."""
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}.so.1.0"
    folder = Path(sysconfig.get_config_var("LIBDIR"))
    places = (
        folder,
        folder / (sysconfig.get_config_var("MULTIARCH") or ""),
        Path(sys.base_prefix, "lib"),  # a Python that was moved since it was built
    )
    return next((place / name for place in places if (place / name).exists()), folder / name)


def build() -> bytes:
    include = Path(sysconfig.get_path("include"))
    if not (include / "Python.h").exists():
        message = f"{include} lacks Python.h; install Python's headers (Debian: python3-dev)"
        raise Error(ErrorCode.COMPILER_NOT_AVAILABLE, message)
    with tempfile.TemporaryDirectory(prefix="vc4rt-") as scratch:
        Path(scratch, "settings.h").write_text(_settings())
        Path(scratch, "entries.h").write_text(_entries())
        target = Path(scratch, "library.so")
        inputs = ("-I", scratch, "-I", str(include), str(_HERE / "shim.c"))
        command = [*_compiler(), *_FLAGS, *inputs, "-o", str(target), *_LINKING]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode or not target.exists():  # the status is 0 if the host ignores SIGCHLD
            message = f"the C compiler could not build the driver:\n{done.stderr.strip()}"
            raise Error(ErrorCode.BUILD_PROGRAM_FAILURE, message)
        return target.read_bytes()


def _compiler() -> list[str]:
    if found := shutil.which("cc"):
        return [found]
    if find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang", "cc"]
    message = "the driver needs a C compiler, and there is no `cc` (Debian: gcc)"
    raise Error(ErrorCode.COMPILER_NOT_AVAILABLE, message)


def _settings() -> str:
    series = sys.version_info[:2]
    user_site = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    folders = [*user_site, *site.getsitepackages(), str(_HERE.parents[1])]
    script = _BOOT.format(series=series, folders=folders, fingerprint=fingerprint())
    texts = {
        "PYTHON_EXECUTABLE": sys.executable,
        "PYTHON_LIBRARY": str(python_library()),
        "PYTHON_SERIES": "{}.{}.".format(*series),
        "BOOT_SCRIPT": ascii(script),
    }
    return "".join(f"#define {name} {_c_string(text)}\n" for name, text in texts.items())


def _c_string(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'


def _entries() -> str:
    def array(entries: tuple[Entry, ...]) -> str:
        return "{" + ", ".join(f"on_{entry.name}" for entry in entries) + "}"

    return "\n".join(
        [
            f"enum {{ STOP_WORK = {STOP_WORK} }};",
            *(_function(number, entry) for number, entry in enumerate(ENTRIES)),
            f"const void *const dispatch[] = {array(DISPATCH)};",
            f"static const void *const entries[] = {array(ENTRIES)};\n",
        ]
    )


def _function(number: int, entry: Entry) -> str:
    types = [c_type for kind in entry.kinds for c_type in C_TYPES[kind]]
    parameters = [f"{c_type} a{i}" for i, c_type in enumerate(types)]
    words = [f"(uintptr_t)a{i}" if "*" in c_type else f"a{i}" for i, c_type in enumerate(types)]
    returns, ending = "void *", "return (void *)call.result;"
    if entry.returns == "status":
        returns, ending = "int32_t", "return call.status;"
    elif entry.returns == "object":
        parameters.append("int32_t *status")
        ending = f"if (status) *status = call.status;\n    {ending}"
    return (
        f"static {returns} on_{entry.name}({', '.join(parameters) or 'void'}) {{\n"
        f"    struct call call = {{.entry = {number}, .words = {{{', '.join(words) or 0}}}}};\n"
        f"    make(&call, {_fallback(entry.name)});\n"
        f"    {ending}\n}}"
    )


def _fallback(name: str) -> str:
    """What PyOpenCL's destructors call always succeeds: see ``enum fallback``."""
    if name.startswith("clRelease"):
        return "DEFER"
    if name == "clEnqueueUnmapMemObject":
        return "DEFER_UNMAP"
    return "SUCCEED" if name == "clWaitForEvents" else "REFUSE"
