"""The native interpreter and scheduler, made once for each host and loaded once in a process."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from ctypes import c_char_p, c_double, c_uint32, c_void_p
from functools import cache
from typing import TypeVar

from vc4rt.cache import Cache
from vc4rt_qpu_sim.fast import toolchain

T = TypeVar("T")

LIBRARIES = Cache("simulator", 64 << 20)
SOURCE = '#include "scheduler.c"'


class Runtime:
    """The entry points of native/scheduler.c. Only the long ones drop the GIL."""

    def __init__(self) -> None:
        if (image := LIBRARIES.get(toolchain.version())) is None:
            image = toolchain.compile_library(SOURCE)
            LIBRARIES.put(toolchain.version(), image)
        self._library = library = toolchain.load_library(image)
        opener = ctypes.PYFUNCTYPE(c_void_p, c_char_p, c_void_p, c_void_p, c_void_p)
        self.open = opener(("vc4rt_open", library))
        self.close = ctypes.PYFUNCTYPE(None, c_void_p)(("vc4rt_close", library))
        advancer = ctypes.CFUNCTYPE(c_uint32, c_void_p, c_double)
        self.advance = advancer(("vc4rt_advance", library))
        decoder = ctypes.CFUNCTYPE(None, c_char_p, c_uint32, c_void_p, c_void_p)
        self.decode = decoder(("vc4rt_decode", library))
        names = c_char_p.in_dll(library, "vc4rt_step_names").value or b""
        self.step_names = names.decode().split()


def in_background(function: Callable[[], T]) -> Future[T]:
    """Unlike an executor, this leaves no thread behind and works while the process exits."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    try:
        threading.Thread(target=run, name="vc4rt translator", daemon=False).start()
    except RuntimeError:  # no more threads are to be had
        run()
    return future


@cache
def _attempt() -> Future[Runtime]:
    return in_background(Runtime)


def runtime() -> Future[Runtime]:
    """Start loading the runtime, unless that is done or under way."""
    attempt = _attempt()
    if attempt.done() and attempt.exception():
        _attempt.cache_clear()
    return _attempt()


os.register_at_fork(after_in_child=_attempt.cache_clear)  # a child has none of our threads
