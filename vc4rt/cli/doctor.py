"""``vc4rt doctor``: what stops vc4rt on this machine, and the cure."""

from __future__ import annotations

import argparse
import platform
import struct
from collections.abc import Iterable
from importlib import metadata

from vc4rt import compiler, profiles
from vc4rt.cli.backends import explain
from vc4rt.cli.terminal import add_backend_option, progress
from vc4rt.errors import Error
from vc4rt.icd import installation as icd
from vc4rt.plugins import discovery
from vc4rt.plugins.contracts import BuildRequest, Finding, ProgramInput

_REINSTALL = "run vc4rt's tools/install.py, which brings the right llvmlite and ziglang"


def configure(parser: argparse.ArgumentParser) -> None:
    add_backend_option(parser)
    parser.epilog = (
        "The exit status is 1 if the compiler, the ICD or the chosen backend has a problem."
    )


def run(arguments: argparse.Namespace) -> int:
    chosen = arguments.backend or discovery.default_backend()
    print(installation())
    failed = _section("compiler", [_compiler()])
    for name in dict.fromkeys([chosen, *([] if arguments.backend else discovery.installed())]):
        with progress(f"checking {name}"):
            findings = diagnose(name)
        if findings:
            problem = _section(f"{name} ({'chosen' if name == chosen else 'not in use'})", findings)
            failed |= problem and name == chosen
    with progress("checking the ICD"):
        findings = icd.diagnose()
    failed |= _section("OpenCL driver (ICD)", findings)
    return int(failed)


def installation() -> str:
    python = f"{8 * struct.calcsize('P')}-bit Python {platform.python_version()}"
    return f"vc4rt {metadata.version('vc4rt')}, {python}, {platform.platform()}"


def diagnose(name: str) -> list[Finding]:
    """Return the backend's own findings, or else whether it opens. An add-on has none."""
    try:
        plugin = discovery.load(name)
        if not discovery.is_backend(plugin):
            return []
        hook = discovery.make_manager(plugin, ()).hook
        if findings := [finding for answer in hook.vc4rt_diagnose() for finding in answer]:
            return findings
        device_name = hook.vc4rt_describe_device(profile=profiles.DEFAULT)["NAME"]
        hook.vc4rt_open_device(profile=profiles.DEFAULT).close()
        return [Finding("ok", f"{device_name} opens")]
    except Exception as error:  # a broken plugin must not hide the others
        return [Finding("problem", explain(error))]


def _compiler() -> Finding:
    if not compiler.available():
        cure = (
            "on another machine, drive this one with VC4RT_REMOTE=ssh://HOST, record the "
            "program's builds with VC4RT_RECORD, or run `vc4rt compile`"
        )
        if struct.calcsize("P") == 8:
            cure = f"{_REINSTALL}; or {cure}"
        message = "there is no compiler, so only ready binaries and recorded builds run"
        return Finding("warning", message, cure)
    source = ProgramInput("source", b"__kernel void k(__global int *p) { *p = 1; }")
    try:
        with progress("checking the compiler"):
            compiler.build(BuildRequest("build", (source,)), profiles.DEFAULT)
    except Error as error:
        return Finding("problem", f"a test kernel does not build: {error.message}", _REINSTALL)
    return Finding("ok", "a test kernel builds")


def _section(title: str, findings: Iterable[Finding]) -> bool:
    """Print the findings, and return whether one of them is a problem."""
    print(f"\n{title}")
    problem = False
    for finding in findings:
        print(f"  {finding.level:8} {finding.message}")
        if finding.cure:
            print(f"  {'':8} cure: {finding.cure}")
        problem |= finding.level == "problem"
    return problem
