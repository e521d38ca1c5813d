"""The native interpreter, made once for each host and loaded once in a process."""

from __future__ import annotations

import ctypes
from ctypes import c_bool, c_double, c_uint32, c_uint64, c_void_p
from functools import cache
from pathlib import Path

from vc4rt.cache import digest
from vc4rt_qpu_sim.fast import toolchain
from vc4rt_qpu_sim.fast.runtime import LIBRARIES
from vc4rt_qpu_sim.sanitizer.bytecode import CONSTANTS, ENUMS

_FILES = ("state.h", "races.c", "memory.c", "values.c", "groups.c", "interpreter.c")


class Library:
    """The entry points. Only the long ones drop the GIL."""

    def __init__(self) -> None:
        source = _source()
        if (image := LIBRARIES.get(key := digest(toolchain.version(), source))) is None:
            image = toolchain.compile_library(source)
            LIBRARIES.put(key, image)
        self._library = library = toolchain.load_library(image)
        quick, long = ctypes.PYFUNCTYPE, ctypes.CFUNCTYPE
        self.open = quick(c_void_p, c_void_p, c_bool)(("vc4rt_open_checker", library))
        self.check = long(c_uint32, c_void_p, c_double)(("vc4rt_check", library))
        self.findings = quick(c_uint32, c_void_p, c_void_p)(("vc4rt_findings", library))
        self.shadow_bytes = quick(c_uint64, c_void_p)(("vc4rt_shadow_bytes", library))
        footprint = long(c_uint64, c_void_p, c_uint32, c_uint32, c_void_p)
        self.footprint = footprint(("vc4rt_footprint", library))
        self.apply_stores = long(None, c_void_p, c_uint32, c_void_p)(
            ("vc4rt_apply_stores", library)
        )
        self.close = long(None, c_void_p)(("vc4rt_close_checker", library))


library = cache(Library)


def _source() -> str:
    """It shares the fast engine's floats, so that both take the same branches."""
    values = {f"{kind.__name__}_{item.name}": item.value for kind in ENUMS for item in kind}
    enumerators = ", ".join(f"{name} = {value}" for name, value in (values | CONSTANTS).items())
    parts = [f'#include "meaning.h"\n#include "host.h"\nenum {{{enumerators}}};']
    for name in _FILES:
        parts += f'#line 1 "{name}"', Path(__file__).with_name("native").joinpath(name).read_text()
    return "\n".join(parts)
