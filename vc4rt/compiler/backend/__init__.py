"""The back end: optimised LLVM IR to QPU code, with one work-item in each SIMD lane."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Sequence

from vc4rt.compiler.backend import optimize, pressure
from vc4rt.compiler.backend.analysis import signature
from vc4rt.compiler.backend.analysis.data import ConstantData
from vc4rt.compiler.backend.analysis.roles import roles
from vc4rt.compiler.backend.codegen.kernel import compile_body
from vc4rt.compiler.backend.inspector import Dump, Inspector
from vc4rt.compiler.backend.lowering.kernel import KernelLowering, Lowered
from vc4rt.compiler.llvm import module as llvm
from vc4rt.compiler.llvm import parser
from vc4rt.compiler.llvm.flow import Loop
from vc4rt.errors import BuildError, ErrorCode
from vc4rt.profiles import Profile
from vc4rt.qpu.executable import Code, Executable, Kernel
from vc4rt.qpu.isa import LANES
from vc4rt.qpu.launch import padded
from vc4rt.qpu.shape import Hints, LaunchShape
from vc4rt.signature import Signature

Mapper = Callable[[Callable[[llvm.Kernel], Kernel], Sequence[llvm.Kernel]], Iterable[Kernel]]

_PASSES = (
    optimize.unpack_bytes,
    optimize.remove_dead_code,
    optimize.drop_needless_masks,
    optimize.remove_dead_code,
    pressure.relieve,
    optimize.hoist_invariants,
)


def compile_module(
    text: str, profile: Profile, dump: Dump | None = None, each: Mapper = map, kept: str = ""
) -> Executable:
    """Compile every kernel. Only primitives and subroutines may still be called.

    The result keeps the text for specialising, or else ``kept``.
    """
    file = parser.source_file(text)
    try:
        module = parser.parse(text)
        constants = ConstantData(module)
        kernels = [*each(lambda k: _kernel(module, constants, k, profile, dump), module.kernels)]
    except llvm.UnsupportedError as error:
        place = error.location or file
        message = f"{place}: error: {error} is not supported on this device"
        raise BuildError(ErrorCode.BUILD_PROGRAM_FAILURE, message) from None
    except RecursionError:
        message = f"{file}: error: control flow is nested too deeply"
        raise BuildError(ErrorCode.BUILD_PROGRAM_FAILURE, message) from None
    data, relocations = bytes(constants.data), tuple(constants.relocations)
    packed = zlib.compress((kept or text).encode())
    return Executable(tuple(kernels), data, relocations, packed, (), constants.alignment)


def specialise(
    text: str, kernel: str, shape: LaunchShape, profile: Profile, dump: Dump | None = None
) -> Kernel | None:
    """Compile one kernel for the launches that a shape covers, or return None if nothing is gained.

    The result uses the constant data that `compile_module` made of the same text.
    """
    from vc4rt.compiler.backend.specialised import compile_tiles  # only this needs numpy

    module = parser.parse(text)
    (chosen,) = (each for each in module.kernels if each.name == kernel)
    constants = ConstantData(module)
    lowering = KernelLowering(module, constants, chosen, None)
    described = _signature(lowering, profile)
    if not (lowering.uses_printf or lowering.waiting_loops) and (
        tiled := compile_tiles(lowering, described, shape, Inspector(dump))
    ):
        return tiled
    if shape.local_size is None or signature.group_size(chosen):
        return None
    return _kernel(module, constants, chosen, profile, dump, padded(shape.local_size, 1))


def _signature(lowering: KernelLowering, profile: Profile, private_bytes: int = 0) -> Signature:
    kernel = lowering.kernel
    return Signature(
        name=kernel.name,
        parameters=signature.parameters(kernel, lowering.accesses),
        max_work_group_size=profile.max_work_group_size,
        required_work_group_size=signature.group_size(kernel),
        attributes=signature.attributes(kernel),
        local_bytes=lowering.placement.local.bytes,
        private_bytes=private_bytes,
        preferred_multiple=min(LANES, profile.max_work_group_size),
    )


def _kernel(
    module: llvm.Module,
    constants: ConstantData,
    kernel: llvm.Kernel,
    profile: Profile,
    dump: Dump | None,
    group: tuple[int, int, int] | None = None,
) -> Kernel:
    lowering = KernelLowering(module, constants, kernel, group or signature.group_size(kernel))
    stale, stale_if_aliased = map(lowering.ordering.stale_loads, (False, True))
    code = _code(lowering.lower(stale), dump)
    aliased = _code(lowering.lower(stale_if_aliased), None) if stale_if_aliased != stale else None
    local = lowering.placement.local
    hints = Hints(
        roles(kernel, lowering.flow, lowering.accesses),
        not all(map(_is_in_library, lowering.flow.loops)),
        lowering.uses_barriers,
    )
    return Kernel(
        _signature(lowering, profile, code.frame_bytes // LANES),
        code,
        aliased,
        cooperative=lowering.cooperative,
        local_in_vpm=lowering.cooperative and bool(local.in_vpm),
        uses_atomics=lowering.uses_atomics,
        uses_printf=lowering.uses_printf,
        # A tile runs in lockstep, where one work-item could wait for another for ever.
        hints=None if lowering.waiting_loops else hints,
        local_alignment=local.alignment,
        ram_local_bytes=local.second_bytes,
        ram_local_words=local.second_words,
    )


def _is_in_library(loop: Loop) -> bool:
    """Such a loop is short: it runs over a vector's elements, or the channels of a pixel."""
    branches = (loop.blocks[source].body[-1] for source, _ in loop.exits())
    return any(branch.location and branch.location.builtin for branch in branches)


def _code(lowered: Lowered, dump: Dump | None) -> Code:
    inspect = Inspector(dump)
    inspect.body("lower", lowered.body)
    for run in _PASSES:
        run(lowered.body)
        inspect.body(run.__name__, lowered.body)
    return compile_body(lowered.body, lowered.private_bytes, inspect)
