"""Read a SPIR-V kernel module into LLVM IR text.

`words` splits the bytes into instructions. `module` reads what stands outside functions, and
`body` keeps the state of one function while `arithmetic`, `memory`, `control`, `calls` and
`images` translate its instructions. LLVM's parser and verifier check the operands' types.
"""

from __future__ import annotations

from vc4rt.compiler.diagnostics import MalformedError
from vc4rt.compiler.frontend.spirv import arithmetic, calls, control, images, memory
from vc4rt.compiler.frontend.spirv.body import Body
from vc4rt.compiler.frontend.spirv.kernels import kernel_text
from vc4rt.compiler.frontend.spirv.module import Module
from vc4rt.compiler.frontend.spirv.words import generator, instructions

_HANDLERS = arithmetic.handles | memory.handles | control.handles | calls.handles | images.handles
_LLVM_WRITER, _LAST_FAULTY_VERSION = 43, 22
_WRONG_SIGNS = (
    "warning: this module is from LLVM's own SPIR-V writer, which can lose the sign of the "
    "argument of convert_int, convert_char_sat and the like; make it with "
    "'clang -target spir -emit-llvm' and llvm-spirv, or build that bitcode itself\n"
)


def warning(data: bytes) -> str:
    """Return what the build log should say of a module that has been translated."""
    doubtful = ("UConvert", "SConvert", "SatConvertSToU", "SatConvertUToS")
    if not _is_from_faulty_writer(data):
        return ""
    return _WRONG_SIGNS * any(each.name in doubtful for each in instructions(data))


def _is_from_faulty_writer(data: bytes) -> bool:
    tool, version = generator(data)
    return tool == _LLVM_WRITER and version <= _LAST_FAULTY_VERSION


def translate(data: bytes) -> str:
    """Raise `MalformedError` for a broken module, `ProgramError` for one that asks too much."""
    try:
        module = Module(instructions(data), _is_from_faulty_writer(data))
        bodies = [Body(module, each).translate(_HANDLERS) for each in module.functions.values()]
        kernels = [kernel_text(module, name, each) for name, each in module.entry_points.items()]
    except ValueError as error:
        raise MalformedError(f"the program is not valid SPIR-V: {error}") from None
    return "\n".join([*module.lines, *kernels, *bodies, *module.declarations(), ""])
