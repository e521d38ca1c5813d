"""OpenCL C's built-in functions, written in OpenCL C and instantiated on demand.

`symbols` reads a mangled name, `catalogue` finds its definition in the .cl files, and `exports`
wraps that definition under the name, once for each element if the arguments are vectors.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from vc4rt.compiler.frontend.builtins import catalogue, exports
from vc4rt.compiler.llvm.metadata import LIBRARY_FILE
from vc4rt.compiler.primitives import source_name

__all__ = ["is_builtin", "source_for"]

# The library's names hide neither clang's declarations of the built-ins nor a prelude's macros.
_PREFIX = "__vc4rt_"
# Only the exported functions have a line table, so all that they call is put down to them.
_HIDDEN = "static __attribute__((overloadable, nodebug))"


def is_builtin(symbol: str) -> bool:
    return exports.export(symbol, "") is not None


def source_for(symbols: Iterable[str]) -> str:
    """Return OpenCL C that defines those of `symbols` that are built-ins, and nothing else public.

    It expects the compiler's prelude, with `primitives.DECLARATIONS`, before it.
    """
    wrappers = []
    called = []
    for number, symbol in enumerate(sorted(set(symbols))):
        if export := exports.export(symbol, f"{source_name(symbol)}${number}"):
            wrappers.append(export.text)
            called.append(export.function)
    needed = catalogue.closure([*called, *catalogue.uses("\n".join(wrappers), static_only=True)])
    functions = [item for item in needed if item.is_function]
    text = "\n".join(
        [
            f'#line 1 "{LIBRARY_FILE}"',
            "#pragma OPENCL FP_CONTRACT OFF",
            *(item.text for item in needed if not item.is_function),
            *(f"{_HIDDEN} {item.header};" for item in functions),
            *(f"{_HIDDEN} {item.text}" for item in functions),
            *wrappers,
            "",
        ]
    )
    names = {item.name for item in needed}
    return re.sub(r"[\w$]+", lambda word: _PREFIX * (word[0] in names) + word[0], text)
