"""Explores code that does not run under trio: plain functions, their threads, and asyncio.

Such code runs on threads of its own, the *guests*, and reaches the runtime through the bridge. So
`loop` stands in for the bridge's trio thread, and gives each `guest` a task there. A guest runs
only while its task has the turn. `primitives` has locks, sleeps and new threads pass the turn on,
and `event_loop` does so for asyncio.
"""

from vc4rt.testing.guests.event_loop import VirtualLoop
from vc4rt.testing.guests.guest import Cancelled
from vc4rt.testing.guests.loop import LazyLoop, hosting

__all__ = ["Cancelled", "LazyLoop", "VirtualLoop", "hosting"]
