"""Learns each kernel's signature from the driver.

OpenCL gives a parameter's type only by name. For a typedef or a struct, a kernel of ours that is
built together with the user's source reports the size and the underlying type.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from vc4rt.errors import BuildError, ErrorCode
from vc4rt.images import ImageType
from vc4rt.signature import AccessQualifier, AddressSpace, Parameter, Signature
from vc4rt_host_opencl.device import HostDevice
from vc4rt_host_opencl.driver import cl

_SCALARS = {"char": 1, "short": 2, "int": 4, "long": 8}
_SCALARS |= {f"u{name}": size for name, size in _SCALARS.items()} | {"float": 4, "double": 8}
_SIZES = {
    f"{name}{width}": size * room
    for name, size in _SCALARS.items()
    for width, room in [("", 1), (2, 2), (3, 4), (4, 4), (8, 8), (16, 16)]
}
_SPACES = {0x119B: AddressSpace.GLOBAL, 0x119C: AddressSpace.LOCAL, 0x119D: AddressSpace.CONSTANT}
_QUALIFIERS = {1: "const", 2: "restrict", 4: "volatile"}
_IMAGES = {type.type_name: type for type in ImageType}
_INSPECTOR = "vc4rt_inspect_types"

# Builds the source that defines a kernel, with some text appended.
Rebuild = Callable[[str, str], Any]


def read_signatures(device: HostDevice, program: Any, rebuild: Rebuild) -> list[Signature]:
    signatures = [_signature(device.device, kernel) for kernel in program.all_kernels()]
    known: dict[str, tuple[str, int]] = {}
    for index, signature in enumerate(signatures):
        types = {p: name for p in signature.parameters if (name := _type_to_inspect(p))}
        values = sorted({name for p, name in types.items() if not p.size} - known.keys())
        pointees = sorted({name for p, name in types.items() if p.size} - known.keys())
        try:
            known |= _inspect(device, values, pointees, signature.name, rebuild)
        except BuildError:  # a pointer may lead to a type that nothing can be asked of
            known |= _inspect(device, values, [], signature.name, rebuild)
        parameters = tuple(_resolved(p, known.get(types.get(p, ""))) for p in signature.parameters)
        for parameter in parameters:
            if parameter.base_type == "sampler_t" and not parameter.sampler:
                raise _unknown_type(signature.name, parameter.name, parameter.type_name)
        signatures[index] = replace(signature, parameters=parameters)
    return signatures


def _unknown_type(kernel: str, name: str, type_name: str) -> BuildError:
    """PoCL takes a typedef of an image or a sampler for a buffer, and then misreads or crashes."""
    return BuildError(
        ErrorCode.BUILD_PROGRAM_FAILURE,
        f"parameter {name} of kernel {kernel} is a {type_name}, and host_opencl takes only the "
        "images and samplers of OpenCL 1.2, with no typedef",
    )


def _type_to_inspect(parameter: Parameter) -> str | None:
    """The type of a value, or the type that a pointer leads to, unless its name says enough."""
    name = parameter.type_name
    if parameter.image:
        return None
    if parameter.space is AddressSpace.PRIVATE:
        return None if parameter.size else name
    if not name.endswith("*"):  # the typedef is of the pointer itself
        return f"__typeof__(*({name})0)"
    pointee = name.removesuffix("*").strip()
    is_plain = pointee in _SIZES or pointee.startswith(("struct ", "union "))
    return None if is_plain or pointee in ("void", "half") else f"__typeof__({pointee})"


def _resolved(parameter: Parameter, found: tuple[str, int] | None) -> Parameter:
    if found is None:
        return parameter
    name, size = found
    if parameter.space is AddressSpace.PRIVATE:
        return replace(parameter, base_type=name, size=size)
    return replace(parameter, base_type=f"{name}*") if name in _SIZES else parameter


def _signature(device: Any, kernel: Any) -> Signature:
    def ask(name: str) -> Any:
        return kernel.get_work_group_info(getattr(cl.kernel_work_group_info, name), device)

    x, y, z = ask("COMPILE_WORK_GROUP_SIZE")
    return Signature(
        kernel.function_name,
        tuple(_parameter(device, kernel, index) for index in range(kernel.num_args)),
        max_work_group_size=max(ask("WORK_GROUP_SIZE"), x * y * z),
        required_work_group_size=(x, y, z) if x else None,
        attributes=kernel.attributes.strip(),
        local_bytes=ask("LOCAL_MEM_SIZE"),
        private_bytes=ask("PRIVATE_MEM_SIZE"),
        preferred_multiple=ask("PREFERRED_WORK_GROUP_SIZE_MULTIPLE"),
    )


def _parameter(device: Any, kernel: Any, index: int) -> Parameter:
    """The size is 0 if the type's name does not give it."""

    def ask(name: str) -> Any:
        return kernel.get_arg_info(index, getattr(cl.kernel_arg_info, name))

    name, type_name = ask("NAME"), ask("TYPE_NAME")
    pointer = device.address_bits // 8
    declared = partial(Parameter, name, type_name, type_name)
    if type_name == "sampler_t":
        return declared(AddressSpace.PRIVATE, pointer, sampler=True)
    if (access := AccessQualifier(ask("ACCESS_QUALIFIER"))) is not AccessQualifier.NONE:
        if type_name not in _IMAGES:
            raise _unknown_type(kernel.function_name, name, type_name)
        return declared(
            AddressSpace.GLOBAL,
            pointer,
            reads=access is not AccessQualifier.WRITE_ONLY,
            writes=access is not AccessQualifier.READ_ONLY,
            image=_IMAGES[type_name],
            access=access,
        )
    space = _SPACES.get(ask("ADDRESS_QUALIFIER"), AddressSpace.PRIVATE)
    qualifiers = tuple(word for bit, word in _QUALIFIERS.items() if ask("TYPE_QUALIFIER") & bit)
    size = _SIZES.get(type_name, 0) if space is AddressSpace.PRIVATE else pointer
    writes = "const" not in qualifiers and space is not AddressSpace.CONSTANT
    return declared(space, size, qualifiers, writes=writes)


def _inspect(
    device: HostDevice,
    values: Sequence[str],
    pointees: Sequence[str],
    kernel: str,
    rebuild: Rebuild,
) -> dict[str, tuple[str, int]]:
    """Return each type's underlying name, and the size of each type of a value."""
    if not (types := [*values, *pointees]):
        return {}
    candidates = [n for n in _SIZES if "double" not in n or device.device.double_fp_config]
    candidates += ["sampler_t"] if device.device.image_support else []
    lines = []
    for index, name in enumerate(types):
        tests = (
            f"{number} * __builtin_types_compatible_p({name}, {candidate})"
            for number, candidate in enumerate(candidates, 1)
        )
        size = f"(uint)sizeof({name})" if name in values else "0"
        lines.append(f"vc4rt_out[{index}] = (uint2)({size}, {' + '.join(tests)});")
    text = f"\n__kernel void {_INSPECTOR}(__global uint2 *vc4rt_out) {{ {' '.join(lines)} }}\n"
    inspector = cl.Kernel(rebuild(kernel, text), _INSPECTOR)
    answers = np.zeros((len(types), 2), np.uint32)
    buffer = cl.Buffer(device.context, cl.mem_flags.WRITE_ONLY, answers.nbytes)
    inspector.set_arg(0, buffer)
    for _ in device.wait_until(lambda: device.is_idle):  # or the enqueue may block with the GIL
        pass
    cl.enqueue_nd_range_kernel(device.transfers, inspector, (1,), (1,))
    cl.enqueue_copy(device.transfers, answers, buffer)
    return {
        name: ([name, *candidates][number], size)
        for name, (size, number) in zip(types, answers.tolist(), strict=True)
    }
