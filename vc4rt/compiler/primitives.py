"""The functions that the back end implements itself. The library supplies every other built-in."""

from __future__ import annotations

import functools
import re

# The QPU's own operations, for the library's use. The SFU's four are good to about 11 bits.
DECLARATIONS = """
#define __VC4_PURE __attribute__((const))
__VC4_PURE float __vc4_recip(float x);
__VC4_PURE float __vc4_rsqrt(float x);
__VC4_PURE float __vc4_exp2(float x);
__VC4_PURE float __vc4_log2(float x);
__VC4_PURE float __vc4_fmin(float a, float b);
__VC4_PURE float __vc4_fmax(float a, float b);
__VC4_PURE float __vc4_fminabs(float a, float b);
__VC4_PURE float __vc4_fmaxabs(float a, float b);
// These truncate even if their operands are constants, which LLVM would round to nearest.
__VC4_PURE float __vc4_fadd(float a, float b);
__VC4_PURE float __vc4_fsub(float a, float b);
__VC4_PURE float __vc4_fmul(float a, float b);
__VC4_PURE int __vc4_ftoi(float x);
__VC4_PURE unsigned __vc4_mul24(unsigned a, unsigned b);
"""
HARDWARE = frozenset(re.findall(r"__vc4_\w+", DECLARATIONS))
ANY_VALUE = "vc4.any."  # and a type: a value that LLVM cannot know, and the back end may choose
# A kernel's metadata that lists the arguments which choose how it works, such as a pixel format.
MODES = "vc4.modes"

WORK_ITEM = frozenset(
    {
        "get_work_dim",
        "get_global_size",
        "get_global_id",
        "get_local_size",
        "get_local_id",
        "get_num_groups",
        "get_group_id",
        "get_global_offset",
    }
)
FENCES = frozenset({"mem_fence", "read_mem_fence", "write_mem_fence"})
ATOMICS = frozenset(
    f"{prefix}_{operation}"
    for prefix in ("atomic", "atom")
    for operation in (
        "add",
        "sub",
        "xchg",
        "inc",
        "dec",
        "cmpxchg",
        "min",
        "max",
        "and",
        "or",
        "xor",
    )
)
_ALL = HARDWARE | WORK_ITEM | FENCES | ATOMICS | {"barrier", "printf"}


@functools.lru_cache(maxsize=4096)
def source_name(symbol: str) -> str:
    """Return the name that a function has in OpenCL C, given its mangled or plain symbol."""
    mangled = re.match(r"_Z(\d+)", symbol)
    return symbol[mangled.end() :][: int(mangled[1])] if mangled else symbol


def is_primitive(symbol: str) -> bool:
    return symbol.startswith("llvm.") or source_name(symbol) in _ALL
