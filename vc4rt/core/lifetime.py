"""Reference counts and lifetimes, the same for every object of a context."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from threading import get_ident
from typing import Any, ClassVar

import trio
from trio.lowlevel import enable_ki_protection

from vc4rt.core.session import Session
from vc4rt.errors import Error, ErrorCode
from vc4rt.plugins.observations import Deletion, ObjectInfo, Origin, find_origin

_MOST_DROPPED = 256  # so that garbage neither piles up nor stalls the loop when it goes


class State:
    """An object that is deleted once its count is zero and no command or child holds it."""

    noun: ClassVar[str]
    c_type: ClassVar[str]
    invalid: ClassVar[ErrorCode]  # the code for a released or foreign one
    urgent: ClassVar[bool] = True  # when dropped, it is worth waking the loop to delete it

    handle: Callable[[], Any]  # a weak reference, since to drop the handle releases the object
    cause: Deletion = "released"
    deleted = False
    _kept_handle: object = None  # while a command holds it, and from its drop to its deletion
    _info: ObjectInfo | None = None

    def __init__(self, registry: Registry, owner: State | None) -> None:
        self.id = registry.newest_id = next(registry.ids)
        self.registry = registry
        self.session = registry.session
        self.reference_count = 1
        self.holds = 0
        self._owner = owner

    def __str__(self) -> str:
        return f"{self.noun} {self.id}"

    @property
    def origin(self) -> Origin | None:
        """The line that made it, if the session was watching objects then."""
        return self._info.origin if self._info else None

    @enable_ki_protection
    def attach(self, handle: object, on_delete: Callable[[Any], None]) -> None:
        """Begin to exist, with this handle. ``on_delete`` is later called with the handle."""
        self.handle = weakref.ref(handle)
        self._on_delete = on_delete
        if self._owner is not None:
            self._owner.holds += 1
        self.registry.add(self)
        session = self.session
        if session.watches_objects:
            self._info = ObjectInfo(self.id, self.c_type, find_origin(), self.handle)
            session.system.notify(session.hook.vc4rt_object_created, info=self._info)

    def check(self) -> None:
        """Refuse use after the release, after the close and from another thread."""
        if not self.reference_count or self.session.thread != get_ident():
            self.session.check(self.invalid)
            raise Error(self.invalid, f"{self} has been released")

    def check_exists(self) -> None:
        if self.deleted:
            self.check()

    def retain(self) -> None:
        self.session.check(self.invalid)
        self.check_exists()
        self.reference_count += 1

    @enable_ki_protection
    def release(self) -> None:
        if self.session.thread is None:
            return
        self.check()
        self.reference_count -= 1
        if not self.reference_count:
            self._last_released()

    @enable_ki_protection
    def abandon(self, cause: Deletion = "released") -> None:
        """Give up every reference."""
        if self.reference_count:
            self.cause = "retained" if cause == "dropped" and self.reference_count > 1 else cause
            self.reference_count = 0
            self._last_released()

    def discard(self) -> None:
        """Undo the call that made it, whose caller will never get the handle."""
        self.abandon()

    def handle_dropped(self, handle: object) -> None:
        if not self.deleted:
            self._kept_handle = handle
            self.abandon("dropped")

    def hold(self) -> None:
        """Keep the object and its handle until `let_go`, whatever the count."""
        self.holds += 1
        if self._kept_handle is None:
            self._kept_handle = self.handle()

    def let_go(self) -> None:
        self.holds -= 1
        if self.holds:
            return
        if self.reference_count:
            self._kept_handle = None
        else:
            self.delete()

    def was_used_by(self, event: int) -> None:
        """A command that holds it has ended. Called only while plugins watch commands."""
        if self._owner is not None:
            self._owner.was_used_by(event)

    def delete(self) -> None:
        if self.deleted:
            return
        self.deleted = True
        self.registry.remove(self)
        handle, self._kept_handle = self._kept_handle or self.handle(), None
        if handle is not None:
            self._on_delete(handle)
        self._destroy()
        if self._info:
            hook = self.session.hook.vc4rt_object_deleted
            self.session.system.notify(hook, info=self._info, cause=self.cause)
        if self._owner is not None:
            self._owner.let_go()

    def _last_released(self) -> None:
        if not self.holds:
            self.delete()

    def _destroy(self) -> None:
        """Give back what it has."""


class Registry:
    """The objects of one context, and the handles that have become garbage."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.ids = session.system.scheduler.object_ids()
        self.newest_id = 0
        self._objects: dict[int, State] = {}
        self._dropped: deque[tuple[State, object]] = deque()
        self._token = trio.lowlevel.current_trio_token()

    def add(self, state: State) -> None:
        if self._dropped:
            self.reap()
        self._objects[state.id] = state

    def remove(self, state: State) -> None:
        del self._objects[state.id]

    def drop(self, state: State, handle: object) -> None:
        """Take a handle that has become garbage. Safe from any thread, at any moment."""
        self._dropped.append((state, handle))
        is_due = state.urgent or len(self._dropped) == _MOST_DROPPED
        if is_due and self.session.thread is not None:
            with suppress(trio.RunFinishedError):
                self._token.run_sync_soon(self.reap, idempotent=True)

    def reap(self) -> None:
        """Release the objects whose handles were dropped."""
        while self._dropped:
            State.handle_dropped(*self._dropped.popleft())

    def sweep(self, among: Iterable[State] | None = None) -> None:
        """Also find those whose handles went unnoticed, since Ctrl-C can cut ``__del__`` short."""
        self.reap()
        states = self._objects.values() if among is None else among
        for state in [state for state in states if state.handle() is None]:
            state.abandon("dropped")
        self.reap()

    def live(self) -> list[State]:
        self.sweep()
        return list(self._objects.values())
