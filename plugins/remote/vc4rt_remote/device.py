"""One context's device on the server."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

from vc4rt import compiler
from vc4rt.errors import CommandCancelledError, ErrorCode, copy_of
from vc4rt.profiles import Profile
from vc4rt.videocore.specialiser import Mode, Specialiser
from vc4rt_remote.link import Link, Reply

_HUNGER_SECONDS = 1.0


class RemoteDevice:
    def __init__(self, link: Link, profile: Profile) -> None:
        self.link, self.profile = link, profile
        self.mode = Mode.chosen()
        self.specialiser = Specialiser(profile)
        self.closing = False
        self._changed: Callable[[], None] | None = None
        self._refused_at = -math.inf
        reply = link.request("open", profile.name)
        self.tag = reply.tag
        try:
            self.is_videocore, self.runs_code, formats = link.result(reply)
        except BaseException:
            link.tell("free", self.tag)
            raise
        # Only where the backend lacks some. A plain tuple equals the `ImageFormat` of its numbers.
        self.image_formats = {kind: set(each) for kind, each in formats if each is not None}

    def result(self, reply: Reply) -> Any:
        """Wait for a reply, but not past the start of the context's close."""
        return self.link.result(reply, self.check_open)

    def check_open(self) -> None:
        if self.closing:
            raise CommandCancelledError(ErrorCode.INVALID_CONTEXT, "the context is closing")

    def check_link(self) -> None:
        if self.link.lost:
            raise copy_of(self.link.lost)

    def interrupt_calls(self) -> None:
        self.closing = True

    def watch_changes(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self.link.watchers.add(self._tick)
        self._tick()

    def note_refusal(self) -> None:
        """Other clients may free memory at any time, so have the runtime keep trying."""
        self._refused_at = time.monotonic()

    def close(self) -> None:
        self.closing = True
        self.link.watchers.discard(self._tick)
        self.link.tell("free", self.tag)
        self.specialiser.close()
        compiler.unload()

    def _tick(self) -> None:
        hungry = time.monotonic() < self._refused_at + _HUNGER_SECONDS
        if self._changed and (hungry or self.link.lost):
            self._changed()
