"""``vc4rt run``: launch one kernel, and print or save the buffers and images that it may write."""

from __future__ import annotations

import argparse
import sys
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

import vc4rt
from vc4rt.cli import costs, images, programs
from vc4rt.cli.arguments import parse_arguments, sizes
from vc4rt.cli.terminal import CommandError, add_backend_option, progress
from vc4rt.images import SamplerMode
from vc4rt.plugins.contracts import ProgramInput
from vc4rt.signature import AccessQualifier, AddressSpace, Parameter


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help="OpenCL C, LLVM IR, SPIR-V or a binary")
    add(
        "arguments",
        nargs="*",
        default=[],
        metavar="[NAME=]VALUE",
        help="for a buffer FILE.npy, zeros:SHAPE[:DTYPE] or null; for a local pointer its bytes; "
        "for an image FILE.npy[:FORMAT] or zeros:SHAPE[:FORMAT]; for a sampler words such as "
        "linear,clamp,normalized; else a number, or numbers with commas between",
    )
    add("-k", "--kernel", help="needed if the program has several")
    add("-g", "--global-size", type=sizes, required=True, metavar="X[,Y[,Z]]")
    add("-l", "--local-size", type=sizes, metavar="X[,Y[,Z]]")
    add("--global-offset", type=sizes, metavar="X[,Y[,Z]]")
    add("-o", "--output", type=Path, metavar="DIR", help="save each result as DIR/NAME.npy")
    add("--timeout", type=float, default=60.0, metavar="SECONDS", help="default: %(default)g")
    add("--trace", type=Path, metavar="FILE", help="write a trace that Perfetto opens")
    add("--check", action="store_true", help="look for races and bad accesses in the kernel")
    add("--profile", action="store_true", help="estimate each source line's cost on a Pi")
    add_backend_option(parser)
    programs.add_build_options(parser)
    parser.epilog = "Example: vc4rt run saxpy.cl 2.0 x.npy y.npy -g 1024 -o results"


async def run(arguments: argparse.Namespace) -> None:
    given = programs.read_program(arguments.file)
    trace = vc4rt.Trace()
    async with vc4rt.open_context(
        arguments.backend,
        plugins=[trace],
        profile=arguments.device_profile,
        check=arguments.check or None,
    ) as context:
        program = await _build(context, given, programs.build_options(arguments, arguments.file))
        kernel = program.kernel(programs.choose_kernel(program.kernel_names, arguments.kernel))
        try:
            event = await _launch(kernel, arguments)
        finally:
            if arguments.trace:
                trace.save(arguments.trace)
        if arguments.profile:
            source = programs.source_lines(given)
            print(*costs.by_line(event.counters, given.name, source), sep="\n")


async def _build(context: vc4rt.Context, given: ProgramInput, options: str) -> vc4rt.Program:
    with progress(f"Building {given.name}"):
        if given.form == "binary":
            return await context.load(given.data)
        program = await context.build(given.data, options, name=given.name)
    print(program.log, end="", file=sys.stderr)
    return program


async def _launch(kernel: vc4rt.Kernel, arguments: argparse.Namespace) -> vc4rt.Event:
    signature, queue = kernel.signature, kernel.context.create_queue()
    values = parse_arguments(signature, arguments.arguments)
    written = {}
    for index, parameter in enumerate(signature.parameters):
        values[index] = await _create(kernel.context, parameter, values[index])
        if isinstance(values[index], vc4rt.Buffer | vc4rt.Image) and _is_written(parameter):
            written[parameter.name or f"arg{index}"] = values[index]
    paths = _output_paths(arguments, list(written))

    started = time.perf_counter()
    with progress(f"Running {kernel.name}"):
        event = await queue.run(
            kernel,
            values,
            arguments.global_size,
            arguments.local_size,
            global_offset=arguments.global_offset,
            timeout=arguments.timeout,
        )
    seconds = time.perf_counter() - started
    print(f"{kernel.name}: {costs.summary(event.counters, seconds)}", file=sys.stderr)
    for name, buffer in written.items():
        _deliver(name, await queue.read(buffer), paths.get(name))
    return event


async def _create(context: vc4rt.Context, parameter: Parameter, value: Any) -> Any:
    """Make the object that a parsed argument stands for, if it is not a plain value."""
    if isinstance(value, SamplerMode):
        return context.create_sampler(value.normalized, value.addressing, value.filter)
    if isinstance(value, images.ImageRequest):
        try:
            return await value.create(context)
        except vc4rt.Error as error:
            title = f"argument {parameter.name} ({parameter.type_name})"
            raise CommandError(f"{title}: {error}") from None
    if parameter.space is not AddressSpace.PRIVATE and isinstance(value, np.ndarray):
        return await context.create_buffer(value)
    return value


def _is_written(parameter: Parameter) -> bool:
    if parameter.image:
        return parameter.access is not AccessQualifier.READ_ONLY
    read_only = "const" in parameter.qualifiers or parameter.space is AddressSpace.CONSTANT
    return parameter.writes and not read_only


def _output_paths(arguments: argparse.Namespace, names: list[str]) -> dict[str, Path]:
    """Find out before the kernel runs whether its results can be saved."""
    if arguments.output is None:
        return {}
    arguments.output.mkdir(parents=True, exist_ok=True)
    # A binary may give a parameter any name at all.
    paths = {name: arguments.output / f"{quote(name, safe='')}.npy" for name in names}
    inputs = {
        Path(images.split_path(text)[0]).resolve()
        for word in arguments.arguments
        for text in (word, word.partition("=")[2])
    }
    for path in paths.values():
        if path.resolve() in inputs:
            raise CommandError(f"{path} is an input; choose another directory with --output")
    return paths


def _deliver(name: str, array: NDArray[Any], path: Path | None) -> None:
    if path is None:
        print(f"{name} = {np.array2string(array, prefix=f'{name} = ')}")
    else:
        np.save(path, array)
        print(f"{path}: {array.dtype} {array.shape}")
