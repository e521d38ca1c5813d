"""Making, building, compiling and linking programs."""

from __future__ import annotations

import ctypes
from collections.abc import Awaitable, Callable

import trio

from vc4rt import Context, Device, Program
from vc4rt.errors import Error, ErrorCode
from vc4rt.icd import callbacks, pointers
from vc4rt.icd.calls.registry import answers
from vc4rt.icd.parameters import List
from vc4rt.icd.state import State

MAX_PROGRAM_BYTES = 1 << 30  # far above what the compiler takes; refuses a length of -1


class FailedWithResult(Exception):
    """A link that fails still hands over its program, which holds the log."""

    def __init__(self, result: int, error: Error) -> None:
        self.result, self.error = result, error


@answers("clCreateProgramWithSource")
def from_source(state: State, context: Context, strings: List, lengths: int) -> int:
    if not (addresses := strings.items("strings")):
        raise Error(ErrorCode.INVALID_VALUE, "strings is empty")
    sizes = pointers.words(lengths, len(addresses), "lengths") if lengths else [0] * len(addresses)
    parts = [
        _bytes(address, size, "a string")
        if size
        else ctypes.string_at(pointers.require(address, "a string"))
        for address, size in zip(addresses, sizes, strict=True)
    ]
    return state.handles.own(context.create_program(b"".join(parts)))


@answers("clCreateProgramWithBinary")
async def from_binary(
    state: State, context: Context, devices: List, lengths: int, binaries: int, statuses: int
) -> int:
    count = len(devices.objects(Device, "device_list", required=True))
    size, *_ = pointers.words(lengths, count, "lengths")
    address, *_ = pointers.words(binaries, count, "binaries")
    try:
        program = await context.create_program_with_binary(_bytes(address, size, "the binary"))
    except Error as error:
        pointers.store(statuses, "i", [error.code] * count)
        raise
    pointers.store(statuses, "i", [0] * count)
    return state.handles.own(program)


@answers("clCreateProgramWithILKHR")
async def from_il(state: State, context: Context, address: int, size: int) -> int:
    return state.handles.own(await context.create_program_with_il(_bytes(address, size, "il")))


@answers("clCreateProgramWithBuiltInKernels")
def from_built_in_kernels(state: State, context: Context, devices: List, names: int) -> None:
    devices.objects(Device, "device_list", required=True)
    context.create_program_with_built_in_kernels(pointers.text(names, "kernel_names"))


@answers("clBuildProgram")
async def build(
    state: State, program: Program, devices: List, options: int, notify: int, data: int
) -> None:
    devices.objects(Device, "device_list")
    await program.build(_options(options), callback=_callback(state, notify, data))


@answers("clCompileProgram")
async def compile_object(
    state: State,
    program: Program,
    devices: List,
    options: int,
    headers: List,
    names: int,
    notify: int,
    data: int,
) -> None:
    devices.objects(Device, "device_list")
    addresses = headers._replace(address=names).items("header_include_names")
    named: dict[str, Program] = {}
    for address, header in zip(addresses, headers.objects(Program, "input_headers"), strict=True):
        named.setdefault(pointers.text(address, "a header's name"), header)  # the first counts
    await program.compile(_options(options), headers=named, callback=_callback(state, notify, data))


@answers("clLinkProgram")
async def link(
    state: State, context: Context, devices: List, options: int, parts: List, notify: int, data: int
) -> int:
    devices.objects(Device, "device_list")
    programs = parts.objects(Program, "input_programs", required=True)
    callback, ended = _callback(state, notify, data), trio.Event()
    program = await context.link(
        programs, _options(options), callback=callback or (lambda _: ended.set())
    )
    if callback is None:
        await ended.wait()
        if (error := program.error) and error.code == ErrorCode.LINK_PROGRAM_FAILURE:
            raise FailedWithResult(state.handles.own(program), error)
        if error:
            program.release()
            raise error
    return state.handles.own(program)


def _bytes(address: int, size: int, name: str) -> bytes:
    if size > MAX_PROGRAM_BYTES:
        message = f"{name} has {size} bytes, over the limit of {MAX_PROGRAM_BYTES}"
        raise Error(ErrorCode.INVALID_VALUE, message)
    return bytes(pointers.view(address, size, name))


def _options(address: int) -> str:
    return pointers.text(address, "options") if address else ""


def _callback(state: State, notify: int, data: int) -> Callable[[Program], Awaitable[None]] | None:
    if not notify and not data:
        return None
    callback = callbacks.function(callbacks.ABOUT_OBJECT, notify)
    return lambda program: state.callbacks.in_turn(callback, state.handles.of(program), data)
