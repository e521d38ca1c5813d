"""What the runtime tells the plugins that watch it. Ids count up from 1 within a context."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from vc4rt.constants import CommandType
from vc4rt.errors import Error
from vc4rt.plugins.contracts import Bytes, Counters

# The last reference was released, the handle was garbage, it was garbage with a `retain` that no
# `release` had matched, or the context closed over it.
Deletion = Literal["released", "dropped", "retained", "closed"]


class Origin(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


# For callers whose own stack is on another thread.
CALLER: ContextVar[Origin | None] = ContextVar("vc4rt_caller", default=None)
_OUR_FILES = (f"{Path(__file__).parents[1]}{os.sep}", contextlib.__file__)


def find_origin() -> Origin:
    """Return the innermost line on the stack that is not vc4rt's."""
    if origin := CALLER.get():
        return origin
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_OUR_FILES):
        frame = frame.f_back
    return Origin(frame.f_code.co_filename, frame.f_lineno)


class Box(NamedTuple):
    """Bytes in ``slices`` of ``rows`` of ``width``. A plain range is a box of one row."""

    start: int
    width: int
    rows: int = 1
    slices: int = 1
    row_pitch: int = 0
    slice_pitch: int = 0

    @property
    def size(self) -> int:
        return self.width * self.rows * self.slices

    @property
    def end(self) -> int:
        last_row = (self.slices - 1) * self.slice_pitch + (self.rows - 1) * self.row_pitch
        return self.start + last_row + self.width

    def moved(self, offset: int) -> Box:
        return self._replace(start=self.start + offset)

    def row_starts(self) -> Iterator[int]:
        for z in range(self.slices):
            for y in range(self.rows):
                yield self.start + z * self.slice_pitch + y * self.row_pitch

    def select(self, data: Bytes) -> Bytes:
        """Return a 3-D view of this box in ``data``, which must reach to its end."""
        shape = (self.slices, self.rows, self.width)
        # A pitch that is never stepped over may be any size.
        strides = (self.slice_pitch * (self.slices > 1), self.row_pitch * (self.rows > 1), 1)
        return as_strided(data[self.start :], shape, strides)

    def overlaps(self, other: Box) -> bool:
        if self.end <= other.start or other.end <= self.start:
            return False
        # numpy solves this exactly from the strides, and never touches the imaginary bytes.
        space = as_strided(np.empty(1, np.uint8), (max(self.end, other.end),), (1,))
        return bool(np.shares_memory(self.select(space), other.select(space)))


class Access(NamedTuple):
    """Bytes that a command may touch, counted from the start of the buffer ``allocation``."""

    buffer: int  # as the user named it: perhaps a sub-buffer or an image
    allocation: int
    box: Box
    reads: bool
    writes: bool
    noun: str = "buffer"  # or "image": what ``buffer`` is


@dataclass(frozen=True, eq=False)
class CommandInfo:
    """A command, or a user event. A map's access lasts until the unmap that names it."""

    id: int  # its event's
    type: CommandType
    label: str  # a kernel's name, or else the type in lower case
    queue: int | None
    in_order: bool
    wait_for: tuple[int, ...]
    accesses: tuple[Access, ...]
    origin: Origin
    unmaps: int | None = None  # the id of the map command

    @property
    def is_map(self) -> bool:
        return self.type in (CommandType.MAP_BUFFER, CommandType.MAP_IMAGE)


class Times(NamedTuple):
    """Nanoseconds on the device's clock."""

    queued: int
    submit: int
    start: int
    end: int


@dataclass(frozen=True)
class Outcome:
    error: Error | None
    times: Times | None  # None if it never started, as a user event never does
    counters: Counters


@dataclass(frozen=True, eq=False)
class ObjectInfo:
    id: int
    type: str  # the C type, such as "cl_mem"
    origin: Origin
    handle: Callable[[], object | None]  # a weak reference to the public object


@dataclass(frozen=True)
class LiveObject:
    id: int
    type: str
    reference_count: int  # 0 if only commands or children keep it
    origin: Origin
    handle: object

    def __str__(self) -> str:
        return f"{self.type} {self.id} (count {self.reference_count}), made at {self.origin}"
