"""What it takes to be a good guest in someone else's process."""

from __future__ import annotations

import gc
import io
import sys
import threading
from collections import deque

from vc4rt import Event
from vc4rt.icd.shim import Shim


def complain(message: object) -> None:
    """C gets only a code, so what has no other way to the user goes here."""
    if sys.stderr is not None:
        print(f"vc4rt: {message}", file=sys.stderr, flush=True)


def join_threads() -> None:
    """Do as Python does at its exit, which a C program never reaches."""
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.main_thread():
            thread.join()


class StandardOutput(io.TextIOBase):
    """Sends a kernel's printf through C's stdout, to keep it in order with the host's own."""

    def __init__(self, shim: Shim) -> None:
        self._write = shim.write_output

    def write(self, text: str) -> int:
        data = text.encode("utf-8", "surrogateescape")
        self._write(data, len(data))
        return len(text)


class PendingTransfers:
    """The commands that use a Python host's memory while it goes on.

    PyOpenCL waits for such a command when its event becomes garbage, and then frees the memory.
    A thread of the runtime cannot wait for itself. So while there is such a command, a collection
    is given nothing to collect unless it starts on a thread that has enqueued one.
    """

    def __init__(self) -> None:
        self._events: deque[Event] = deque()
        self._enqueuing_threads: set[int] = set()
        self._frozen = False
        gc.callbacks.append(self._guard)

    def add(self, event: Event, thread: int) -> None:
        if not self._events:
            self._enqueuing_threads.clear()
        self._enqueuing_threads.add(thread)
        self._events.append(event)

    def forget_ended(self) -> None:
        while self._events and self._events[0].status <= 0:
            self._events.popleft()

    def _guard(self, phase: str, details: object) -> None:
        if phase == "start" and self._events:
            self._frozen = threading.get_ident() not in self._enqueuing_threads
            if self._frozen:
                gc.freeze()
        elif self._frozen:
            self._frozen = False
            gc.unfreeze()
