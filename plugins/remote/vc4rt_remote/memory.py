"""Memory on the server. A transfer is a row of small requests, a few of them in flight at once."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from time import monotonic

import numpy as np

from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Bytes, Memory
from vc4rt.plugins.observations import Box
from vc4rt.remote.frames import CHUNK_BYTES
from vc4rt.remote.values import CHUNK_ROWS
from vc4rt_remote.device import RemoteDevice
from vc4rt_remote.link import Reply

_WINDOW = 4  # requests; they must cover the link's delay, and all later ones wait behind them
_DISTANT_CHUNK_BYTES = 256 << 10
_STEP_SECONDS = 0.005

Steps = Iterator[None]
Sent = tuple[Reply, Bytes | None]  # a request, and where its reply's payload belongs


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
        most = self._chunk_bytes
        pairs = zip(_chunks(source_box, most), _chunks(target_box, most), strict=True)
        return self._pipeline(self._copy(source, here, target, there) for here, there in pairs)

    def fill_steps(self, offset: int, size: int, pattern: bytes) -> Steps:
        return self._pipeline(
            (self._link.request("fill", (tag_of(self), box), payload=pattern), None)
            for box in _chunks(Box(offset, size), self._chunk_bytes)
        )

    def view(self) -> None:
        """The bytes are in another process."""

    def free(self) -> None:
        tag, self._tag = self._tag, None
        if tag:
            self._link.tell("free", tag)

    def _copy(self, source: Memory | Bytes, here: Box, target: Memory | Bytes, there: Box) -> Sent:
        request = self._link.request
        if isinstance(source, np.ndarray):
            assert not isinstance(target, np.ndarray)
            data = np.ascontiguousarray(_select(source, here)).reshape(-1)
            return request("write", (tag_of(target), there), payload=data.data), None
        if isinstance(target, np.ndarray):
            return request("read", (tag_of(source), here)), _select(target, there)
        return request("copy", (tag_of(target), there), (tag_of(source), here)), None

    @property
    def _chunk_bytes(self) -> int:
        return CHUNK_BYTES if self._link.is_near else _DISTANT_CHUNK_BYTES

    def _pipeline(self, requests: Iterable[Sent]) -> Steps:
        """The link borrows the caller's array only within a step."""
        flying: deque[Sent] = deque()
        pause_at = monotonic() + _STEP_SECONDS
        try:
            for _ in self._exchange(requests, flying):
                self._device.check_open()
                if monotonic() >= pause_at:
                    self._link.end_loans(reply for reply, _ in flying)
                    yield
                    for reply, into in flying:
                        _lend(reply, into)
                    pause_at = monotonic() + _STEP_SECONDS
        except Exception:
            self._link.end_loans(reply for reply, _ in flying)
            raise

    def _exchange(self, requests: Iterable[Sent], flying: deque[Sent]) -> Steps:
        for sent in requests:
            flying.append(sent)
            _lend(*sent)
            while not self._link.drain(_STEP_SECONDS):
                yield
            if len(flying) == _WINDOW:
                yield from self._land(flying)
            yield
        while flying:
            yield from self._land(flying)

    def _land(self, flying: deque[Sent]) -> Steps:
        reply, into = flying[0]
        while not self._link.wait(reply, _STEP_SECONDS):
            yield
        reply.unwrap()
        flying.popleft()
        if into is not None and reply.payload:
            rest = np.frombuffer(reply.payload, np.uint8)
            if into.ndim == 1:
                into[-len(rest) :] = rest
            else:
                into[...] = rest.reshape(into.shape)


def tag_of(memory: Memory) -> int:
    assert isinstance(memory, RemoteMemory)
    if memory._tag is None or memory._device.closing:
        raise Error(ErrorCode.INVALID_MEM_OBJECT, "the memory has been freed")
    return memory._tag


def _lend(reply: Reply, into: Bytes | None) -> None:
    if into is not None and into.ndim == 1:
        reply.into = into.data


def _select(data: Bytes, box: Box) -> Bytes:
    return data[box.start : box.end] if box.size == box.width else box.select(data)


def _chunks(box: Box, most_bytes: int) -> Iterator[Box]:
    """Boxes of one shape are cut alike."""
    if not box.size:
        return
    width = min(box.width, most_bytes)
    most = min(most_bytes // width, CHUNK_ROWS)
    rows = min(box.rows, most)
    slices = most // rows if rows == box.rows else 1
    for z in range(0, box.slices, slices):
        for y in range(0, box.rows, rows):
            for x in range(0, box.width, width):
                start = box.start + z * box.slice_pitch + y * box.row_pitch + x
                shape = min(width, box.width - x), min(rows, box.rows - y)
                yield Box(start, *shape, min(slices, box.slices - z), *box[4:])
