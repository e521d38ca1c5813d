"""Where `vc4rt.testing` takes over the contexts that code under test opens for itself."""

from __future__ import annotations

from typing import Any, Protocol

from vc4rt.actors.scheduler import Scheduler


class Supervisor(Protocol):
    check: Any  # for a context that does not say whether it wants check mode

    def adopt(
        self, backend: object, plugins: Any, profile: str | None, device: Any
    ) -> tuple[Any, Scheduler]:
        """Give the device and the scheduler for a context that is opening with these arguments."""

    def note_refusal(self, scheduler: Scheduler) -> None:
        """This scheduler's context was used after its close, or from the wrong thread."""


supervisor: Supervisor | None = None  # during a run of the explorer
