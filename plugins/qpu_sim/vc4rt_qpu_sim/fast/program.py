"""What a process remembers about one piece of code: its steps, and when to translate them."""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cached_property, lru_cache, partial

from vc4rt import log
from vc4rt.cache import digest
from vc4rt.errors import Error
from vc4rt.qpu.activity import Counts
from vc4rt.qpu.isa import INSTRUCTION_BYTES
from vc4rt_qpu_sim.fast import toolchain, translator
from vc4rt_qpu_sim.fast.blocks import FRAGMENT_COST, Blocks
from vc4rt_qpu_sim.fast.counts import report_type
from vc4rt_qpu_sim.fast.decoded import Decoded
from vc4rt_qpu_sim.fast.runtime import LIBRARIES, Runtime, in_background

# A launch this long is likely to be repeated, so its code gets one fragment on credit. That must
# hold the unrolled loop of a specialised kernel.
_LONG_LAUNCH = 2_000_000  # instructions
_CREDIT = 10 * FRAGMENT_COST
_FIRST_TRY = 2 * FRAGMENT_COST
_FRAGMENT_SECONDS = 30  # LLVM has been seen to loop for ever on odd code
_FRAGMENTS_LIMIT = 16  # each holds a file descriptor
_PROGRAMS_KEPT = 64


class Program:
    def __init__(self, code: bytes) -> None:
        self.code = code
        self.length = len(code) // INSTRUCTION_BYTES
        self.new_report = report_type(self.length)
        self.decoded: Decoded | None = None
        self.interpreted = 0  # instructions, in all launches, of what is still untranslated
        self._next_try = _FIRST_TRY
        self._has_credit = True
        self._gave_up = False
        self._searched_disk = False
        self._task: Future[None] | None = None
        self._libraries: list[ctypes.CDLL] = []
        self._lock = threading.Lock()

    def decode(self, native: Runtime) -> Decoded:
        with self._lock:
            self.decoded = self.decoded or Decoded(self.code, native)
            return self.decoded

    def improve(self, interpreted: int, executions: Callable[[], Counts]) -> bool:
        """Start to translate if that pays, going by what one launch has run so far.

        Return whether this is on credit.
        """
        with self._lock:
            if self._gave_up or not self.settle(0) or len(self._libraries) == _FRAGMENTS_LIMIT:
                return False
            on_credit = self._has_credit and interpreted >= _LONG_LAUNCH
            if on_credit or self.interpreted >= self._next_try:
                self._has_credit &= not on_credit
                expected = self.interpreted + on_credit * _CREDIT
                self._task = in_background(partial(self._add_fragment, executions(), expected))
            elif not self._searched_disk:
                self._task = in_background(self._load_from_disk)
            return on_credit

    def settle(self, seconds: float) -> bool:
        """Return whether no translation is under way, having waited at most this long for one."""
        task = self._task
        if task and not task.done() and not (seconds > 0 and wait([task], seconds).done):
            return False
        if task and (error := task.exception()):
            self._task = None
            raise error
        return True

    def translate(self, starts: list[int]) -> None:
        """Translate the blocks that start at these indexes, now."""
        assert self.decoded
        source = translator.source(self.decoded, self.blocks, starts)
        image = toolchain.compile_library(source, _FRAGMENT_SECONDS)
        LIBRARIES.put(self._next_key(), image)
        self._install(image)

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks(self.code)

    def _add_fragment(self, executions: Counts, expected: int) -> None:
        assert self.decoded
        if not self._searched_disk:
            self._load_from_disk()
            if self._libraries:
                return
        translated = self.decoded.translations != 0
        starts, left = self.blocks.worth_translating(executions, translated, expected)
        self._next_try = max(_FIRST_TRY, self.interpreted * 3 // 2)
        if not starts:
            return
        try:
            self.translate(starts)
        except Error as error:
            self._gave_up = True
            log.warning("translation_failed", cause=error.message)
        else:
            self.interpreted, self._next_try = int(self.interpreted * left), _FIRST_TRY

    def _load_from_disk(self) -> None:
        self._searched_disk = True
        with contextlib.suppress(Error):  # such a fragment is made again
            while len(self._libraries) < _FRAGMENTS_LIMIT and (
                image := LIBRARIES.get(self._next_key())
            ):
                self._install(image)
                self.interpreted = 0

    def _install(self, image: bytes) -> None:
        assert self.decoded
        library = toolchain.load_library(image)
        self._libraries.append(library)
        library.vc4rt_install(ctypes.c_void_p(self.decoded.translations.ctypes.data))
        self._has_credit = False

    def _next_key(self) -> str:
        return digest(toolchain.version(), self.code, str(len(self._libraries)))


program_for = lru_cache(_PROGRAMS_KEPT)(Program)
os.register_at_fork(after_in_child=program_for.cache_clear)  # a child has none of our threads
