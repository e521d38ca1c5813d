"""What the objects of one context share: its actors, its open device and the list of them all."""

from __future__ import annotations

import itertools
import os
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import get_ident
from typing import TYPE_CHECKING, Any, cast

import pluggy
import trio

from vc4rt.actors.system import System
from vc4rt.errors import DeviceLostError, Error, ErrorCode
from vc4rt.plugins import contracts
from vc4rt.plugins.observations import ObjectInfo, find_origin

if TYPE_CHECKING:
    from vc4rt.device import Device
    from vc4rt.resource import Resource

_Launcher = Callable[[contracts.KernelLaunch], contracts.Job]
_MOST_DROPPED = 256  # so that garbage neither piles up nor stalls the loop when it goes
_open: weakref.WeakSet[Session] = weakref.WeakSet()


class Session:
    def __init__(
        self,
        system: System,
        device: Device,
        opened: contracts.Device,
        on_error: Callable[[Error], object] | None,
    ) -> None:
        self.system = system
        self.hook = hook = system.hook
        self.profile = device._profile
        self.limits: dict[str, Any] = device._answers
        self.opened = opened
        self.launch = _launcher(hook.vc4rt_launch, opened)
        self.on_error = on_error
        self.ids = itertools.count(1)
        self.objects: dict[int, weakref.ref[Resource]] = {}
        self.dropped: deque[Resource] = deque()
        self.deletions = trio.lowlevel.ParkingLot()  # woken when memory or the context is freed
        self.memory_used = self.completed = self.failed = 0
        self.opened_at = system.now()
        self.thread: int | None = get_ident()  # None once nothing may use it
        self.watches_objects = _implemented(hook.vc4rt_object_created, hook.vc4rt_object_deleted)
        self.watches_commands = _implemented(hook.vc4rt_command_enqueued, hook.vc4rt_command_ended)
        self.watches_waits = _implemented(hook.vc4rt_waited)
        self._pid = os.getpid()
        self._token = trio.lowlevel.current_trio_token()
        _open.add(self)

    def check(self, code: int = ErrorCode.INVALID_CONTEXT) -> None:
        """Refuse use after close, after fork and from another thread."""
        if self.thread == get_ident():
            return
        if self.forked:
            message = "this context belongs to the parent process; open a new one after fork"
            raise Error(ErrorCode.INVALID_CONTEXT, message)
        if self.thread is None:
            raise Error(code, "the context is closed")
        message = "a context works only on its trio thread; use vc4rt.sync or vc4rt.aio on others"
        raise Error(ErrorCode.INVALID_OPERATION, message)

    def check_device(self) -> None:
        if lost := self.system.lost:
            raise DeviceLostError(lost.code, f"the device is lost: {lost.message}") from lost

    @property
    def forked(self) -> bool:
        return self._pid != os.getpid()

    def add(self, resource: Resource) -> ObjectInfo | None:
        if self.dropped:
            self.reap()
        reference = self.objects[resource.id] = weakref.ref(resource)
        if not self.watches_objects:
            return None
        info = ObjectInfo(resource.id, resource._c_type, find_origin(), reference)
        self.system.notify(self.hook.vc4rt_object_created, info=info)
        return info

    def drop(self, resource: Resource, *, urgent: bool) -> None:
        """Take a handle that has become garbage. Safe from any thread, at any moment."""
        self.dropped.append(resource)
        if (urgent or len(self.dropped) == _MOST_DROPPED) and self.thread is not None:
            with suppress(trio.RunFinishedError):
                self._token.run_sync_soon(self.reap, idempotent=True)

    def reap(self) -> None:
        while self.dropped:
            self.dropped.popleft()._abandon("dropped")

    def live(self) -> list[Resource]:
        self.reap()
        return [found for reference in list(self.objects.values()) if (found := reference())]

    def waited(
        self, *, event: int | None = None, queue: int | None = None, before: int = 0
    ) -> None:
        self.system.notify(self.hook.vc4rt_waited, event=event, queue=queue, before=before)


def _launcher(hook: pluggy.HookCaller, device: contracts.Device) -> _Launcher:
    """Call a lone plain implementation directly: pluggy's loop is a tenth of a tiny launch."""
    match hook.get_hookimpls():
        case [only] if only.argnames == ("device", "launch") and not (
            only.wrapper or only.hookwrapper
        ):
            return cast(_Launcher, partial(only.function, device))
    return lambda launch: hook(device=device, launch=launch)


def _implemented(*hooks: Any) -> bool:
    return any(hook.get_hookimpls() for hook in hooks)


def _disown() -> None:
    for session in _open:
        session.thread = None


os.register_at_fork(after_in_child=_disown)
