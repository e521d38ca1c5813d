"""Turns a launch layout into the bytes of its uniform streams."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from vc4rt.plugins.contracts import Bytes


class Layout(Protocol):
    """What the layouts of `vc4rt.qpu.launch` and `vc4rt.qpu.vc4c` have in common."""

    units: int
    qpus: int
    stream_bytes: int
    workspace_bytes: int

    def streams(
        self, units: range, arguments: Sequence[int], workspace: int, data: int, printf: int
    ) -> list[list[int]]: ...


class UniformTable:
    """The streams of one dispatch, with gaps for the arguments, so that launches can share it."""

    def __init__(
        self, layout: Layout, units: range, words: int, workspace: int, data: int, printf: int
    ) -> None:
        # No uniform is negative, so ~i marks wherever argument word i lands.
        streams = layout.streams(units, [~i for i in range(words)], workspace, data, printf)
        marked = np.zeros((len(streams), layout.stream_bytes // 4), np.int64)
        marked[:, : len(streams[0])] = streams
        flat = marked.ravel()
        self._gaps = np.flatnonzero(flat < 0)
        self._sources = ~flat[self._gaps].astype(np.intp)
        self._words = flat.astype("<u4")
        self._bytes = self._words.view(np.uint8)
        self._arguments = b""
        self.addresses = tuple(workspace + i * layout.stream_bytes for i in range(len(streams)))

    def fill(self, arguments: bytes) -> Bytes:
        """Return the bytes for the start of the workspace. They last until the next call."""
        if arguments != self._arguments:
            self._words[self._gaps] = np.frombuffer(arguments, "<u4")[self._sources]
            self._arguments = arguments
        return self._bytes
