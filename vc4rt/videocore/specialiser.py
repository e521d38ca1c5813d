"""Has the compiler specialise kernels in the background, and remembers the results."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Hashable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum

from vc4rt import compiler, log
from vc4rt.errors import Error, ErrorCode
from vc4rt.profiles import Profile
from vc4rt.qpu.executable import Kernel
from vc4rt.qpu.shape import LaunchShape

_MOST_BYTES = 16 << 20
_ENTRY_BYTES = 16 << 10  # about what the objects around a kernel's code take


class Mode(StrEnum):
    AUTO = "auto"
    ALWAYS = "always"
    NEVER = "never"

    @classmethod
    def chosen(cls) -> Mode:
        name = os.environ.get("VC4RT_SPECIALISE") or cls.AUTO
        if name not in list(cls):
            message = f"VC4RT_SPECIALISE must be auto, always or never, not {name!r}"
            raise Error(ErrorCode.INVALID_VALUE, message)
        return cls(name)


@dataclass(eq=False)
class Compilation:
    """Its result is the kernel, or None to keep the general code."""

    key: Hashable
    result: Future[Kernel | None] = field(default_factory=Future)
    cancelled: threading.Event = field(default_factory=threading.Event)
    waiters: int = 0


class Specialiser:
    """Any thread may call it. Launches that want the same code share one compilation."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self._lock = threading.Lock()
        self._finished: OrderedDict[Hashable, Compilation] = OrderedDict()  # oldest use first
        self._finished_bytes = 0
        self._running: dict[Hashable, Compilation] = {}
        self._threads: dict[threading.Thread, Compilation] = {}

    def request(self, text: bytes, digest: str, kernel: str, shape: LaunchShape) -> Compilation:
        """``digest`` stands for the text. Pass the result to `release` once it is not needed."""
        key = digest, kernel, shape
        with self._lock:
            if compilation := self._finished.get(key):
                self._finished.move_to_end(key)
            elif not (compilation := self._running.get(key)):
                compilation = Compilation(key)
                arguments = compilation, text, kernel, shape
                thread = threading.Thread(None, self._run, "vc4rt", arguments, daemon=True)
                thread.start()
                self._running[key] = self._threads[thread] = compilation
            compilation.waiters += 1
        return compilation

    def release(self, compilation: Compilation) -> None:
        """A compilation stops when its last waiter has given up."""
        with self._lock:
            compilation.waiters -= 1
            if not compilation.waiters and self._running.get(compilation.key) is compilation:
                del self._running[compilation.key]
                compilation.cancelled.set()

    def close(self) -> None:
        """Stop all compilations, and wait until their processes have gone."""
        with self._lock:
            threads = self._threads.copy()
        for compilation in threads.values():
            compilation.cancelled.set()
        for thread in threads:
            thread.join()

    def _run(self, compilation: Compilation, text: bytes, kernel: str, shape: LaunchShape) -> None:
        made, failure = None, None
        try:
            made = compiler.specialise(text, kernel, shape, self.profile, compilation.cancelled)
        except Exception as error:
            if not compilation.cancelled.is_set():
                failure = error
                with suppress(Exception):  # a broken log handler must not leave launches waiting
                    log.warning("specialising_failed", kernel=kernel, error=str(error))
        with self._lock:
            if failure and os.environ.get("VC4RT_VERIFY", "") not in ("", "0"):
                compilation.result.set_exception(failure)
            else:
                compilation.result.set_result(made)
            del self._threads[threading.current_thread()]
            if self._running.get(compilation.key) is compilation:
                self._remember(self._running.pop(compilation.key))

    def _remember(self, compilation: Compilation) -> None:
        self._finished[compilation.key] = compilation
        self._finished_bytes += _size(compilation)
        while self._finished_bytes > _MOST_BYTES:
            self._finished_bytes -= _size(self._finished.popitem(last=False)[1])


def _size(compilation: Compilation) -> int:
    kernel = None if compilation.result.exception() else compilation.result.result()
    codes = filter(None, (kernel.code, kernel.aliased_code)) if kernel else ()
    return _ENTRY_BYTES + sum(len(code.instructions) + len(code.source_map) for code in codes)
