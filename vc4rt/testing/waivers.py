"""`waive_races`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from vc4rt import bridge
from vc4rt.api.resource import Resource, state_of
from vc4rt.bridge.proxy import Proxy, targets
from vc4rt.core.memory import MemoryState

if TYPE_CHECKING:
    import vc4rt


def waive_races(
    memory: vc4rt.Buffer | vc4rt.Image | vc4rt.sync.Buffer | vc4rt.sync.Image,
) -> None:
    """From now on, report no race between commands on this buffer and its sub-buffers, or image."""
    target = targets(memory)
    if not (isinstance(target, Resource) and isinstance(state := state_of(target), MemoryState)):
        raise TypeError(f"waive_races takes a buffer or an image, not {type(memory).__name__}")
    if state.allocation != state.id:
        raise ValueError(f"{state} is part of buffer {state.allocation}; waive the races of that")
    if isinstance(memory, Proxy):
        bridge.call(_waive, state)
    else:
        _waive(state)


def _waive(state: MemoryState) -> None:
    state.check()
    state.session.system.notify(state.session.hook.vc4rt_races_waived, allocation=state.id)
