"""Reads, writes, copies and fills as jobs, so that large ones leave the loop and can be stopped."""

from __future__ import annotations

import time
from collections.abc import Generator, Iterable, Iterator
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from vc4rt.actors.command import NO_COUNTERS
from vc4rt.plugins.contracts import Bytes, Memory, SteppedMemory
from vc4rt.plugins.observations import Box

INLINE_BYTES = 1 << 20  # below this, copying costs about as much as a thread hop
_STEP_BYTES = 32 << 20  # large enough for memcpy to bypass the cache
_FILL_BYTES = 256 << 10  # small enough to stay in it

Steps = Iterator[None]  # does a part of the work for each item


class DistantMemory(SteppedMemory, Protocol):
    """Memory behind a link, where moving a row at a time through the host would be slow."""

    def copy_steps(
        self, source: Memory | Bytes, source_box: Box, target: Memory | Bytes, target_box: Box
    ) -> Steps: ...

    def fill_steps(self, offset: int, size: int, pattern: bytes) -> Steps: ...


class Transfer:
    __slots__ = ("_steps", "quick")
    counters = NO_COUNTERS
    output = ""

    def __init__(self, steps: Steps, size: int, memory: Memory) -> None:
        self._steps = steps
        # Memory that the host does not share is behind a driver, which may block.
        self.quick = size <= INLINE_BYTES and memory.view() is not None

    def advance(self, seconds: float) -> bool:
        deadline = time.perf_counter() + seconds
        return all(self.quick or time.perf_counter() < deadline for _ in self._steps)

    def close(self) -> None:
        self._steps = iter(())


def as_bytes(array: NDArray[Any]) -> Bytes:
    """The array's bytes in C order: in place if they lie so, and else a copy."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def read(memory: Memory, offset: int, into: NDArray[Any]) -> Steps:
    staged = into if into.flags.c_contiguous else np.empty(into.shape, into.dtype)
    target = as_bytes(staged)
    for start in range(0, len(target), _STEP_BYTES):
        if start:
            yield
        yield from _read(memory, offset + start, target[start : start + _STEP_BYTES])
    if staged is not into:
        into[...] = staged


def write(memory: Memory, offset: int, data: NDArray[Any]) -> Steps:
    source = as_bytes(data)
    for start in range(0, len(source), _STEP_BYTES):
        if start:
            yield
        yield from _write(memory, offset + start, source[start : start + _STEP_BYTES])


def fill(memory: Memory, offset: int, size: int, pattern: bytes) -> Steps:
    if hasattr(memory, "fill_steps"):
        yield from cast(DistantMemory, memory).fill_steps(offset, size, pattern)
        return
    block = np.frombuffer(pattern * (min(size, _FILL_BYTES) // len(pattern)), np.uint8)
    for start in range(0, size, _FILL_BYTES):
        if start:
            yield
        yield from _write(memory, offset + start, block[: size - start])


def packed(box: Box, start: int = 0) -> Box:
    """A box of the same shape that has no gaps."""
    return Box(start, box.width, box.rows, box.slices, box.width, box.width * box.rows)


def read_box(memory: Memory, box: Box, into: NDArray[Any]) -> Steps:
    """Read a box into an array of just its size."""
    if not _is_dense(box):
        yield from read_rect(memory, box, into, packed(box))
    elif into.flags.c_contiguous or (shared := _shaped_like(into, memory, box)) is None:
        yield from read(memory, box.start, into)
    else:
        yield from _assign(into, shared)


def write_box(memory: Memory, box: Box, data: NDArray[Any]) -> Steps:
    if not _is_dense(box):
        yield from write_rect(memory, box, data, packed(box))
    elif data.flags.c_contiguous or (shared := _shaped_like(data, memory, box)) is None:
        yield from write(memory, box.start, data)
    else:
        yield from _assign(shared, data)


def fill_box(memory: Memory, box: Box, pattern: bytes) -> Steps:
    if _is_dense(box):
        return fill(memory, box.start, box.size, pattern)
    row = np.frombuffer(pattern * (box.width // len(pattern)), np.uint8)
    return copy(row, Box(0, box.width, box.rows, box.slices), memory, box)  # its pitches are 0


def read_rect(memory: Memory, box: Box, into: NDArray[Any], host_box: Box) -> Steps:
    staged = as_bytes(into)
    yield from copy(memory, box, staged, host_box)
    if not into.flags.c_contiguous:
        into[...] = staged.view(into.dtype).reshape(into.shape)


def write_rect(memory: Memory, box: Box, data: NDArray[Any], host_box: Box) -> Steps:
    yield from copy(as_bytes(data), host_box, memory, box)


def copy(source: Memory | Bytes, source_box: Box, target: Memory | Bytes, target_box: Box) -> Steps:
    """Copy between boxes of one shape, in device or host memory."""
    if _is_dense(source_box) and _is_dense(target_box):
        source_box, target_box = (Box(box.start, box.size) for box in (source_box, target_box))
    for store in (source, target):
        if hasattr(store, "copy_steps"):
            yield from cast(DistantMemory, store).copy_steps(source, source_box, target, target_box)
            return
    source_view, target_view = _view(source), _view(target)
    if source_view is None or target_view is None or source_box.size == source_box.width:
        for here, there in zip(source_box.row_starts(), target_box.row_starts(), strict=True):
            for start in range(0, source_box.width, _STEP_BYTES):
                yield
                size = min(_STEP_BYTES, source_box.width - start)
                data = yield from _get(source, here + start, size)
                yield from _put(target, there + start, data)
        return
    here_rows, there_rows = source_box.select(source_view), target_box.select(target_view)
    rows = max(1, _STEP_BYTES // source_box.width)
    slices = max(1, rows // source_box.rows)
    for z in range(0, source_box.slices, slices):
        for y in range(0, source_box.rows, rows):
            yield
            there_rows[z : z + slices, y : y + rows] = here_rows[z : z + slices, y : y + rows]


def _is_dense(box: Box) -> bool:
    return box.end - box.start == box.size


def _shaped_like(array: NDArray[Any], memory: Memory, box: Box) -> NDArray[Any] | None:
    """View a dense box as such an array. Video frames have padded rows, and this saves a copy."""
    view = memory.view()
    return (
        None if view is None else view[box.start : box.end].view(array.dtype).reshape(array.shape)
    )


def _assign(target: NDArray[Any], source: NDArray[Any]) -> Steps:
    count = max(1, _STEP_BYTES * len(source) // source.nbytes)
    for start in range(0, len(source), count):
        if start:
            yield
        target[start : start + count] = source[start : start + count]


def _read(memory: Memory, offset: int, into: Bytes) -> Iterable[None]:
    if hasattr(memory, "read_steps"):
        return cast(SteppedMemory, memory).read_steps(offset, into)
    memory.read(offset, into)
    return ()


def _write(memory: Memory, offset: int, data: Bytes) -> Iterable[None]:
    if hasattr(memory, "write_steps"):
        return cast(SteppedMemory, memory).write_steps(offset, data)
    memory.write(offset, data)
    return ()


def _view(store: Memory | Bytes) -> Bytes | None:
    return store if isinstance(store, np.ndarray) else store.view()


def _get(store: Memory | Bytes, offset: int, size: int) -> Generator[None, None, Bytes]:
    if (view := _view(store)) is not None:
        return view[offset : offset + size]
    assert not isinstance(store, np.ndarray)
    data = np.empty(size, np.uint8)
    yield from _read(store, offset, data)
    return data


def _put(store: Memory | Bytes, offset: int, data: Bytes) -> Steps:
    if isinstance(store, np.ndarray):
        store[offset : offset + len(data)] = data
    else:
        yield from _write(store, offset, data)
