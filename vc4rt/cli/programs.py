"""A program named on the command line, and the options to build it with."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from vc4rt import compiler, profiles
from vc4rt.cli.terminal import CommandError, add_limits_option, progress
from vc4rt.compiler.frontend.options import Step
from vc4rt.compiler.frontend.words import join
from vc4rt.compiler.job import Language, language_of
from vc4rt.plugins.contracts import BuildRequest, ProgramInput
from vc4rt.qpu import binary, vc4c
from vc4rt.signature import Signature


def add_build_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-D", dest="macros", action="append", default=[], metavar="NAME[=VALUE]", help="a macro"
    )
    parser.add_argument(
        "-I", dest="includes", action="append", default=[], metavar="DIR", help="where headers are"
    )
    parser.add_argument("--options", default="", help="further OpenCL build options, as one word")
    add_limits_option(parser)


def build_options(arguments: argparse.Namespace, path: Path) -> str:
    """Headers beside the file are found first, as with any C compiler."""
    directories = [str(path.parent), *arguments.includes]
    words = [*(f"-I{each}" for each in directories), *(f"-D{each}" for each in arguments.macros)]
    return f"{join(words)} {arguments.options}"


def read_program(path: Path) -> ProgramInput:
    data = read_file(path)
    if binary.is_binary(data) or vc4c.is_binary(data):
        return ProgramInput("binary", data, str(path))
    if language_of(data) is Language.OPENCL_C and b"\0" in data.rstrip(b"\0"):
        raise CommandError(f"{path} is neither UTF-8 text, bitcode, SPIR-V nor a program binary")
    return ProgramInput("source", data, str(path))


def read_file(path: Path) -> bytes:
    with open(path, "rb") as file:
        data = file.read(binary.MAX_BYTES + 1)
    if len(data) > binary.MAX_BYTES:
        raise CommandError(f"{path} is larger than the limit of {binary.MAX_BYTES >> 20} MiB")
    return data


def source_lines(program: ProgramInput) -> list[str]:
    """Only OpenCL C has any."""
    if program.form != "source" or language_of(program.data) is not Language.OPENCL_C:
        return []
    return [line.decode("utf-8-sig", "replace") for line in program.data.splitlines()]


def build(step: Step, inputs: list[ProgramInput], options: str, profile: str | None) -> bytes:
    """Build with no device, so that it works on any machine that has the compiler."""
    with progress(f"{step.capitalize()}: {', '.join(each.name for each in inputs)}"):
        output = compiler.build(
            BuildRequest(step, tuple(inputs), options), profiles.chosen(profile)
        )
    print(output.log, end="", file=sys.stderr)
    return output.binary


def choose_kernel(names: Sequence[str], wanted: str | None) -> str:
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted is not None and wanted in names:
        return wanted
    if not names:
        raise CommandError("the program has no kernel")
    problem = (
        "choose a kernel with --kernel" if wanted is None else f"no kernel is named {wanted!r}"
    )
    raise CommandError(f"{problem}; the program has {', '.join(names)}")


def declaration(signature: Signature) -> str:
    parameters = (
        f"{f'{each.space.name.lower()} ' if each.space else ''}{each.type_name} {each.name}"
        for each in signature.parameters
    )
    return f"{signature.name}({', '.join(parameters)})"
