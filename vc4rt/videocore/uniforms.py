"""Turns a launch layout into the bytes of its uniform streams."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from vc4rt.plugins.contracts import Bytes
from vc4rt.qpu.launch import Assignment


class Layout(Protocol):
    """What the layouts of `vc4rt.qpu.launch` and `vc4rt.qpu.vc4c` have in common."""

    units: int
    qpus: int
    stream_bytes: int
    report_at: int  # behind the streams
    report_bytes: int  # 0 if the code leaves no token
    metered: bool
    workspace_bytes: int

    def streams(
        self, assignment: Assignment, arguments: Sequence[int], token: int
    ) -> list[list[int]]: ...


class UniformTable:
    """A dispatch's streams and blank report, with gaps for what differs between launches."""

    def __init__(self, layout: Layout, assignment: Assignment, words: int) -> None:
        # No uniform is negative, so ~i marks wherever word i lands. The token is the last.
        streams = layout.streams(assignment, [~i for i in range(words)], ~words)
        flat = np.zeros((layout.report_at + layout.report_bytes) // 4, np.int64)
        rows = flat[: layout.report_at // 4].reshape(layout.qpus, -1)
        rows[: len(streams), : len(streams[0])] = streams
        self._gaps = np.flatnonzero(flat < 0)
        self._sources = ~flat[self._gaps].astype(np.intp)
        self._words = flat.astype("<u4")
        self._bytes = self._words.view(np.uint8)
        self._filling = b""
        start, step = assignment.workspace, layout.stream_bytes
        self.addresses = tuple(range(start, start + len(streams) * step, step))

    def fill(self, arguments: bytes, token: bytes) -> Bytes:
        """Return the bytes for the start of the workspace. They last until the next call."""
        if (filling := arguments + token) != self._filling:
            self._words[self._gaps] = np.frombuffer(filling, "<u4")[self._sources]
            self._filling = filling
        return self._bytes
