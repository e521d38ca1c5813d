"""Trio in one background thread, for callers that do not run under trio.

Work reaches the thread in the order given, with the caller's context variables.
"""

from vc4rt.bridge.blocks import Block, watch_sigterm
from vc4rt.bridge.callbacks import call_back
from vc4rt.bridge.calls import Task, call, post, run
from vc4rt.bridge.thread import on_loop, shutdown

__all__ = [
    "Block",
    "Task",
    "call",
    "call_back",
    "on_loop",
    "post",
    "run",
    "shutdown",
    "watch_sigterm",
]
