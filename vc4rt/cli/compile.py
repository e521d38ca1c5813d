"""``vc4rt compile``: build programs to a binary, which runs where there is no compiler."""

from __future__ import annotations

import argparse
import sys
import threading
from dataclasses import replace
from pathlib import Path

from vc4rt import compiler, profiles
from vc4rt.cli import programs, shapes
from vc4rt.cli.terminal import CommandError, progress
from vc4rt.plugins.contracts import ProgramInput
from vc4rt.qpu import binary, isa
from vc4rt.qpu.executable import Executable, Kernel, Version


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="OpenCL C, LLVM IR, SPIR-V or a library; several are linked",
    )
    parser.add_argument("-o", "--output", type=Path, help="default: the first name, with .bin")
    parser.add_argument("--library", action="store_true", help="make a library to link later")
    parser.add_argument(
        "--specialise",
        action="append",
        nargs="+",
        default=[],
        metavar="WORD",
        help="add a version for launches: [KERNEL] [global=SIZE] [local=SIZE] [NAME=VALUE ...]",
    )
    programs.add_build_options(parser)


def run(arguments: argparse.Namespace) -> None:
    paths: list[Path] = arguments.files
    inputs = [programs.read_program(path) for path in paths]
    output: Path = arguments.output or Path(f"{paths[0].stem}.bin")
    if output.exists() and any(map(output.samefile, paths)):
        raise CommandError(f"{output} is an input; choose another name with --output")
    links = len(paths) > 1 or arguments.library
    built = [
        programs.build(
            "compile" if links else "build",
            [program],
            programs.build_options(arguments, path),
            arguments.device_profile,
        )
        for path, program in zip(paths, inputs, strict=True)
    ]
    data = built[0]
    if links:
        objects = [
            ProgramInput("binary", *each) for each in zip(built, map(str, paths), strict=True)
        ]
        options = "-create-library" if arguments.library else ""
        data = programs.build("link", objects, options, arguments.device_profile)
    if arguments.specialise:
        data = _with_versions(data, arguments.specialise, profiles.chosen(arguments.device_profile))
    output.write_bytes(data)
    print(f"{output}: {len(data):,} bytes")
    if isinstance(executable := binary.load(data), Executable):
        for kernel in executable.kernels:
            print(f"  {kernel.signature.name}: {_length(kernel)}")
        for version in executable.versions:
            signature = version.kernel.signature
            shape = shapes.describe(version.shape, signature)
            print(f"  {signature.name} for {shape}: {_length(version.kernel)}")


def _length(kernel: Kernel) -> str:
    return f"{len(kernel.code.instructions) // isa.INSTRUCTION_BYTES:,} instructions"


def _with_versions(data: bytes, requests: list[list[str]], profile: profiles.Profile) -> bytes:
    executable = binary.load(data)
    if not isinstance(executable, Executable):
        raise CommandError("a library has no QPU code to specialise until it is linked")
    signatures = {kernel.signature.name: kernel.signature for kernel in executable.kernels}
    versions = []
    for name, shape in [shapes.parse(words, signatures) for words in requests]:
        title = f"{name} for {shapes.describe(shape, signatures[name])}"
        with progress(f"Specialise: {title}"):
            kernel = compiler.specialise(executable.text, name, shape, profile, threading.Event())
        if kernel:
            versions.append(Version(shape, kernel))
        else:
            print(f"{title} would gain nothing, so it keeps the general code", file=sys.stderr)
    return binary.dump(replace(executable, versions=tuple(versions)))
