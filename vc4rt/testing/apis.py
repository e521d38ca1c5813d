"""Plays a scenario in one run, with a context of the API that it is written for."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, cast

import trio

import vc4rt
from vc4rt.testing.engine import Engine
from vc4rt.testing.guests import Cancelled, LazyLoop, VirtualLoop, hosting
from vc4rt.testing.run import Run

Api = Literal["trio", "aio", "sync"]
Scenario = Callable[[Any], object]


def _play_trio(run: Run, scenario: Scenario) -> None:
    engine, bridge = Engine(run), LazyLoop(run)

    async def hold_context() -> None:
        """The scenario has a task of its own, so the context can close even if that is stuck."""
        bridge.serve_this_task()
        with _context_errors(run) as opened:
            async with vc4rt.open_context(**_options(run)) as context:
                opened()
                engine.nursery.start_soon(play, context, name="scenario")
                await engine.closing.wait()

    async def play(context: vc4rt.Context) -> None:
        scope = trio.CancelScope()
        with _playing(engine, scope.cancel), scope:
            await _start(run, scenario, context)
        if engine.environment.closes_early:
            engine.closing.set()

    def finish_bridge() -> bool:
        """What the scenario has left on a context of `vc4rt.sync` runs now."""
        if not engine.environment.scenario_running:
            bridge.finish()
        return False

    engine.on_stall = finish_bridge
    with bridge:
        engine.drive(hold_context)


def _play_sync(run: Run, scenario: Scenario) -> None:
    with (
        hosting(run) as (engine, guest),
        _context_errors(run) as opened,
        vc4rt.sync.open_context(**_options(run)) as context,
    ):
        opened()
        with _playing(engine, lambda: guest.interrupt(Cancelled()), Cancelled):
            if inspect.isawaitable(result := scenario(context)):
                getattr(result, "close", int)()  # or else Python warns that nobody awaited it
                run.give_up(TypeError("with api='sync', scenario must be a plain function"))
        guest.interrupt(None)  # a cancellation may have come too late
        if not engine.environment.closes_early:
            guest.wait_until(engine.closing.is_set)


def _play_aio(run: Run, scenario: Scenario) -> None:
    async def play() -> None:
        task, closing = asyncio.current_task(), asyncio.Event()
        assert task is not None
        engine.on_closing = lambda: loop.is_closed() or loop.call_soon_threadsafe(closing.set)

        def cancel() -> None:
            loop.call_soon_threadsafe(lambda: engine.environment.scenario_running and task.cancel())

        async with vc4rt.aio.open_context(**_options(run)) as context:
            opened()
            with _playing(engine, cancel, asyncio.CancelledError):
                await _start(run, scenario, context)
            task.uncancel()
            await loop.cancel_other_tasks()  # as `asyncio.run` does, but with the context open
            if not engine.environment.closes_early:
                await closing.wait()

    with (
        hosting(run) as (engine, guest),
        _context_errors(run) as opened,
        asyncio.Runner(loop_factory=lambda: VirtualLoop(guest)) as runner,
    ):
        loop = cast(VirtualLoop, runner.get_loop())
        loop.run_until_complete(play())


PLAYERS: dict[Api, Callable[[Run, Scenario], None]] = {
    "trio": _play_trio,
    "aio": _play_aio,
    "sync": _play_sync,
}


def _options(run: Run) -> dict[str, Any]:
    return run.settings.context_options


@contextmanager
def _context_errors(run: Run) -> Iterator[Callable[[], None]]:
    """Until the context is open an error is a misuse, and later a callback's or a plugin's."""
    report = run.give_up

    def opened() -> None:
        nonlocal report
        report = run.caught

    try:
        yield opened
    except BaseException as error:
        report(error)


@contextmanager
def _playing(
    engine: Engine, cancel: Callable[[], object], *cancellations: type[BaseException]
) -> Iterator[None]:
    environment = engine.environment
    environment.scenario_running, environment.cancel = True, cancel
    try:
        yield
    except BaseException as error:
        if not (environment.cancelled and isinstance(error, cancellations)):
            engine.run.caught(error)
    environment.scenario_running = False
    environment.history.scenario_returned = True


def _start(run: Run, scenario: Scenario, context: object) -> Awaitable[object]:
    """A scenario that cannot even be called is a misuse, and no schedule's fault."""
    try:
        if not inspect.isawaitable(started := scenario(context)):
            raise TypeError(f"it returned {type(started).__name__}; did you mean api='sync'?")
    except TypeError as cause:
        run.give_up(TypeError(f"scenario must be an async function that takes a context: {cause}"))
        raise
    return started
