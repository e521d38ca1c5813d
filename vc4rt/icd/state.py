"""What the calls of one process share."""

from __future__ import annotations

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import trio

from vc4rt import Context, Platform
from vc4rt.api.memory import MemoryObject
from vc4rt.icd.callbacks import Callbacks
from vc4rt.icd.handles import Handles
from vc4rt.icd.host import PendingTransfers
from vc4rt.icd.host_pixels import Pitches


@dataclass
class OpenContext:
    properties: tuple[int, ...]
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)  # cancelling it closes
    closed: trio.Event = field(default_factory=trio.Event)


@dataclass
class State:
    platform: Platform
    handles: Handles
    callbacks: Callbacks
    nursery: trio.Nursery
    functions: dict[str, int]  # the addresses of the extensions' functions
    transfers: PendingTransfers | None  # in a Python host
    caller: int = 0  # the thread whose call is being answered
    contexts: dict[Context, OpenContext] = field(default_factory=dict)
    # Of the host memory that an image was made from. The device keeps no gaps between rows.
    pitches: WeakKeyDictionary[MemoryObject, Pitches] = field(default_factory=WeakKeyDictionary)
