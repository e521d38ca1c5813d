"""What the objects of one context share: its open device, its plugins and its actors."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from threading import get_ident
from typing import Any, TypeVar, cast

import pluggy

from vc4rt.actors.callbacks import CallbackRunner
from vc4rt.actors.device import DeviceActor
from vc4rt.actors.governor import Governor
from vc4rt.actors.mailbox import HOST
from vc4rt.actors.system import System
from vc4rt.core import supervision
from vc4rt.core.check_mode import CheckMode
from vc4rt.errors import DeviceLostError, Error, ErrorCode, backend_call, copy_of
from vc4rt.plugins import contracts
from vc4rt.profiles import Profile

T = TypeVar("T")

_Launcher = Callable[[contracts.KernelLaunch], contracts.Job]
_open: weakref.WeakSet[Session] = weakref.WeakSet()


@dataclass(frozen=True)
class DeviceDescription:
    """What a context needs to know of a device in order to open it."""

    profile: Profile
    answers: Mapping[str, Any]  # to the device queries
    make_hooks: Callable[..., pluggy.HookRelay]  # takes further add-ons


class Session:
    def __init__(
        self,
        system: System,
        description: DeviceDescription,
        opened: contracts.Device,
        governor: Governor | None,
        on_error: Callable[[Error], object] | None,
        check_mode: CheckMode | None,
    ) -> None:
        self.system = system
        self.device = DeviceActor(system, governor)
        self.callbacks = CallbackRunner(system)
        self.hook = hook = system.hook
        self.profile = description.profile
        self.limits = description.answers
        self.opened = opened
        self.launch = _launcher(hook.vc4rt_launch, opened)
        self.on_error = on_error
        self.check_mode = check_mode
        self.inspects = bool(check_mode) or system.scheduler.inspects  # the insides of kernels
        self.thread: int | None = get_ident()  # None once nothing may use it
        self.watches_objects = _implemented(hook.vc4rt_object_created, hook.vc4rt_object_deleted)
        self.watches_commands = _implemented(hook.vc4rt_command_enqueued, hook.vc4rt_command_ended)
        self.watches_commands |= bool(check_mode)
        self.watches_waits = _implemented(hook.vc4rt_waited)
        self._pid = os.getpid()
        _open.add(self)

    @property
    def forked(self) -> bool:
        return self._pid != os.getpid()

    def check(self, code: int = ErrorCode.INVALID_CONTEXT) -> None:
        """Refuse use after close, after fork and from another thread."""
        if self.thread == get_ident():
            return
        if self.forked:
            message = "this context belongs to the parent process; open a new one after fork"
            raise Error(ErrorCode.INVALID_CONTEXT, message)
        if supervision.supervisor:
            supervision.supervisor.note_refusal(self.system.scheduler)
        if self.thread is None:
            raise Error(code, "the context is closed")
        message = "a context works only on its trio thread; use vc4rt.sync or vc4rt.aio on others"
        raise Error(ErrorCode.INVALID_OPERATION, message)

    def check_device(self) -> None:
        if lost := self.system.lost:
            raise DeviceLostError(lost.code, f"the device is lost: {lost.message}") from lost

    def poll_device(self) -> None:
        """Ask the backend whether the device has been lost while no call was being made."""
        try:
            with backend_call("checking the device"):
                self.hook.vc4rt_check_device(device=self.opened)
        except DeviceLostError as error:
            self.system.lose(HOST, copy_of(error))

    def refuse_use(self) -> None:
        self.thread = None

    async def call_backend(
        self,
        doing: str,
        function: Callable[[], T],
        discard: Callable[[T], object] = lambda _: None,
        *,
        quick: bool = False,
    ) -> T:
        """Call a plugin, off the loop unless it is quick. Any failure comes out as an `Error`."""
        try:
            with backend_call(doing):
                return function() if quick else await self.system.offload(function, discard)
        except DeviceLostError as error:
            self.system.lose(HOST, copy_of(error))
            raise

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


def open_sessions() -> list[Session]:
    return [session for session in _open if session.thread is not None]


def _disown() -> None:
    for session in _open:
        session.refuse_use()


os.register_at_fork(after_in_child=_disown)
