"""``vc4rt compile``: build programs to a binary, which runs where there is no compiler."""

from __future__ import annotations

import argparse
from pathlib import Path

from vc4rt.cli import programs
from vc4rt.cli.terminal import CommandError
from vc4rt.plugins.contracts import ProgramInput
from vc4rt.qpu import binary, isa
from vc4rt.qpu.executable import Executable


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
    output.write_bytes(data)
    print(f"{output}: {len(data):,} bytes")
    if isinstance(executable := binary.load(data), Executable):
        for kernel in executable.kernels:
            count = len(kernel.code.instructions) // isa.INSTRUCTION_BYTES
            print(f"  {kernel.signature.name}: {count:,} instructions")
