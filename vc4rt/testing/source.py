"""Finds and quotes the user's lines."""

from __future__ import annotations

import contextlib
import linecache
import os
import re
import traceback
from collections.abc import Iterable
from pathlib import Path

import trio

from vc4rt.plugins.observations import Origin

_OURS = f"{Path(__file__).parents[1]}{os.sep}"
_LIBRARIES = (_OURS, f"{Path(trio.__file__).parent}{os.sep}", contextlib.__file__)


def is_ours(file: str) -> bool:
    return file.startswith(_OURS)


def is_users(origin: Origin) -> bool:
    return not origin.file.startswith(_LIBRARIES)


def suspended_at(coroutine: object) -> Origin | None:
    """The user's innermost line in a chain of awaits."""
    origins = []
    while frame := getattr(coroutine, "cr_frame", None):
        origins.append(Origin(frame.f_code.co_filename, frame.f_lineno))
        coroutine = getattr(coroutine, "cr_await", None)
    return _innermost(origins)


def raised_at(error: BaseException) -> Origin | None:
    """The user's innermost line in a traceback, but for helpers that hide from pytest's."""
    return _innermost(
        Origin(frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if "__tracebackhide__" not in frame.f_code.co_varnames
    )


def quote(origin: Origin) -> str:
    return f"{Path(origin.file).name}:{origin.line}  {_text(origin)}".rstrip()


def variable(origin: Origin) -> str | None:
    """The name that this line gives to the event of an enqueue."""
    assignment = re.match(r"([\w.]+) = [\w.]+\.enqueue_", _text(origin))
    return assignment[1] if assignment else None


def _text(origin: Origin) -> str:
    return linecache.getline(origin.file, origin.line).strip()


def _innermost(origins: Iterable[Origin]) -> Origin | None:
    return next(filter(is_users, reversed(list(origins))), None)
