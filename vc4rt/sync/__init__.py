"""The API of `vc4rt` without ``await``, for scripts, notebooks and threads.

Any thread may use any object. Callbacks run on a worker thread, and may call back in.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from functools import wraps
from typing import TYPE_CHECKING, Any

import vc4rt
from vc4rt import bridge
from vc4rt.bridge.proxy import Call, Function, Proxy, ProxyFactory, call_on, factory_of, targets
from vc4rt.bridge.tracebacks import shorten
from vc4rt.sync.blocks import BlockKeeper, WatchedExit, WithBlock

__all__ = [
    "Buffer",
    "Context",
    "Event",
    "Image",
    "Kernel",
    "Pool",
    "Program",
    "Queue",
    "Sampler",
    "Scope",
    "UserEvent",
    "open_context",
    "wait_for_events",
]


class _Blocking(ProxyFactory):
    awaits_callbacks = False
    keeper: BlockKeeper  # of the context, which so closes once no proxy is left

    @staticmethod
    def waiting(function: Function) -> Function:
        def method(self: Proxy, /, *args: Any, **options: Any) -> Any:
            call = call_on(self, function, args, options)
            try:
                return bridge.run(call.awaited)
            except BaseException as error:
                call.undo()
                shorten(error)
                raise

        return method

    @staticmethod
    def managing(function: Function) -> Function:
        def method(self: Proxy, /, *args: Any, **options: Any) -> WithBlock:
            try:
                return WithBlock(call_on(self, function, args, options))
            except TypeError as error:
                shorten(error)
                raise

        return method

    @staticmethod
    def iterating(function: Function) -> tuple[str, Function]:
        def method(self: Proxy) -> Iterator[Any]:
            steps = function(targets(self))
            try:
                while (item := bridge.run(anext, steps, None)) is not None:
                    yield item
            finally:
                bridge.Task(lambda _: None, steps.aclose)

        return "__iter__", method

    def call_back(self, callback: Callable[[], object]) -> Awaitable[object]:
        return bridge.call_back(callback)

    def notify(self, callback: Callable[[], object]) -> None:
        callback()


if TYPE_CHECKING:
    from vc4rt.sync._types import (
        Buffer,
        Context,
        Event,
        Image,
        Kernel,
        Pool,
        Program,
        Queue,
        Sampler,
        Scope,
        UserEvent,
        open_context,
        wait_for_events,
    )
else:

    def _keeper(context):
        return factory_of(context).keeper

    def _enter(self):
        _keeper(self).statement_began()
        bridge.call(targets(self).__enter__)
        return self

    def _close(self):
        """Stop all its work and give the device back. Raises the first failure of a callback."""
        _exit(self, None, None, None)

    def _exit(self, kind, error, traceback):
        try:
            _keeper(self).exit(failed=kind is not None)
        finally:
            bridge.watch_sigterm()

    Buffer = _Blocking.derive(vc4rt.Buffer)
    Context = _Blocking.derive(
        vc4rt.Context, close=_close, __enter__=_enter, __exit__=WatchedExit(_exit, _keeper)
    )
    Event = _Blocking.derive(vc4rt.Event)
    Image = _Blocking.derive(vc4rt.Image)
    Kernel = _Blocking.derive(vc4rt.Kernel)
    Pool = _Blocking.derive(vc4rt.Pool)
    Program = _Blocking.derive(vc4rt.Program)
    Queue = _Blocking.derive(vc4rt.Queue)
    Sampler = _Blocking.derive(vc4rt.Sampler)
    Scope = _Blocking.derive(vc4rt.Scope)
    UserEvent = _Blocking.derive(vc4rt.UserEvent)

    @wraps(vc4rt.open_context, assigned=())
    def open_context(*args, **options):
        """Open a device, as `vc4rt.open_context` does. A ``with`` block or ``close`` ends it."""
        factory = _Blocking()
        call = Call(factory, vc4rt.open_context, args, options)
        factory.keeper = BlockKeeper(call)
        try:
            context = factory.keeper.enter(call)
            bridge.watch_sigterm()
            return context
        except BaseException:
            factory.keeper.force_exit()
            raise

    @wraps(vc4rt.wait_for_events, assigned=["__doc__"])
    def wait_for_events(events):
        try:
            bridge.run(vc4rt.wait_for_events, targets(events))
        except Exception as error:
            shorten(error)
            raise
