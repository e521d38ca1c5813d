"""Memory on the server. A transfer is a row of small requests, a few of them in flight at once."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Bytes, Memory
from vc4rt.plugins.observations import Box
from vc4rt.remote.values import CHUNK_BYTES, CHUNK_ROWS
from vc4rt_remote.device import RemoteDevice
from vc4rt_remote.link import Reply

_WINDOW = 4  # requests; they must cover the link's delay, and all later ones wait behind them
_STEP_SECONDS = 0.003

Steps = Iterator[None]
Sent = Iterable[tuple[Reply, Bytes | None]]  # each request, and where its reply's payload belongs


class RemoteMemory:
    def __init__(self, device: RemoteDevice, size: int) -> None:
        self.size = size
        self._device, self._link = device, device.link
        reply = self._link.request("allocate", device.tag, size)
        try:
            self.address: int | None = device.result(reply)
        except Error as error:
            if error.code == ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE:
                device.note_refusal()
            raise
        self._tag: int | None = reply.tag

    def read(self, offset: int, into: Bytes) -> None:
        deque(self.read_steps(offset, into), 0)

    def write(self, offset: int, data: Bytes) -> None:
        deque(self.write_steps(offset, data), 0)

    def read_steps(self, offset: int, into: Bytes) -> Steps:
        return self.copy_steps(self, Box(offset, len(into)), into, Box(0, len(into)))

    def write_steps(self, offset: int, data: Bytes) -> Steps:
        return self.copy_steps(data, Box(0, len(data)), self, Box(offset, len(data)))

    def copy_steps(
        self, source: Memory | Bytes, source_box: Box, target: Memory | Bytes, target_box: Box
    ) -> Steps:
        """Between two buffers, the bytes stay on the server."""
        pairs = zip(_chunks(source_box), _chunks(target_box), strict=True)
        return self._pipeline(self._copy(source, here, target, there) for here, there in pairs)

    def fill_steps(self, offset: int, size: int, pattern: bytes) -> Steps:
        return self._pipeline(
            (self._link.request("fill", (tag_of(self), box), payload=pattern), None)
            for box in _chunks(Box(offset, size))
        )

    def view(self) -> None:
        """The bytes are in another process."""

    def free(self) -> None:
        tag, self._tag = self._tag, None
        if tag:
            self._link.tell("free", tag)

    def _copy(
        self, source: Memory | Bytes, here: Box, target: Memory | Bytes, there: Box
    ) -> tuple[Reply, Bytes | None]:
        request = self._link.request
        if isinstance(source, np.ndarray):
            assert not isinstance(target, np.ndarray)
            data = np.ascontiguousarray(_select(source, here)).reshape(-1)
            return request("write", (tag_of(target), there), payload=data.data), None
        if isinstance(target, np.ndarray):
            return request("read", (tag_of(source), here)), _select(target, there)
        return request("copy", (tag_of(target), there), (tag_of(source), here)), None

    def _pipeline(self, requests: Sent) -> Steps:
        flying: deque[tuple[Reply, Bytes | None]] = deque()
        for sent in requests:
            flying.append(sent)
            if len(flying) == _WINDOW:
                yield from self._land(*flying.popleft())
                yield
        for sent in flying:
            yield from self._land(*sent)

    def _land(self, reply: Reply, into: Bytes | None) -> Steps:
        self._device.check_open()
        while not self._link.wait(reply, _STEP_SECONDS):
            yield
            self._device.check_open()
        reply.unwrap()
        if into is not None:
            into[...] = np.frombuffer(reply.payload, np.uint8).reshape(into.shape)


def tag_of(memory: Memory) -> int:
    assert isinstance(memory, RemoteMemory)
    if memory._tag is None or memory._device.closing:
        raise Error(ErrorCode.INVALID_MEM_OBJECT, "the memory has been freed")
    return memory._tag


def _select(data: Bytes, box: Box) -> Bytes:
    return data[box.start : box.end] if box.size == box.width else box.select(data)


def _chunks(box: Box) -> Iterator[Box]:
    """Boxes of one shape are cut alike."""
    if not box.size:
        return
    width = min(box.width, CHUNK_BYTES)
    most = min(CHUNK_BYTES // width, CHUNK_ROWS)
    rows = min(box.rows, most)
    slices = most // rows if rows == box.rows else 1
    for z in range(0, box.slices, slices):
        for y in range(0, box.rows, rows):
            for x in range(0, box.width, width):
                start = box.start + z * box.slice_pitch + y * box.row_pitch + x
                shape = min(width, box.width - x), min(rows, box.rows - y)
                yield Box(start, *shape, min(slices, box.slices - z), *box[4:])
