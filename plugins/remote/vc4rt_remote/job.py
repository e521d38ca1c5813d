"""A launch on the server, which runs only for as long as its client keeps asking."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic
from typing import Any

from vc4rt.plugins.contracts import Counters
from vc4rt.remote import values
from vc4rt_remote.link import Link, Reply

_TRIPS_PER_LEASE = 10  # so the device idles for a tenth of the time
_LONGEST_EXTENSION = 0.25


class RemoteJob:
    """``begin`` sends the launch together with its first lease of time, which is one round trip.

    ``light`` says that doing so is cheap.
    """

    def __init__(
        self, link: Link, begin: Callable[[float], Reply], find_code: values.FindCode, light: bool
    ) -> None:
        self.quick = light and link.is_near
        self.output = ""
        self._link, self._begin, self._find_code = link, begin, find_code
        self._tag = 0  # while the server has the job
        self._reply: Reply | None = None
        self._counters: Any = None, (), None, None

    def advance(self, seconds: float) -> bool:
        link, deadline = self._link, monotonic() + seconds
        lease = seconds + min(_TRIPS_PER_LEASE * link.round_trip, _LONGEST_EXTENSION)
        while True:
            if self._reply is None:
                tag = self._tag
                self._reply = link.request("advance", lease, tag=tag) if tag else self._begin(lease)
                self._tag = self._reply.tag
            if not link.wait(self._reply, max(deadline - monotonic(), 0)):
                return False
            reply, self._reply = self._reply, None
            if self._note(reply):
                self._tag = 0
                reply.unwrap()
                return True
            if monotonic() >= deadline:
                return False

    @property
    def counters(self) -> Counters:
        return values.unpack_counters(self._counters, self._find_code)

    def close(self) -> None:
        """The server answers in order, so it stops the job before it does anything later."""
        if self._tag:
            self._link.tell("free", self._tag)

    def _note(self, reply: Reply) -> bool:
        """Keep what the server reports, and return whether the launch is over."""
        ended, report = reply.result or (True, None)
        if report:
            self._counters, output = report
            self.output = self.output if output is None else output
        return bool(ended)
