"""What all the runs of one exploration share."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Protocol, cast

from vc4rt.plugins import discovery
from vc4rt.testing.history import History
from vc4rt.testing.leaks import LeakCheck
from vc4rt.testing.reuse import Platforms


class Sensor(Protocol):
    temperature: float


class Settings:
    def __init__(
        self,
        faults: Collection[str],
        *,
        races: bool = True,
        leaks: bool = True,
        strict_flush: bool = False,
        max_steps: int = 50_000,
        backend: object = None,
        plugins: Iterable[object] = (),
        profile: str | None = None,
        **context_options: object,
    ) -> None:
        self.faults, self.context_options = faults, context_options
        self.races, self.leaks = races, leaks
        self.strict_flush, self.max_steps = strict_flush, max_steps
        self.history, self.leak_check = History(), LeakCheck()
        if isinstance(plugins, str):
            raise TypeError(f"plugins must be a list, such as [{plugins!r}]")
        # A real sensor would steer the run, so a made-up one always answers before the backend.
        add_ons = [discovery.load(plugin) for plugin in ("fake_thermal", *plugins)]
        self.sensor = cast(Sensor, [a for a in add_ons if isinstance(a, type(add_ons[0]))][-1])
        self.platforms = Platforms(backend, add_ons, [self.history, self.leak_check], profile)
