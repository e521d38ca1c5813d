"""Kernels and their arguments."""

from __future__ import annotations

from vc4rt import BinaryType, Buffer, BuildStatus, Image, Kernel, Local, Program, Sampler, queries
from vc4rt.errors import Error, ErrorCode
from vc4rt.icd import pointers
from vc4rt.icd.calls.registry import answers
from vc4rt.icd.parameters import OutputList, Query
from vc4rt.icd.state import State
from vc4rt.signature import AddressSpace, Parameter


@answers("clCreateKernel")
async def create(state: State, program: Program, name: int) -> int:
    await _load(program)
    return state.handles.own(program.kernel(pointers.text(name, "kernel_name")))


@answers("clCreateKernelsInProgram")
async def create_all(state: State, program: Program, output: OutputList) -> None:
    await _load(program)
    count = program.get_info("NUM_KERNELS")
    if not output.address:
        pointers.store(output.count_address, "I", [count])
    elif output.length < count:
        message = f"there is room for {output.length} kernels, and {program} has {count}"
        raise Error(ErrorCode.INVALID_VALUE, message)
    else:
        output.fill([state.handles.own(kernel) for kernel in program.kernels()])


@answers("clSetKernelArg")
def set_arg(state: State, kernel: Kernel, index: int, size: int, address: int) -> None:
    parameters = kernel.signature.parameters
    known = index < len(parameters)  # or else the runtime refuses the index
    kernel.set_arg(index, _value(state, parameters[index], size, address) if known else None)


@answers("clGetKernelArgInfo")
def get_arg_info(state: State, kernel: Kernel, index: int, query: Query) -> None:
    value = kernel.get_arg_info(index, query.name)
    if kernel.program.source and "-cl-kernel-arg-info" not in kernel.program.options:
        message = f"{kernel.program} was built without -cl-kernel-arg-info"
        raise Error(ErrorCode.KERNEL_ARG_INFO_NOT_AVAILABLE, message)
    query.answer(queries.KERNEL_ARG, value)


async def _load(program: Program) -> None:
    """Some programs take kernels from an executable binary without building it first."""
    if program.build_status == BuildStatus.NONE and program.binary_type == BinaryType.EXECUTABLE:
        await program.build()


def _value(state: State, parameter: Parameter, size: int, address: int) -> object:
    if parameter.space is AddressSpace.LOCAL:
        if address:
            message = f"arg_value must be null for the __local parameter {parameter.name}"
            raise Error(ErrorCode.INVALID_ARG_VALUE, message)
        return Local(size)
    if parameter.image or parameter.sampler:
        code = ErrorCode.INVALID_ARG_VALUE if parameter.image else ErrorCode.INVALID_SAMPLER
        pointers.require(address, "arg_value", code)
        _check_size(parameter, size, pointers.POINTER_SIZE)
        (handle,) = pointers.words(address, 1, "arg_value")
        return state.handles.find(handle, Image if parameter.image else Sampler)
    if parameter.space is AddressSpace.PRIVATE:
        pointers.require(address, "arg_value", ErrorCode.INVALID_ARG_VALUE)
        _check_size(parameter, size, parameter.size)
        return pointers.view(address, size)
    _check_size(parameter, size, pointers.POINTER_SIZE)
    handle = address and pointers.words(address, 1, "arg_value")[0]
    return state.handles.find(handle, Buffer) if handle else None


def _check_size(parameter: Parameter, size: int, expected: int) -> None:
    if size != expected:
        message = f"{parameter.type_name} {parameter.name} takes {expected} bytes, not {size}"
        raise Error(ErrorCode.INVALID_ARG_SIZE, message)
