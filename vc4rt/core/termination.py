"""Closes the open contexts before SIGTERM ends the process.

The signal's default action would leave a compiler running, and a Pi's GPU memory taken. An
application that handles the signal itself is left alone.
"""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

_GRACE_SECONDS = 5.0  # for a task that never yields, or that shields itself

_blocks: dict[trio.CancelScope, trio.lowlevel.TrioToken] = {}
_received = threading.Event()


@asynccontextmanager
async def sigterm_deferred() -> AsyncIterator[None]:
    """SIGTERM cancels all such blocks, and takes effect when the last has been left."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGTERM) not in (signal.SIG_DFL, _receive):
        yield
        return
    scope = trio.CancelScope()
    _blocks[scope] = trio.lowlevel.current_trio_token()
    signal.signal(signal.SIGTERM, _receive)
    try:
        with scope:
            yield
    finally:
        _blocks.pop(scope, None)
        if not _blocks:
            _restore_default()
            if _received.is_set():
                terminate()
    if scope.cancelled_caught:  # what follows the block must not take its work for done
        await trio.sleep_forever()


def _receive(*_: object) -> None:
    _restore_default()
    if not _blocks:
        terminate()
    _received.set()
    for scope, token in _blocks.items():
        token.run_sync_soon(scope.cancel)
    timer = threading.Timer(_GRACE_SECONDS, terminate)
    timer.daemon = True
    timer.start()


def terminate() -> None:
    """End the process by SIGTERM, which must have its default action again."""
    signal.raise_signal(signal.SIGTERM)
    os._exit(128 + signal.SIGTERM)  # a container's first process is deaf to the default action


def _restore_default() -> None:
    if signal.getsignal(signal.SIGTERM) is _receive:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _forget_parent() -> None:
    _restore_default()
    _blocks.clear()
    _received.clear()


os.register_at_fork(after_in_child=_forget_parent)
