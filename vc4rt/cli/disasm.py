"""``vc4rt disasm``: print QPU code as text that the assembler reads back."""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

from vc4rt.cli import programs, shapes
from vc4rt.cli.terminal import CommandError
from vc4rt.qpu import binary, vc4c
from vc4rt.qpu.disassembler import disassemble
from vc4rt.qpu.executable import Code, Executable
from vc4rt.qpu.origins import Origin
from vc4rt.qpu.source_map import SourceMap
from vc4rt.signature import Signature


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a binary of ours or VC4C's, or a program to build")
    parser.add_argument("-k", "--kernel", help="print only this kernel")
    parser.add_argument("--raw", action="store_true", help="the file is bare QPU instructions")
    programs.add_build_options(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.raw:
        print(disassemble(programs.read_file(arguments.file)), end="")
        return
    program = programs.read_program(arguments.file)
    data = program.data
    if program.form == "source":
        options = programs.build_options(arguments, arguments.file)
        data = programs.build("build", [program], options, arguments.device_profile)
    listings = list(_listings(data))
    name = arguments.kernel
    if name is not None:
        programs.choose_kernel([signature.name for signature, _ in listings], name)
    for signature, text in listings:
        if name in (None, signature.name):
            print(f"# kernel {programs.declaration(signature)}\n{text}")


def _listings(data: bytes) -> Iterator[tuple[Signature, str]]:
    if vc4c.is_binary(data):
        for foreign in vc4c.load(data).kernels:
            yield foreign.signature, disassemble(foreign.instructions)
        return
    executable = binary.load(data)
    if not isinstance(executable, Executable):
        raise CommandError("an object or a library has no QPU code until it is linked")
    for kernel in executable.kernels:
        text = _listing(kernel.code)
        if kernel.aliased_code:
            text += f"\n# the same, for buffers that overlap\n{_listing(kernel.aliased_code)}"
        for version in executable.versions:
            if version.kernel.signature.name == kernel.signature.name:
                shape = shapes.describe(version.shape, kernel.signature)
                text += f"\n# the same, for {shape}\n{_listing(version.kernel.code)}"
        yield kernel.signature, text


def _listing(code: Code) -> str:
    uniforms = " ".join(f"{kind}[{index}]" for kind, index in code.uniforms)
    changes = itertools.pairwise(["", *map(_describe, SourceMap.of(code).origins)])
    comments = [text if text != before else "" for before, text in changes]
    return f"# uniforms: {uniforms}\n{disassemble(code.instructions, comments)}"


def _describe(origin: Origin) -> str:
    line = origin.location.in_program.line if origin.location else 0
    return ", ".join(filter(None, (f"line {line}" if line else "", origin.cause)))
