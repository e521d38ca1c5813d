"""What one client has made. Its tags mean nothing to any other client."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from vc4rt import log
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.contracts import Device
from vc4rt.remote.frames import ProtocolError
from vc4rt.remote.values import require

MAX_OBJECTS = 1 << 20

Kind = Literal["device", "memory", "program", "version", "job"]


@dataclass(eq=False)
class OpenDevice:
    device: Device
    limits: Mapping[str, Any]
    children: dict[int, None] = field(default_factory=dict)  # their tags, oldest first


@dataclass(slots=True)
class _Held:
    kind: Kind
    value: Any
    owner: OpenDevice
    release: Callable[[], object] | None
    uses: tuple[int, ...]


class Holdings:
    """Only the client's own thread calls it."""

    def __init__(self) -> None:
        self._held: dict[int, _Held] = {}
        self._jobs: dict[int, _Held] = {}

    def check_new(self, tag: int) -> None:
        require(tag not in self._held, "a tag is in use")
        if len(self._held) >= MAX_OBJECTS:
            message = f"a client may have at most {MAX_OBJECTS:,} objects on the server"
            raise Error(ErrorCode.OUT_OF_RESOURCES, message)

    def add(
        self,
        tag: int,
        kind: Kind,
        value: object,
        owner: OpenDevice,
        release: Callable[[], object] | None = None,
        uses: tuple[int, ...] = (),
    ) -> None:
        held = self._held[tag] = _Held(kind, value, owner, release, uses)
        if kind == "job":
            self._jobs[tag] = held
        if kind != "device":
            owner.children[tag] = None

    def get(self, tag: int, kind: Kind, owner: OpenDevice | None = None) -> Any:
        held = self._held.get(tag)
        if held is None or held.kind != kind or owner not in (None, held.owner):
            raise ProtocolError(f"this client has no {kind} with the tag {tag!r}")
        return held.value

    def owner(self, tag: int, kind: Kind) -> OpenDevice:
        self.get(tag, kind)
        return self._held[tag].owner

    def free(self, tag: int) -> None:
        """An unknown tag is no fault: a job may have ended while the request was on its way."""
        if (held := self._held.get(tag)) is None:
            return
        # Its memory could otherwise pass to another client while the kernel still writes to it.
        require(all(tag not in job.uses for job in self._jobs.values()), "a launch lost its data")
        if held.kind == "device":
            for child in reversed(list(held.owner.children)):  # a job is newer than what it uses
                self.free(child)
        del self._held[tag]
        self._jobs.pop(tag, None)
        held.owner.children.pop(tag, None)
        try:
            if held.release:
                held.release()
        except Exception as error:  # the rest must still be freed
            log.warning("release_failed", kind=held.kind, error=repr(error))

    def free_all(self) -> None:
        for tag in [tag for tag, held in self._held.items() if held.kind == "device"]:
            self.free(tag)
