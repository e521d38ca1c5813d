"""Read a SPIR-V kernel module into LLVM IR text.

`words` splits the bytes into instructions. `module` reads what stands outside functions, and
`body` keeps the state of one function while `arithmetic`, `memory`, `control` and `calls`
translate its instructions. Checking the operands' types is left to LLVM's parser and verifier.
"""

from __future__ import annotations

from vc4rt.compiler.diagnostics import MalformedError
from vc4rt.compiler.frontend.spirv import arithmetic, calls, control, memory
from vc4rt.compiler.frontend.spirv.body import Body
from vc4rt.compiler.frontend.spirv.kernels import kernel_text
from vc4rt.compiler.frontend.spirv.module import Module
from vc4rt.compiler.frontend.spirv.words import instructions

_HANDLERS = {**arithmetic.handles, **memory.handles, **control.handles, **calls.handles}


def translate(data: bytes) -> str:
    """Raise `MalformedError` for a broken module, `ProgramError` for one that asks too much."""
    try:
        module = Module(instructions(data))
        bodies = [Body(module, each).translate(_HANDLERS) for each in module.functions.values()]
        kernels = [kernel_text(module, name, each) for name, each in module.entry_points.items()]
    except ValueError as error:
        raise MalformedError(f"the program is not valid SPIR-V: {error}") from None
    return "\n".join([*module.lines, *kernels, *bodies, *module.declarations(), ""])
