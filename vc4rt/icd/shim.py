"""Python's view of ``shim.c``: the functions that it lends us, and a call in its queue."""

from __future__ import annotations

import ctypes
from ctypes import CFUNCTYPE, PYFUNCTYPE, c_char_p, c_int32, c_size_t, c_void_p
from typing import ClassVar

from vc4rt.icd.table import ENTRIES

STOP_WORK = len(ENTRIES)  # the call that the shim itself makes, when exit begins

Call = ctypes.c_uint64 * 16  # the entry, the calling thread and the arguments


class Shim(ctypes.Structure):
    """Only the functions that may take a while give up the GIL."""

    _fields_: ClassVar = [
        ("embedded", c_size_t),  # the shim started the interpreter
        ("bell", c_size_t),  # a descriptor that is readable while a call waits unheard
        ("dispatch", c_void_p),
        ("entries", ctypes.POINTER(c_void_p)),
        ("open_queue", PYFUNCTYPE(None)),
        ("close_queue", PYFUNCTYPE(None)),
        ("take", PYFUNCTYPE(c_void_p)),
        ("answer", PYFUNCTYPE(None, c_void_p, c_size_t, c_int32)),
        ("answer_and_take", CFUNCTYPE(c_void_p, c_void_p, c_size_t, c_int32)),
        ("stop_listening", PYFUNCTYPE(None)),
        ("write_output", CFUNCTYPE(None, c_char_p, c_size_t)),
    ]
