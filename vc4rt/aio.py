"""The API of `vc4rt` for asyncio. Callbacks run on the loop that opened the context."""

from __future__ import annotations

import asyncio
import concurrent.futures
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

import outcome
import trio

import vc4rt
from vc4rt import bridge
from vc4rt.bridge.proxy import Call, Function, Proxy, ProxyFactory, call_on, entered, targets
from vc4rt.bridge.tracebacks import shorten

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

T = TypeVar("T")


def _running_loop() -> asyncio.AbstractEventLoop:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        message = "vc4rt.aio needs a running asyncio loop; under trio, use vc4rt.open_context"
        raise vc4rt.Error(vc4rt.ErrorCode.INVALID_OPERATION, message) from None


async def _run(function: Callable[..., Awaitable[T]], *args: object) -> T:
    """Await an async function on the trio thread. Cancelling this cancels that."""
    loop = _running_loop()
    outcomes: list[outcome.Outcome[T]] = []
    ended = asyncio.Event()

    def done(result: outcome.Outcome[T]) -> None:
        outcomes.append(result)
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(ended.set)

    task = bridge.Task(done, function, *args)
    try:
        await ended.wait()
    except asyncio.CancelledError:
        task.cancel()
        while not ended.is_set():  # until then, it may be using the caller's memory
            with suppress(asyncio.CancelledError):
                await ended.wait()
        outcomes.clear()  # an error's frames lead back here, and may hold device memory
        raise
    try:
        return outcomes.pop().unwrap()
    except Exception as error:
        shorten(error)
        raise


class _Entry:
    """For ``async with``. As a generator, asyncio's shutdown would close it under its user."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._block = call.block()

    async def __aenter__(self) -> Any:
        try:
            return entered(await _run(self._call.enter, self._block))
        except BaseException as error:  # a cancellation may come too late to keep it shut
            await self.__aexit__(type(error))
            raise

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._block.entered:
            await _run(self._block.exit, kind is not None)


class _Asyncio(ProxyFactory):
    awaits_callbacks = True

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self._loop = loop

    @staticmethod
    def waiting(function: Function) -> Function:
        async def method(self: Proxy, /, *args: Any, **options: Any) -> Any:
            return await _run(call_on(self, function, args, options).awaited)

        return method

    @staticmethod
    def managing(function: Function) -> Function:
        def method(self: Proxy, /, *args: Any, **options: Any) -> Any:
            return _Entry(call_on(self, function, args, options))

        return method

    @staticmethod
    def iterating(function: Function) -> tuple[str, Function]:
        async def method(self: Proxy) -> AsyncIterator[Any]:
            steps = function(targets(self))
            try:
                while (item := await _run(anext, steps, None)) is not None:
                    yield item
            finally:
                bridge.Task(lambda _: None, steps.aclose)

        return "__aiter__", method

    def call_back(self, callback: Callable[[], object]) -> Awaitable[object]:
        async def call() -> None:
            if inspect.isawaitable(rest := callback()):
                await rest

        if self._loop.is_closed():
            return trio.lowlevel.checkpoint()
        return _follow(asyncio.run_coroutine_threadsafe(call(), self._loop))

    def notify(self, callback: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(callback)


async def _follow(future: concurrent.futures.Future[None]) -> None:
    """Under trio, wait for an asyncio task. Cancelling this cancels that."""
    ended = trio.Event()
    future.add_done_callback(lambda _: bridge.post(ended.set))
    try:
        await ended.wait()
    finally:
        future.cancel()
    if not future.cancelled():
        future.result()


if TYPE_CHECKING:  # the signatures are those of the trio API
    from vc4rt import (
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
    Buffer = _Asyncio.derive(vc4rt.Buffer)
    Context = _Asyncio.derive(vc4rt.Context)
    Event = _Asyncio.derive(vc4rt.Event)
    Image = _Asyncio.derive(vc4rt.Image)
    Kernel = _Asyncio.derive(vc4rt.Kernel)
    Pool = _Asyncio.derive(vc4rt.Pool)
    Program = _Asyncio.derive(vc4rt.Program)
    Queue = _Asyncio.derive(vc4rt.Queue)
    Sampler = _Asyncio.derive(vc4rt.Sampler)
    Scope = _Asyncio.derive(vc4rt.Scope)
    UserEvent = _Asyncio.derive(vc4rt.UserEvent)

    @wraps(vc4rt.open_context, assigned=["__doc__"])
    @asynccontextmanager
    async def open_context(*args, **options):
        factory = _Asyncio(_running_loop())
        try:
            async with _Entry(Call(factory, vc4rt.open_context, args, options)) as context:
                bridge.watch_sigterm()
                yield context
        finally:
            bridge.watch_sigterm()

    @wraps(vc4rt.wait_for_events, assigned=["__doc__"])
    async def wait_for_events(events):
        await _run(vc4rt.wait_for_events, targets(events))
