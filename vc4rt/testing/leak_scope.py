"""`no_leaks`: asserts that nothing made inside a block is left at its end."""

from __future__ import annotations

import asyncio
import gc
import math
from contextlib import suppress
from types import FrameType
from typing import TYPE_CHECKING, Any

import trio

from vc4rt import bridge
from vc4rt.api.context import Context
from vc4rt.api.resource import state_of
from vc4rt.bridge.proxy import Proxy, factory_of, targets
from vc4rt.constants import Status
from vc4rt.core.event import EventState
from vc4rt.core.lifetime import Registry, State
from vc4rt.core.memory import MemoryState
from vc4rt.plugins.observations import Origin
from vc4rt.testing.errors import LeakError
from vc4rt.testing.findings import first_leaf
from vc4rt.testing.guests import Cancelled
from vc4rt.testing.leaks import NOUNS, describe

if TYPE_CHECKING:
    from vc4rt import aio, sync

_PAUSE_SECONDS = 0.001  # under the explorer, it lasts until nothing else can move
_CANCELLED_SECONDS = 1.0  # that a cancelled block waits for its commands
_CANCELLATIONS = (trio.Cancelled, asyncio.CancelledError, Cancelled)


def no_leaks(context: Context | aio.Context | sync.Context) -> LeakScope:
    """Fail if an object or a map that was made on this context inside the block is left after it.

    Use ``async with``, or ``with`` for a context of `vc4rt.sync`. The end of the block first waits
    for the commands and callbacks that were started inside.
    """
    if not isinstance(targets(context), Context):
        raise TypeError(f"no_leaks takes a vc4rt context, not {type(context).__name__}")
    return LeakScope(context)


class LeakScope:
    def __init__(self, context: Any) -> None:
        self._context = context
        self._is_proxy = isinstance(context, Proxy)
        self._blocks = self._is_proxy and not factory_of(context).awaits_callbacks
        self._newest = 0  # the id of the last object from before the block

    def __enter__(self) -> None:
        if not self._blocks:
            raise TypeError("this context is async, so write `async with no_leaks(context)`")
        self._begin()

    async def __aenter__(self) -> None:
        if self._blocks:
            raise TypeError("this context is of vc4rt.sync, so write `with no_leaks(context)`")
        self._begin()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True
        if _is_judged(error) and (leak := self._search(error is not None)):
            raise leak from None

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True
        if _is_judged(error) and (leak := await self._search(error is not None)):
            raise leak from None

    def _begin(self) -> None:
        context = targets(self._context)
        self._newest = bridge.call(_watch, context) if self._is_proxy else _watch(context)

    def _search(self, cancelled: bool) -> Any:
        """Returns what the context's own API would: the answer, or an awaitable of it."""
        search = factory_of(self._context).waiting(_search) if self._is_proxy else _search
        return search(self._context, self._newest, cancelled)


def _is_judged(error: BaseException | None) -> bool:
    """Any other exception says more than what it leaves behind."""
    return error is None or isinstance(first_leaf(error), _CANCELLATIONS)


def _watch(context: Context) -> int:
    state = state_of(context)
    state.check()
    state.session.watches_objects = True  # so that each knows the line that made it
    return state.registry.newest_id


async def _search(context: Context, newest: int, cancelled: bool) -> LeakError | None:
    registry = state_of(context).registry
    with trio.move_on_after(_CANCELLED_SECONDS if cancelled else math.inf, shield=cancelled):
        if _left(registry, newest):
            await _settle(registry, newest)
        # While the collector is paused, as in the explorer, nothing recent is in the oldest.
        for generation in range(3 if gc.isenabled() else 2):
            if _left(registry, newest):
                _collect(generation)
        if leaks := _left(registry, newest):
            return LeakError(describe(leaks, "at the end of no_leaks"), leaks[0][1])
    return None


async def _settle(registry: Registry, newest: int) -> None:
    """Wait until no command or callback holds anything. To the race detector, this is no wait."""
    while True:
        await trio.sleep(_PAUSE_SECONDS)
        busy = [s for s in _made(registry, newest) if isinstance(s, EventState) and s.holds]
        if not busy:
            return
        for event in busy:
            await event.wait_for(Status.COMPLETE)


def _collect(generation: int) -> None:
    """A traceback keeps the variables of calls that have ended, and that is no leak of theirs."""
    for frame in [each for each in gc.get_objects(generation) if type(each) is FrameType]:
        with suppress(RuntimeError):  # it is running
            frame.clear()
    gc.collect(generation)


def _made(registry: Registry, newest: int) -> list[State]:
    return [state for state in registry.live() if state.id > newest]


def _left(registry: Registry, newest: int) -> list[tuple[str, Origin | None]]:
    leaks = [
        (f"{state} is still referred to, unreleased", state.origin)
        for state in _made(registry, newest)
        if state.reference_count and state.c_type in NOUNS
    ]
    for state in registry.live():
        if isinstance(state, MemoryState):
            maps = (map.command for map in state.maps.of_buffer(state.id) if map.command > newest)
            leaks += ((f"map {map} of {state} was never unmapped", None) for map in maps)
    return leaks
