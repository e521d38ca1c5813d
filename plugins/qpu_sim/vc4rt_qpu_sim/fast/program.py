"""What a process remembers about one piece of code: its translations, and when to make more."""

from __future__ import annotations

import ctypes
import os
import threading
from concurrent.futures import Future, wait
from functools import cached_property, lru_cache, partial

import numpy as np

from vc4rt import log
from vc4rt.cache import digest
from vc4rt.errors import Error
from vc4rt.qpu.activity import Counts
from vc4rt.qpu.isa import INSTRUCTION_BYTES
from vc4rt_qpu_sim.fast import toolchain, translator
from vc4rt_qpu_sim.fast.counts import report_type
from vc4rt_qpu_sim.fast.runtime import LIBRARIES, in_background

# Translating an instruction costs about as much as interpreting it 50,000 times.
_WORTH_TRANSLATING = 1_000_000  # instructions interpreted since the last try, in all launches
_HOT = 1000  # executions of a block of a long program, as a share of those instructions allows
_UNITS_LIMIT = 16  # each holds a file descriptor
_PROGRAMS_KEPT = 64


class Program:
    def __init__(self, code: bytes) -> None:
        self.code = code
        self.length = len(code) // INSTRUCTION_BYTES
        self.new_report = report_type(self.length)
        self.table: ctypes.Array[ctypes.c_void_p] | None = None  # a translation for each index
        self.interpreted = 0
        self.searched_disk = False
        self.translating: Future[None] | None = None
        self._libraries: list[ctypes.CDLL] = []
        self._lock = threading.Lock()

    @property
    def wants_translation(self) -> bool:
        return (
            self.interpreted >= _WORTH_TRANSLATING
            and not self.translating
            and len(self._libraries) < _UNITS_LIMIT
        )

    def load_from_disk(self) -> None:
        with self._lock:
            if not self.searched_disk:
                for _ in range(_UNITS_LIMIT):
                    if (image := LIBRARIES.get(self._next_key())) is None or not self._add(image):
                        break
                self.searched_disk = True

    def start_translating(self, executions: Counts) -> None:
        """``executions`` are those of each instruction in some launch of this code."""
        with self._lock:
            if self.wants_translation:
                self.translating = in_background(partial(self._translate_hottest, executions))

    def settle(self, seconds: float) -> bool:
        """Return whether no translation is under way, having waited at most this long for one."""
        if (translating := self.translating) and wait([translating], seconds).done:
            self.interpreted = 0
            self.translating = None
            translating.result()
        return not self.translating

    def translate(self, starts: list[int]) -> None:
        """Translate the blocks that start at these indexes, now."""
        image = toolchain.compile_library(translator.source(self.blocks, starts))
        LIBRARIES.put(self._next_key(), image)
        self._add(image)

    @cached_property
    def blocks(self) -> translator.Blocks:
        return translator.Blocks(self.code)

    def _translate_hottest(self, executions: Counts) -> None:
        least = _HOT * executions.sum() // max(self.interpreted, executions.sum())
        if self.table is not None:
            done = np.frombuffer(memoryview(self.table), np.uintp)[self.blocks.starts] != 0
            executions = np.where(np.repeat(done, self.blocks.sizes), -1, executions)
        # Blocks that have not run yet come along if there is room for all of them.
        whole = self.length <= translator.UNIT_INSTRUCTIONS
        if starts := self.blocks.hottest(executions, 0 if whole else max(least, 1)):
            try:
                self.translate(starts)
            except Error as error:
                _warn(error)

    def _add(self, image: bytes) -> bool:
        try:
            library = toolchain.load_library(image)
        except Error as error:
            _warn(error)
            return False
        self._libraries.append(library)
        if self.table is None:
            self.table = (ctypes.c_void_p * self.length)()
        library.vc4rt_install(self.table)
        return True

    def _next_key(self) -> str:
        return digest(toolchain.version(), self.code, str(len(self._libraries)))


def _warn(error: Error) -> None:
    log.warning("interpreting, not translating", cause=error.message)


program_for = lru_cache(_PROGRAMS_KEPT)(Program)
os.register_at_fork(after_in_child=program_for.cache_clear)  # a child has none of our threads
