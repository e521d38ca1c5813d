"""Keeps a call's way across the threads out of what its caller has to read."""

from __future__ import annotations

from types import TracebackType

from vc4rt.errors import Error

_CARRIERS = ("vc4rt.bridge.", "vc4rt.sync.", "vc4rt.aio.", "outcome.")
_RUNTIME = ("vc4rt.", "outcome.", "trio.", "contextlib.")


def shorten(error: BaseException) -> None:
    """Call this before a bare ``raise``. The frames of users' and plugins' code always stay.

    An `Error` says all in its message. Anything else may be a bug, so it loses only the bridge.
    """
    if not isinstance(error, Exception):
        return
    hidden = _RUNTIME if isinstance(error, Error) else _CARRIERS
    kept, entry = [], error.__traceback__
    while entry is not None:
        if not f"{entry.tb_frame.f_globals.get('__name__')}.".startswith(hidden):
            kept.append(entry)
        entry = entry.tb_next
    shortened = None
    for entry in reversed(kept):
        shortened = TracebackType(shortened, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    error.__traceback__ = shortened
