"""Requests and their replies, over a transport that may stall or break at any moment.

Sending never blocks: what the socket will not take waits in an outbox. Whichever thread waits for
a reply also does the receiving, which saves each round trip a hop between threads. A *keeper*
thread does so when no other does, and notices a server that has gone or fallen silent.
"""

from __future__ import annotations

import itertools
import math
import select
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from time import monotonic
from typing import Any

from vc4rt.errors import DeviceLostError, Error, ErrorCode, copy_of
from vc4rt.remote import frames, values
from vc4rt.remote.frames import Frame, ProtocolError
from vc4rt_remote.address import Address
from vc4rt_remote.transport import POLL_SECONDS, Transport, check_cancelled

_TICK_SECONDS = 0.25
_NEAR_SECONDS = 0.0005  # a round trip that is worth waiting for on the event loop
_MOST_RECEIVES = 16  # in one exchange, so that a steady stream cannot keep a thread here


class Reply:
    __slots__ = ("done", "error", "into", "payload", "result", "sent_at", "tag")
    error: Error | None
    payload: memoryview
    result: Any

    def __init__(self, tag: int) -> None:
        self.tag, self.sent_at, self.done = tag, monotonic(), False
        self.into: memoryview | None = None  # a loan, for the payload to be received into

    def unwrap(self) -> Any:
        if self.error:
            raise copy_of(self.error)
        return self.result


class Link:
    """Any thread may call it."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.lost: DeviceLostError | None = None
        self.readings: tuple[float | None, dict[str, object]] = None, {}
        self.round_trip = math.inf  # the shortest so far, in seconds
        self.watchers: set[Callable[[], None]] = set()  # called at each tick, and after a loss
        self.new_tag = itertools.count(1).__next__
        self.transport = Transport(address)
        self._stream = self.transport.stream
        self._lock = threading.Lock()  # for the next three; never held while waiting
        self._decoder = frames.Decoder(frames.MAX_REPLY_BYTES, self._place)
        self._outbox: deque[memoryview] = deque()
        self._replies: dict[int, Reply] = {}
        self._progress = threading.Condition(threading.Lock())
        self._receiving = False  # some thread has that role, and alone uses what follows
        self._poll = select.poll()
        self._heard = False
        try:
            threading.Thread(target=self._keep, name="vc4rt link", daemon=True).start()
        except RuntimeError:
            self.transport.close()
            raise

    @property
    def is_near(self) -> bool:
        return self.round_trip < _NEAR_SECONDS

    def request(
        self, verb: str, *arguments: object, payload: bytes | memoryview = b"", tag: int = 0
    ) -> Reply:
        """A payload that is a view is borrowed until it has gone, or until `end_loans`."""
        reply = Reply(tag or self.new_tag())
        if not self._send((verb, reply.tag, *arguments), payload, reply):
            assert self.lost
            raise copy_of(self.lost)
        return reply

    def tell(self, verb: str, tag: int, *arguments: object, payload: bytes = b"") -> None:
        """Send a request that has no reply. On a lost link this does nothing."""
        self._send((verb, tag, *arguments), payload, None)

    def wait(self, reply: Reply, seconds: float) -> bool:
        """Return whether the reply has come, or the link is lost."""
        return self._wait_until(lambda: reply.done, seconds)

    def drain(self, seconds: float) -> bool:
        """Return whether all that was sent has left the outbox."""
        return self._wait_until(lambda: not self._outbox, seconds)

    def end_loans(self, replies: Iterable[Reply]) -> None:
        """Stop using the callers' memory, at the price of a copy of what is under way."""
        with self._lock:
            for reply in replies:
                reply.into = None
            self._decoder.withdraw()
            for index, part in enumerate(self._outbox):
                if not isinstance(part.obj, bytes):
                    self._outbox[index] = memoryview(bytes(part))

    def result(self, reply: Reply, check: Callable[[], None] = check_cancelled) -> Any:
        """Wait for as long as the server lives, unless ``check`` raises."""
        while not self.wait(reply, POLL_SECONDS):
            check()
        return reply.unwrap()

    def disown(self) -> None:
        """In a forked child, which must neither use nor keep open its parent's connection."""
        self._lock = threading.Lock()
        self.lost = DeviceLostError(ErrorCode.INVALID_CONTEXT, "the link belongs to the parent")
        self._stream.close()

    def _send(self, message: object, payload: bytes | memoryview, reply: Reply | None) -> bool:
        try:
            head = frames.head(message, len(payload), frames.MAX_REQUEST_BYTES)
        except (ProtocolError, OverflowError) as cause:
            raise Error(ErrorCode.OUT_OF_RESOURCES, f"too much to send: {cause}") from None
        with self._lock:
            if self.lost:
                return False
            if reply:
                self._replies[reply.tag] = reply
            self._outbox.append(memoryview(head))
            if payload:
                self._outbox.append(memoryview(payload))
            self._flush()
        return True

    def _flush(self) -> None:
        outbox = self._outbox
        try:
            while outbox:
                sent = self._stream.send(outbox[0], socket.MSG_NOSIGNAL)
                if sent < len(outbox[0]):
                    outbox[0] = outbox[0][sent:]
                    return
                outbox.popleft()
        except BlockingIOError:
            pass
        except OSError:  # the receiver will find out, and may first read the reason
            outbox.clear()
            with suppress(OSError):
                self._stream.shutdown(socket.SHUT_WR)

    def _wait_until(self, condition: Callable[[], bool], seconds: float) -> bool:
        deadline = monotonic() + seconds
        while not condition():
            self._take_part(min(seconds, POLL_SECONDS), condition)
            if (seconds := deadline - monotonic()) <= 0:
                break
        return condition()

    def _take_part(self, seconds: float, done: Callable[[], bool] = lambda: False) -> None:
        """Exchange what can be, or else wait for the thread that is doing so."""
        with self._progress:
            if self.lost or done():
                return
            if self._receiving:
                self._progress.wait(seconds)
                return
            self._receiving = True
        try:
            self._exchange(seconds)
        except (EOFError, OSError):
            self._lose(self.transport.last_words() or "the server has closed it")
        except (ProtocolError, TypeError, ValueError, LookupError) as cause:
            self._lose(f"the server has sent nonsense: {cause}")
        finally:
            with self._progress:
                self._receiving = False
                self._progress.notify_all()

    def _exchange(self, seconds: float) -> None:
        self._poll.register(self._stream, select.POLLIN | select.POLLOUT * bool(self._outbox))
        events = self._poll.poll(seconds * 1000)
        if self._outbox:
            with self._lock:
                self._flush()
        if not events or events[0][1] == select.POLLOUT:
            return
        for _ in range(_MOST_RECEIVES):
            with self._lock:
                room = len(self._decoder.space())
                try:
                    count = self._stream.recv_into(self._decoder.space())
                except BlockingIOError:
                    return
                if not count:
                    raise EOFError
                arrived = self._decoder.received(count)
            self._heard = True
            for frame in arrived:
                self._deliver(frame)
            if count < room:
                return

    def _place(self, message: Any, size: int) -> memoryview | None:
        reply = self._replies.get(message[0])
        return reply.into if reply and reply.into and len(reply.into) == size else None

    def _deliver(self, frame: Frame) -> None:
        tag, packed, result = frame.message
        error = packed and values.unpack_error(packed)
        if tag == 0 and error:
            self._lose(f"the server has dismissed this client: {error.message}")
        elif tag == 0:
            temperature, answers = result
            self.readings = temperature, answers
        else:
            with self._lock:
                reply = self._replies.pop(tag, None)
            if reply:
                self.round_trip = min(self.round_trip, monotonic() - reply.sent_at)
                reply.error, reply.result, reply.payload = error, result, frame.payload
                reply.done = True

    def _lose(self, reason: str) -> None:
        message = f"the link to {self.address.url} is broken: {reason}"
        with self._lock:
            self.lost = self.lost or DeviceLostError(ErrorCode.OUT_OF_RESOURCES, message)
            self._outbox.clear()
            while self._replies:
                _, reply = self._replies.popitem()
                reply.error, reply.result = self.lost, None
                reply.done = True
        self.transport.hang_up()

    def _keep(self) -> None:
        """Silence is counted in ticks, so that a pause of this process is not the server's."""
        hang_up, silence = select.poll(), 0.0
        hang_up.register(self._stream, 0)
        while not self.lost:
            if hang_up.poll(_TICK_SECONDS * 1000):
                self._take_part(POLL_SECONDS)
                continue
            self._take_part(0)
            silence = 0.0 if self._heard else silence + _TICK_SECONDS
            self._heard = False
            if silence >= self.address.timeout:
                self._lose(f"the server has been silent for {silence:g} s (VC4RT_REMOTE_TIMEOUT)")
            self._tell_watchers()
        self._tell_watchers()
        with self._progress:
            self._progress.wait_for(lambda: not self._receiving)
        self.transport.close()

    def _tell_watchers(self) -> None:
        for watcher in self.watchers.copy():
            watcher()
