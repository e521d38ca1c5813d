"""Inline every call into the kernels, and run LLVM's optimiser as suits a QPU.

Our own passes edit the model in `vc4rt.compiler.llvm`, and LLVM's run between them.
"""

from __future__ import annotations

from collections.abc import Container

import llvmlite.binding as llvm

from vc4rt.compiler import primitives
from vc4rt.compiler.diagnostics import ProgramError
from vc4rt.compiler.frontend import native
from vc4rt.compiler.frontend.passes import (
    attributes,
    barrier_loops,
    spin_locks,
    subroutines,
    unrolling,
    unspecified,
)
from vc4rt.compiler.llvm.module import Module
from vc4rt.compiler.llvm.parser import parse

_ARRAY_GAIN = 3000  # instructions that unrolling may add for each array that it frees
_MOST_BLOCKS = 1200  # in a kernel; the full optimiser takes time in the square of their number


def keep_only(module: llvm.ModuleRef, names: Container[str]) -> None:
    """Remove all that these kernels and variables do not reach."""
    for function in module.functions:
        if not function.is_declaration:
            function.linkage = "external" if function.name in names else "internal"
    for variable in module.global_variables:
        if variable.name in ("llvm.used", "llvm.compiler.used", "llvm.global.annotations"):
            variable.name = "vc4.unused"  # or it would keep what it lists
        if not variable.is_declaration and not variable.name.startswith("llvm."):
            # LLVM reads a weak one's value, but neither drops, splits, merges nor realigns it.
            variable.linkage = "weak_odr" if variable.name in names else "internal"
    _run(module, "global_dead_code_eliminate")


def optimise(module: llvm.ModuleRef, reduce_strength: bool) -> str:
    """Take a complete program. Return its text with only kernels and subroutines left."""
    parsed = _parse(_text_after(module, "sroa"))  # what an unset variable holds now shows as undef
    parsed.preamble.pop("source_filename", None)  # a scratch file, new for each build
    attributes.replace(parsed)
    unspecified.confine(parsed)
    subroutines.outline(parsed)
    module = inline(parsed)
    if parsed.calls({"barrier"}) or unrolling.has_hints(parsed):
        parsed = _parse(str(module))
        unrolling.limit_hints(parsed)
        barrier_loops.separate(parsed)
        module = native.from_model(parsed)
    if was_huge := _is_huge(module):  # the time that these take is linear in a function's size
        _run(module, "sroa", "sccp", "simplify_cfg", "aggressive_dce")
    if was_huge and _is_huge(module):
        text, reduce_strength = str(module), False
    else:
        text = _simplified(module)
        if "alloca" in text:  # here and below, a quick look that often saves parsing
            module, text = _with_arrays_in_registers(module, text)
    last = []
    if any(word in text for word in ("freeze", "atom", "cmpxchg", "volatile")):
        parsed = _parse(text)
        unspecified.remove_freezes(parsed)
        last += ["sroa"] * spin_locks.move_releases_inside(parsed)
        module = native.from_model(parsed)
    # A QPU has no 32-bit multiply, so addresses are stepped through loops by adding.
    return _text_after(module, *last, *["loop_strength_reduce"] * reduce_strength)


def _is_huge(module: llvm.ModuleRef) -> bool:
    return any(sum(1 for _ in function.blocks) > _MOST_BLOCKS for function in module.functions)


def inline(parsed: Module) -> llvm.ModuleRef:
    """Take a module whose attributes have been replaced."""
    module = native.from_model(parsed)
    _run(module, "simplify_cfg", "always_inliner", "global_dead_code_eliminate")
    for function in module.functions:
        stays = function.is_declaration or function.name.endswith(subroutines.SUFFIX)
        if not stays and not parsed.functions[function.name].is_kernel:
            name = primitives.source_name(function.name)
            raise ProgramError(
                f"error: '{name}' is called through a pointer, or with other types than it has"
            )
    return module


def _with_arrays_in_registers(module: llvm.ModuleRef, text: str) -> tuple[llvm.ModuleRef, str]:
    """Try unrolling the loops over small private arrays, and keep the result if that pays."""
    parsed = _parse(text)
    arrays, size = _measure(parsed)
    if not unrolling.mark_array_loops(parsed):
        return module, text
    unrolled = native.from_model(parsed)
    unrolled_text = _simplified(unrolled)
    arrays_left, unrolled_size = _measure(_parse(unrolled_text))
    pays = arrays_left < arrays and unrolled_size - size < (arrays - arrays_left) * _ARRAY_GAIN
    return (unrolled, unrolled_text) if pays else (module, text)


def _parse(text: str) -> Module:
    return parse(text, locations=False)


def _measure(module: Module) -> tuple[int, int]:
    """Count the private variables that are in memory, and the instructions."""
    opcodes = [made.opcode for kernel in module.kernels for made in kernel.instructions()]
    return opcodes.count("alloca"), len(opcodes) - opcodes.count("freeze")


def _run(module: llvm.ModuleRef, *names: str) -> None:
    manager = llvm.create_new_module_pass_manager()
    for name in names:
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, _pass_builder())


def _text_after(module: llvm.ModuleRef, *names: str) -> str:
    _run(module, *names)
    return str(module)


def _simplified(module: llvm.ModuleRef) -> str:
    builder = _pass_builder()
    builder.getModulePassManager().run(module, builder)
    return str(module)


def _pass_builder() -> llvm.PassBuilder:
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
    tuning.loop_unrolling = True
    return llvm.create_pass_builder(None, tuning)  # no target: every instruction costs the same
