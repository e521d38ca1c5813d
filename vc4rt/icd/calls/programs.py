"""Making, building, compiling and linking programs."""

from __future__ import annotations

import codecs
import ctypes
from collections.abc import Awaitable, Callable
from functools import partial

import trio

from vc4rt import Context, Device, Program
from vc4rt.errors import Error, ErrorCode
from vc4rt.icd import callbacks, pointers
from vc4rt.icd.calls.registry import answers
from vc4rt.icd.parameters import List
from vc4rt.icd.state import State

MAX_PROGRAM_BYTES = 1 << 30  # far above what the compiler takes; refuses a length of -1
_CALLBACK_SECONDS = 1.0  # a callback may be waiting for a lock that its builder holds

Callback = Callable[[Program], Awaitable[None]] | None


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
    source = b"".join(part.removeprefix(codecs.BOM_UTF8) for part in parts)  # each may be a file
    return state.handles.own(context.create_program(source))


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
    callback = _callback(state, notify, data)
    await _conclude(await _run(partial(program.build, _options(options))), callback)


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
    callback = _callback(state, notify, data)
    step = partial(program.compile, _options(options), headers=named)
    await _conclude(await _run(step), callback)


@answers("clLinkProgram")
async def link(
    state: State, context: Context, devices: List, options: int, parts: List, notify: int, data: int
) -> int:
    devices.objects(Device, "device_list")
    programs = parts.objects(Program, "input_programs", required=True)
    callback = _callback(state, notify, data)
    program = await _run(partial(context.link, programs, _options(options)))
    if program.error and program.error.code != ErrorCode.LINK_PROGRAM_FAILURE:
        program.release()
        raise program.error
    handle = state.handles.own(program)
    try:
        await _conclude(program, callback)
    except Error as error:
        raise FailedWithResult(handle, error) from None
    return handle


def _bytes(address: int, size: int, name: str) -> bytes:
    if size > MAX_PROGRAM_BYTES:
        message = f"{name} has {size} bytes, over the limit of {MAX_PROGRAM_BYTES}"
        raise Error(ErrorCode.INVALID_VALUE, message)
    return bytes(pointers.view(address, size, name))


def _options(address: int) -> str:
    return pointers.text(address, "options") if address else ""


def _callback(state: State, notify: int, data: int) -> Callback:
    if not notify and not data:
        return None
    callback = callbacks.function(callbacks.ABOUT_OBJECT, notify)

    async def call(program: Program) -> None:
        with trio.move_on_after(_CALLBACK_SECONDS):
            await state.callbacks.now([partial(callback, state.handles.of(program), data)])

    return call


async def _run(step: Callable[..., Awaitable[object]]) -> Program:
    """Return the program once a step has ended, well or not. Raise only if it never began."""
    sender, ended = trio.open_memory_channel[Program](1)
    await step(callback=sender.send_nowait)
    return await ended.receive()


async def _conclude(program: Program, callback: Callback) -> None:
    """Even a call with a callback waits for the build. So it has an error code to return, and
    suits the many programs that never wait for their callback."""
    error = program.error  # the callback may build again
    if callback:
        await callback(program)
    if error:
        raise Error(error.code, error.message)
