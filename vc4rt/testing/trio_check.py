"""Checks that trio behaves as `tasks` and `scheduler` assume, beyond what trio documents.

If it did not, the explorer could hang, or pass a scenario whose orders it had never steered.
"""

from __future__ import annotations

from functools import cache
from importlib import metadata

import trio
from trio.lowlevel import Abort, Task

from vc4rt.testing.errors import ScenarioError

_PATIENCE = 10.0  # seconds, which only a trio that breaks an assumption takes
_EXPECTED = ["spawned", "scheduled", "substitute", "body", "stepped", "woken", "counted"]


class _Probe(trio.abc.Instrument):
    def __init__(self) -> None:
        self.seen: list[str] = []
        self._child: Task | None = None
        self._sleeper: Task | None = None

    def task_spawned(self, task: Task) -> None:
        async def substitute() -> None:
            self.seen.append("substitute")
            await original

        self.seen.append("spawned")
        self._child, original = task, task.coro
        task.coro = substitute()  # type: ignore[assignment]

    def task_scheduled(self, task: Task) -> None:
        if task is self._child:
            self.seen.append("scheduled")

    def after_task_step(self, task: Task) -> None:
        if task is self._child and self._sleeper:
            self.seen.append("stepped")
            trio.lowlevel.reschedule(self._sleeper)

    async def run(self) -> None:
        async def body() -> None:
            self.seen.append("body")

        async with trio.open_nursery() as nursery:
            trio.lowlevel.add_instrument(self)
            nursery.start_soon(body)
            self._sleeper = trio.lowlevel.current_task()
            with trio.move_on_after(_PATIENCE):
                await trio.lowlevel.wait_task_rescheduled(lambda _: Abort.SUCCEEDED)
                self.seen.append("woken")
        trio.lowlevel.current_trio_token().run_sync_soon(int)
        if trio.lowlevel.current_statistics().run_sync_soon_queue_size == 1:
            self.seen.append("counted")


@cache
def check_trio() -> None:
    probe, failure = _Probe(), None
    try:
        trio.run(probe.run)
    except Exception as cause:
        failure = cause
    if failure or probe.seen != _EXPECTED:
        raise ScenarioError(
            f"the explorer cannot steer the tasks of trio {metadata.version('trio')}: a probe saw "
            f"{probe.seen} in place of {_EXPECTED}. Install an earlier trio, or a later vc4rt"
        ) from failure
