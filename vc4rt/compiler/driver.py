"""The host's side of a build: check the request, then answer from the cache or from a child."""

from __future__ import annotations

import functools
import importlib.util
import threading
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from vc4rt.compiler import build_cache, recording
from vc4rt.compiler.frontend.options import parse_options
from vc4rt.compiler.job import Input, Job, Language, Specialisation, language_of
from vc4rt.compiler.process import CrashError, run_in_child
from vc4rt.errors import BuildError, Error, ErrorCode
from vc4rt.profiles import Profile
from vc4rt.qpu import binary
from vc4rt.qpu.executable import Executable, Kernel, Version
from vc4rt.qpu.shape import LaunchShape
from vc4rt.signature import BinaryType

if TYPE_CHECKING:
    from vc4rt.plugins.contracts import BuildRequest, ProgramInput

MAX_INPUT_BYTES = 32 << 20  # of a request's programs and embedded headers together

_FAILURE = {
    "build": ErrorCode.BUILD_PROGRAM_FAILURE,
    "compile": ErrorCode.COMPILE_PROGRAM_FAILURE,
    "link": ErrorCode.LINK_PROGRAM_FAILURE,
}


@dataclass(frozen=True)
class Output:
    binary: bytes
    log: str
    included: tuple[str, ...] = ()


@functools.cache
def available() -> bool:
    return all(importlib.util.find_spec(name) for name in build_cache.TOOLS)


def build(request: BuildRequest, profile: Profile) -> Output:
    """Build, compile or link. Blocks until it is done or ``request.cancelled`` is set."""
    options = parse_options(request.options, request.step)
    if not (available() or recording.is_replaying()):
        raise _no_compiler(
            request,
            "the compiler needs llvmlite and ziglang; on a 64-bit machine, run `vc4rt compile` "
            f"or record the program's builds with {recording.RECORD}, and load the result here",
        )
    _check_size(
        _FAILURE[request.step], *(each.data for each in request.inputs), *request.headers.values()
    )
    linkable = request.step == "compile" or options.create_library
    inputs = tuple(map(_input, request.inputs))
    goal: Literal["bitcode", "executable"] = "bitcode" if linkable else "executable"
    job = Job(goal, inputs, options, dict(request.headers), profile, inspected=request.inspected)
    if recording.is_replaying() and (recorded := recording.find_build(job)):
        return Output(*recorded)
    if not available():
        raise _no_compiler(request, f"there is no compiler, and {recording.how_to_add(job)}")
    try:
        output = _output(job, request.cancelled)
    except BuildError as error:
        malformed = error.code == ErrorCode.INVALID_BINARY
        code = _invalid(request.inputs[0]) if malformed else _FAILURE[request.step]
        if isinstance(error, CrashError):  # LLVM's readers abort on some damaged input
            for program in request.inputs:
                _read(program)
        raise BuildError(code, error.message, error.log) from None
    if recording.is_recording():
        recording.add_build(job, output.binary, output.log, output.included)
    return output


def specialise(
    text: bytes, kernel: str, shape: LaunchShape, profile: Profile, cancelled: threading.Event
) -> Kernel | None:
    """Compile one kernel of `Executable.text` for a shape. None means to keep the general code."""
    job = Specialisation(text, kernel, shape, profile)
    key = build_cache.version_key(job)
    if not (data := build_cache.VERSIONS.get(key)):
        product = run_in_child(job, cancelled).product
        assert isinstance(product, Executable)
        build_cache.VERSIONS.put(key, data := binary.dump(product))
    loaded = binary.load(data)
    assert isinstance(loaded, Executable)
    made = next(iter(loaded.kernels), None)
    if made and recording.is_recording():
        recording.add_version(text, profile, Version(shape, made))
    return made


def identify(program: ProgramInput) -> BinaryType:
    """Check a binary or IL without building it, and return what it holds."""
    if program.form == "binary" and binary.is_binary(program.data):
        loaded = binary.load(program.data)
        return BinaryType.EXECUTABLE if isinstance(loaded, Executable) else loaded.binary_type
    _check_size(_invalid(program), program.data)
    _read(program)
    return BinaryType.INTERMEDIATE if program.form == "binary" else BinaryType.NONE


def _no_compiler(request: BuildRequest, message: str) -> BuildError:
    links = request.step == "link"
    code = ErrorCode.LINKER_NOT_AVAILABLE if links else ErrorCode.COMPILER_NOT_AVAILABLE
    return BuildError(code, message)


def _invalid(program: ProgramInput) -> ErrorCode:
    return ErrorCode.INVALID_VALUE if program.form == "il" else ErrorCode.INVALID_BINARY


def _check_size(code: ErrorCode, *parts: bytes) -> None:
    if (size := sum(map(len, parts))) > MAX_INPUT_BYTES:
        limit = MAX_INPUT_BYTES >> 20
        raise BuildError(code, f"the program has {size:,} bytes, and the limit is {limit} MiB")


def _input(program: ProgramInput) -> Input:
    if program.form == "binary" and binary.is_binary(program.data):
        loaded = binary.load(program.data)
        if isinstance(loaded, Executable):
            raise Error(ErrorCode.INVALID_OPERATION, "an executable cannot be compiled or linked")
        return Input(Language.BITCODE, loaded.payload, program.name)
    language = language_of(program.data)
    if language is Language.OPENCL_C and program.form != "source":
        known = "SPIR-V nor LLVM IR" if program.form == "il" else "a vc4rt, VC4C nor SPIR binary"
        raise BuildError(_invalid(program), f"the program is neither {known}")
    return Input(language, program.data, program.name)


def _read(program: ProgramInput) -> None:
    """Raise if the program is damaged. What the device lacks is left for the build to report."""
    given = _input(program)
    if given.language is Language.OPENCL_C or not available():
        return
    try:
        _output(Job("read", (given,)), threading.Event())
    except CrashError as error:
        message = f"the program is not valid {given.language}: LLVM could not read it"
        raise BuildError(_invalid(program), message, error.log) from None
    except BuildError as error:
        if error.code == ErrorCode.INVALID_BINARY:
            raise BuildError(_invalid(program), error.message, error.log) from None


def _output(job: Job, cancelled: threading.Event) -> Output:
    key = build_cache.key(job)
    if stored := build_cache.load(key):
        return Output(*stored)
    started = time.time()
    result = run_in_child(job, cancelled)
    if isinstance(result.product, Executable):
        data = binary.dump(result.product)
    else:
        kind = BinaryType.LIBRARY if job.options.create_library else BinaryType.COMPILED_OBJECT
        data = binary.dump(binary.Bitcode(kind, result.product))
    build_cache.save(key, job, result, data, started)
    return Output(data, result.log, result.included)
