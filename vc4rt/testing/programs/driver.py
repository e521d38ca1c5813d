"""The ICD in a program that ``vc4rt explore`` has started: one run, as long as the process."""

from __future__ import annotations

import atexit
import contextvars
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import outcome
import trio

from vc4rt.bridge import thread as bridge
from vc4rt.core import supervision
from vc4rt.icd.server import Server, serving
from vc4rt.icd.shim import Shim
from vc4rt.testing.engine import Engine, current_engine
from vc4rt.testing.programs.host import Host
from vc4rt.testing.programs.journal import Journal, Orders
from vc4rt.testing.run import Run
from vc4rt.testing.runner import Supervisor
from vc4rt.testing.settings import Settings
from vc4rt.testing.trio_check import check_trio

_EXIT_SECONDS = 5.0


def start(shim: Shim, folder: Path) -> None:
    """Return once calls are being answered."""
    check_trio()
    orders = Orders.read(folder)
    settings = Settings(
        orders.faults,
        races=orders.races,
        leaks=False,  # programs leave their objects to the end of the process
        strict_flush=orders.strict_flush,
        max_steps=sys.maxsize,  # the run has a time limit instead
    )
    _ = settings.platforms.own.device
    journal = Journal(folder, orders.chooser)
    loop = _ProgramLoop(Run(settings, journal), shim, journal, orders)
    bridge.find_stand_in = lambda: loop if current_engine() else None
    supervision.supervisor = Supervisor(loop.engine.run)
    atexit.register(loop.stop)
    loop.thread.start()
    loop.serving.wait()


class _ProgramLoop(bridge.Loop):
    """Only the ICD's server uses it, and from its own thread."""

    def __init__(self, run: Run, shim: Shim, journal: Journal, orders: Orders) -> None:
        super().__init__()
        self.engine = Engine(run)
        self.serving = threading.Event()
        self.thread = threading.Thread(target=self._main, name="vc4rt-explorer", daemon=True)
        self._shim, self._journal, self._orders = shim, journal, orders
        self._host: Host | None = None
        self._pid = os.getpid()

    @property
    def running(self) -> bool:
        return self.thread.is_alive()

    def send(self, function: Callable[..., object], *args: object) -> bool:
        token = trio.lowlevel.current_trio_token()
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(contextvars.copy_context().run, function, *args)
            return True
        return False

    def wait(self, results: list[Any], given: threading.Lock) -> None:
        raise RuntimeError("the loop's own thread cannot wait for it")

    def start_thread(
        self, work: Callable[[], object], deliver: Callable[[outcome.Outcome[Any]], object]
    ) -> None:
        assert self._host is not None
        self._host.call_back(partial(outcome.capture, work), deliver)

    def stop(self) -> None:
        if self._host and os.getpid() == self._pid:
            self._host.exit()
            self.thread.join(_EXIT_SECONDS)

    def _main(self) -> None:
        run = self.engine.run
        try:
            self.engine.drive(self._serve)
        except BaseException as error:
            run.give_up(error)
        finally:
            self._journal.write(run)
            run.settings.platforms.close()
            self.serving.set()

    async def _serve(self) -> None:
        async with serving(self._shim, self.engine.run.settings.platforms.own) as server:
            await self._listen(server)

    async def _listen(self, server: Server) -> None:
        self.nursery = server.state.nursery
        self._host = Host(self.engine, server, self._journal, self._orders)
        self.engine.on_stall = self._host.await_any_call
        self.serving.set()
        await self.engine.closing.wait()
        self.nursery.cancel_scope.cancel()
