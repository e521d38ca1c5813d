"""Builds, compiles and links with the driver's compiler.

This uses PyOpenCL's plain binding, ``_Program``. Its ``Program`` adds options of its own, turns
the log into warnings, and leaves the source of a failed build in a temporary file.
"""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from vc4rt.compiler.frontend.options import added_options, parse_options
from vc4rt.errors import BuildError, Error, ErrorCode
from vc4rt.plugins.contracts import BuildRequest, ProgramInput
from vc4rt.signature import BinaryType
from vc4rt_host_opencl import container
from vc4rt_host_opencl.container import Container, TranslationUnit
from vc4rt_host_opencl.device import HostDevice
from vc4rt_host_opencl.driver import cl, is_pocl, label, translated
from vc4rt_host_opencl.signatures import read_signatures


class HostProgram:
    def __init__(
        self, device: HostDevice, contents: Container, log: str = "", built: Any = None
    ) -> None:
        self.binary_type = contents.binary_type
        self.log = log
        self.kernels = {signature.name: signature for signature in contents.kernels}
        self.handles = {name: cl.Kernel(built, name) for name in self.kernels}
        self._device, self._contents, self._built = device, contents, built

    @cached_property
    def binary(self) -> bytes:
        """Made on demand, because PoCL compiles every kernel to answer."""
        with translated("reading the binary"):
            payloads = [] if self._built is None else self._device.call(self._driver_binaries)
        return container.dump(self._contents, b"".join(payloads))

    def free(self) -> None:
        self._device.release(self.handles, self._built)
        self.handles, self._built = {}, None

    def _driver_binaries(self) -> list[bytes]:
        return list(self._built.get_info(cl.program_info.BINARIES))


def open_input(device: HostDevice, program: ProgramInput) -> tuple[Container, bytes]:
    if program.form == "il":
        raise Error(ErrorCode.INVALID_OPERATION, "host_opencl takes OpenCL C, but no IL")
    return container.load(program.data, label(device.device))


def build(device: HostDevice, request: BuildRequest) -> HostProgram:
    options = parse_options(request.options, request.step)
    name = label(device.device)
    first = request.inputs[0]
    with translated("building"):
        if first.form == "source":
            units = [_unit(request)]
        else:
            opened = [open_input(device, program) for program in request.inputs]
            if request.step == "build" and opened[0][0].binary_type is BinaryType.EXECUTABLE:
                return _reload(device, *opened[0])
            if not all(contents.units for contents, _ in opened):
                raise Error(ErrorCode.INVALID_OPERATION, f"cannot {request.step} an executable")
            units = [unit for contents, _ in opened for unit in contents.units]

        if request.step == "compile":
            log = "".join(_log(device, _compile(device, unit)) for unit in units)
            return HostProgram(
                device, Container(BinaryType.COMPILED_OBJECT, name, tuple(units)), log
            )
        if options.create_library:
            return HostProgram(device, Container(BinaryType.LIBRARY, name, tuple(units)))

        def make(kernel: str = "", extra: str = "") -> Any:
            extended = _extended(units, kernel, extra) if extra else units
            if first.form == "source" and not request.headers:
                return _build(device, extended[0])
            return _link(device, extended, request.options if request.step == "link" else "")

        built = make()
        kernels = tuple(read_signatures(device, built, make))
        contents = Container(BinaryType.EXECUTABLE, name, kernels=kernels)
        return HostProgram(device, contents, _log(device, built), built)


def _unit(request: BuildRequest) -> TranslationUnit:
    (program,) = request.inputs
    named = f"#line 1 {json.dumps(program.name, ensure_ascii=False)}\n".encode(errors="replace")
    return TranslationUnit(
        (named + program.data.removeprefix(codecs.BOM_UTF8)).decode("latin-1"),
        f"{request.options} {added_options()} -cl-kernel-arg-info",
        {name: text.decode("latin-1") for name, text in request.headers.items()},
    )


def _extended(units: Sequence[TranslationUnit], kernel: str, extra: str) -> list[TranslationUnit]:
    """Append text to the unit that looks most like the one that defines a kernel."""
    definition = re.compile(rf"\b{re.escape(kernel)}\s*\([^;{{]*\{{")
    home = max(units, key=lambda unit: bool(definition.search(unit.source)))
    return [replace(u, source=u.source + extra) if u is home else u for u in units]


def _program(device: HostDevice, text: str) -> Any:
    return cl._Program(device.context, text.encode("latin-1"))


def _build(device: HostDevice, unit: TranslationUnit) -> Any:
    program = _program(device, unit.source)
    try:
        program._build(options=unit.options.encode())
    except cl.Error as error:
        raise _failure(error, _log(device, program)) from None
    return program


def _compile(device: HostDevice, unit: TranslationUnit) -> Any:
    program = _program(device, unit.source)
    headers = [(name, _program(device, text)) for name, text in unit.headers.items()]
    try:
        program.compile(unit.options.encode(), None, headers)
    except cl.Error as error:
        raise _failure(error, _log(device, program), ErrorCode.COMPILE_PROGRAM_FAILURE) from None
    return program


def _link(device: HostDevice, units: Sequence[TranslationUnit], options: str) -> Any:
    objects = [_compile(device, unit) for unit in units]
    if is_pocl(device.device):
        options += " -cl-kernel-arg-info"  # no link option, but PoCL looks for it here
    try:
        return cl._Program.link(device.context, objects, options.encode())
    except cl.Error as error:
        raise _failure(error, str(error), ErrorCode.LINK_PROGRAM_FAILURE) from None


def _reload(device: HostDevice, contents: Container, payload: bytes) -> HostProgram:
    program = cl._Program(device.context, [device.device], [payload])
    program._build(options=b"")
    return HostProgram(device, contents, _log(device, program), program)


def _log(device: HostDevice, program: Any) -> str:
    log: str = program.get_build_info(device.device, cl.program_build_info.LOG)
    return log if log.strip() else ""


def _failure(error: Any, log: str, code: int | None = None) -> BuildError:
    errors = (line for line in log.splitlines() if "error" in line.lower())
    return BuildError(code or error.code, next(errors, str(error)), log)
