"""Locks, sleeps and threads that pass the turn on, where a guest would block while holding it.

They replace the standard library's during a run. On other threads, and after the run, they do as
the originals do. Every wait of `threading`, `queue` and `concurrent.futures` comes down to them.
"""

from __future__ import annotations

import asyncio
import itertools
import math
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from vc4rt.testing.errors import ScenarioError
from vc4rt.testing.guests.event_loop import Numbered, VirtualLoop
from vc4rt.testing.guests.guest import Guest, here

_real_lock, _real_simple_queue = threading.Lock, queue.SimpleQueue

_Replacement = Callable[..., Any]  # takes the guest, the original, and the caller's arguments


class _Lock:
    def __new__(cls) -> Any:
        return super().__new__(cls) if here.guest else _real_lock()

    def __init__(self) -> None:
        self._lock = _real_lock()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lock, name)

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if not (blocking and (guest := here.guest)):
            return self._lock.acquire(blocking, timeout)
        clock = guest.engine.run.clock
        deadline = math.inf if timeout < 0 else clock.now + timeout
        while not self._lock.acquire(blocking=False):
            if clock.now >= deadline:
                return False
            guest.wait_until(lambda: not self._lock.locked(), deadline)
        return True

    __enter__ = acquire

    def __exit__(self, *_: object) -> None:
        self._lock.release()


class _SimpleQueue(queue.Queue[Any]):
    """The original is written in C, with a lock that nothing can replace."""

    def __new__(cls) -> Any:
        return super().__new__(cls) if here.guest else _real_simple_queue()

    def __init__(self) -> None:
        super().__init__()
        self.engine = here.guest and here.guest.engine


class _Thread(Numbered, threading.Thread):
    pass


class _Future(Numbered, Future[Any]):
    pass


def _now(guest: Guest, original: object) -> float:
    return guest.engine.run.clock.now


def _sleep(guest: Guest, original: Callable[[float], None], seconds: float) -> None:
    original(min(seconds, 0))  # refuses what is no time
    guest.wait_until(lambda: not seconds, guest.engine.run.clock.now + (seconds or math.inf))


def _submit(guest: Guest, original: Any, pool: Any, /, *args: object, **options: object) -> Any:
    if getattr(pool._work_queue, "engine", None) is not guest.engine:
        error = ScenarioError(
            "the explorer cannot steer a thread pool from before this run; make it in the scenario"
        )
        guest.engine.run.give_up(error)
        raise error
    return original(pool, *args, **options)


def _own_anyio_pool() -> list[tuple[object, str, _Replacement]]:
    """Newer anyio keeps one pool for the process, whose lock and threads are older than the run."""
    kind = getattr(sys.modules.get("anyio._backends._asyncio"), "WorkerThreadPool", None)
    if kind is None:
        return []
    pool = cache(kind)
    return [(kind, "submit", lambda guest, original, _, *args: original(pool(), *args))]


@contextmanager
def patched(admit: Callable[[threading.Thread], Guest]) -> Iterator[None]:
    guests: dict[threading.Thread, Guest] = {}
    numbers = itertools.count(1)

    def number(guest: Guest, original: Any, made: Any, /, *args: object, **options: object) -> None:
        if numbered := {threading.Thread: _Thread, Future: _Future}.get(type(made)):
            made.__class__, made.number = numbered, next(numbers)
        original(made, *args, **options)

    def start(guest: Guest, original: Any, thread: threading.Thread) -> None:
        if thread.ident is None:  # or else the original refuses
            guests[thread] = admit(thread)
        here.guest = None  # the wait for a thread to come into being is no step
        try:
            original(thread)
        finally:
            here.guest = guest

    def join(guest: Guest, original: Any, thread: threading.Thread, timeout: Any = None) -> None:
        if (other := guests.get(thread, guest)) is guest:
            original(thread, timeout)
            return
        seconds = math.inf if timeout is None else max(timeout, 0)
        guest.wait_until(lambda: other.ended, guest.engine.run.clock.now + seconds)
        if other.ended:
            original(thread)

    def is_alive(guest: Guest, original: Any, thread: threading.Thread) -> bool:
        return not guests[thread].ended if thread in guests else bool(original(thread))

    functions: list[tuple[object, str, _Replacement]] = [
        (threading, "RLock", lambda *_: threading._PyRLock()),  # type: ignore[attr-defined]
        (threading, "_time", _now),
        (Future, "__init__", number),
        (threading.Thread, "__init__", number),
        (threading.Thread, "start", start),
        (threading.Thread, "join", join),
        (threading.Thread, "is_alive", is_alive),
        (ThreadPoolExecutor, "submit", _submit),
        (queue, "time", _now),
        (time, "monotonic", _now),
        (time, "sleep", _sleep),
        (asyncio, "new_event_loop", lambda guest, _: VirtualLoop(guest)),
        (asyncio.events, "new_event_loop", lambda guest, _: VirtualLoop(guest)),
        *_own_anyio_pool(),
    ]
    patches: list[tuple[object, str, object]] = [
        (threading, "Lock", _Lock),
        (threading, "_allocate_lock", _Lock),
        (queue, "SimpleQueue", _SimpleQueue),
        *((home, name, _for_guests(getattr(home, name), new)) for home, name, new in functions),
    ]
    originals = [(home, name, getattr(home, name)) for home, name, _ in patches]
    try:
        for patch in patches:
            setattr(*patch)
        yield
    finally:
        for original in originals:
            setattr(*original)


def _for_guests(original: Any, replacement: _Replacement) -> Callable[..., Any]:
    def function(*args: object, **options: object) -> Any:
        if guest := here.guest:
            return replacement(guest, original, *args, **options)
        return original(*args, **options)

    return function
