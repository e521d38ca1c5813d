"""Finds and quotes the user's lines."""

from __future__ import annotations

import contextlib
import linecache
import os
import re
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

import pluggy
import trio

from vc4rt.plugins.observations import Origin

_OURS = f"{Path(__file__).parents[1]}{os.sep}"
_LIBRARIES = (
    _OURS,
    contextlib.__file__,
    *(f"{Path(str(library.__file__)).parent}{os.sep}" for library in (pluggy, trio)),
)


def is_ours(file: str) -> bool:
    return file.startswith(_OURS)


def called_from() -> Origin | None:
    """The user's innermost line in the running task."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_name != "_take_turns":
        if not frame.f_code.co_filename.startswith(_LIBRARIES):
            return Origin(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None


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
    return next((o for o in reversed(list(origins)) if not o.file.startswith(_LIBRARIES)), None)
