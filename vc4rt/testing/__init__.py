"""Explore the orders in which a scenario's commands may run, and check a backend's contract."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vc4rt.testing.contract import BACKEND_CONTRACT as BACKEND_CONTRACT
    from vc4rt.testing.errors import Failure as Failure
    from vc4rt.testing.errors import ScenarioError as ScenarioError
    from vc4rt.testing.errors import ScheduleError as ScheduleError
    from vc4rt.testing.explorer import Exploration as Exploration
    from vc4rt.testing.explorer import explore as explore
    from vc4rt.testing.explorer import replay as replay
    from vc4rt.testing.faults import FAULTS as FAULTS
    from vc4rt.testing.leak_scope import no_leaks as no_leaks
    from vc4rt.testing.waivers import waive_races as waive_races
else:
    # Names load on first use, since every pytest run imports this package for its plugin.
    _HOMES = {
        "BACKEND_CONTRACT": "contract",
        "Exploration": "explorer",
        "FAULTS": "faults",
        "Failure": "errors",
        "ScenarioError": "errors",
        "ScheduleError": "errors",
        "explore": "explorer",
        "no_leaks": "leak_scope",
        "replay": "explorer",
        "waive_races": "waivers",
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'vc4rt.testing' has no attribute {name!r}")
        return getattr(import_module(f"vc4rt.testing.{_HOMES[name]}"), name)

    def __dir__():
        return __all__
