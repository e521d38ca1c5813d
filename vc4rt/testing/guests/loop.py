"""What stands in for the bridge's trio thread: an engine on a thread of its own."""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import outcome
import trio

from vc4rt.bridge import thread as bridge
from vc4rt.testing.engine import Engine, current_engine
from vc4rt.testing.errors import ScenarioError
from vc4rt.testing.guests import primitives
from vc4rt.testing.guests.event_loop import VirtualLoop
from vc4rt.testing.guests.guest import Dismissed, Guest, here
from vc4rt.testing.run import Run
from vc4rt.testing.tasks import Abandoned

_EXIT_SECONDS = 1.0  # of real time, for a thread that has had its last turn


class ExploredLoop(bridge.Loop):
    """A call that is sent is made at once, in the sender's turn."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.engine = Engine(run)
        self.thread = threading.Thread(target=self._main, name="vc4rt-explorer", daemon=True)
        self._guests: list[Guest] = []
        self._threads: list[threading.Thread] = []
        self.first = Guest(self.engine, "scenario", self._guests)
        self._ended = False

    @property
    def running(self) -> bool:
        return not self._ended

    def start(self) -> None:
        self.thread.start()
        self.first.arrive()

    def finish(self) -> None:
        """The first guest leaves, and waits until the engine and the other guests have ended."""
        was_free = self.first.free
        self.first.leave()
        self.thread.join(_EXIT_SECONDS if was_free else None)
        for thread in self._threads:
            thread.join(_EXIT_SECONDS)

    def find(self) -> ExploredLoop | None:
        """Itself, on its own thread and on its guests'."""
        engine = here.guest.engine if here.guest else current_engine()
        return self if engine is self.engine else None

    def send(self, function: Callable[..., object], *args: object) -> bool:
        call = partial(contextvars.copy_context().run, function, *args)
        if current_engine() is self.engine:
            try:
                self._token.run_sync_soon(call)
            except trio.RunFinishedError:
                return False
            return True
        if not isinstance(asyncio._get_running_loop(), VirtualLoop | None):
            error = ScenarioError(
                "vc4rt was called from an asyncio loop that the explorer does not steer. Pass "
                "api='aio', or api='sync' for a scenario that calls asyncio.run"
            )
            self.engine.run.give_up(error)
            raise error
        return (here.guest or self.first).call(call)

    def wait(self, results: list[Any], given: threading.Lock) -> None:
        (here.guest or self.first).wait_until(results.__len__)

    def start_thread(
        self, work: Callable[[], object], deliver: Callable[[outcome.Outcome[Any]], object]
    ) -> None:
        thread = threading.Thread(target=lambda: deliver(outcome.capture(work)), daemon=True)
        self.admit(thread, "callback")
        thread.start()

    def stop(self) -> None:
        """A run ends with its scenario. SIGTERM, which asks for this, ends the process next."""
        self._ended = True

    def admit(self, thread: threading.Thread, title: str | None = None) -> Guest:
        """Make a guest of a thread that is about to start."""
        self._threads.append(thread)
        guest = Guest(self.engine, title or f"thread {len(self._threads)}", self._guests)
        body = thread.run

        def run() -> None:
            nonlocal body
            del thread.run
            here.guest = guest
            try:
                guest.arrive()
                if not guest.free:
                    with suppress(SystemExit, Abandoned):
                        body()
            except BaseException as error:
                self.engine.run.caught(error)
            finally:
                del body
                guest.leave()

        thread.run = run  # type: ignore[method-assign]
        if here.guest:
            here.guest.call(partial(self._attend, guest))
        else:
            self._attend(guest)
        return guest

    def _attend(self, guest: Guest) -> None:
        self.engine.nursery.start_soon(guest.attend, name="guest")

    def _main(self) -> None:
        try:
            self.engine.drive(self._serve)
        except BaseException as error:
            self.engine.run.give_up(error)
        finally:
            self._ended = True
            for guest in self._guests:
                guest.release()

    async def _serve(self) -> None:
        self._token = trio.lowlevel.current_trio_token()
        async with trio.open_nursery() as self.nursery:
            self._attend(self.first)
            await self.engine.dismissed.wait()
            if not self.first.ended:
                self.engine.note_stuck("the context cannot close")
            for guest in self._guests:
                guest.interrupt(Dismissed())
            self.nursery.cancel_scope.cancel()


@contextmanager
def hosting(run: Run) -> Iterator[tuple[Engine, Guest]]:
    """Start an engine, and make this thread its first guest."""
    loop = ExploredLoop(run)
    bridge.find_stand_in = loop.find
    try:
        with primitives.patched(loop.admit):
            loop.start()
            here.guest = loop.first
            try:
                yield loop.engine, loop.first
            finally:
                here.guest = None
                loop.finish()
    finally:
        bridge.find_stand_in = None


_IN_SCENARIO = contextvars.ContextVar("in_scenario", default=False)


class LazyLoop:
    """For a trio scenario, whose calls of `vc4rt.sync` block its engine and so need a second one.

    Its tasks and their `trio.to_thread` calls run one at a time, and are together the first guest.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._loop: ExploredLoop | None = None
        self._cleanup = ExitStack()

    def __enter__(self) -> None:
        bridge.find_stand_in = self._find

    def __exit__(self, *_: object) -> None:
        try:
            self.finish()
        finally:
            bridge.find_stand_in = None

    def serve_this_task(self) -> None:
        """And all the tasks and threads that inherit its context variables."""
        _IN_SCENARIO.set(True)

    def finish(self) -> None:
        self._cleanup.close()

    def _find(self) -> ExploredLoop | None:
        if self._loop and self._loop.find():
            return self._loop
        if not (_IN_SCENARIO.get() or current_engine()):
            return None
        if self._loop is None:
            self._loop = loop = ExploredLoop(self._run)
            loop.first.patient = True  # its turn lasts from one call to the next
            self._cleanup.enter_context(primitives.patched(loop.admit))
            loop.start()
            self._cleanup.callback(self._leave, loop)
            loop.engine.environment.scenario_running = True
        self._loop.first.ident = threading.get_ident()
        return self._loop

    def _leave(self, loop: ExploredLoop) -> None:
        loop.engine.environment.scenario_running = False
        loop.finish()
