"""Finds the user's lines among those of vc4rt and of other libraries."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FrameType

from vc4rt.plugins.observations import Origin

_OURS = f"{Path(__file__).parents[1]}{os.sep}"
_TASK_LIBRARIES = frozenset({"anyio", "asyncio", "trio"})
_LIBRARIES = frozenset(
    {
        *sys.stdlib_module_names,
        *_TASK_LIBRARIES,
        *("vc4rt", "outcome", "pluggy"),
        *("asgi_lifespan", "fastapi", "httpx", "starlette"),
        *("pyopencl", "pytools"),
    }
)
_DEBUGGERS = frozenset({"bdb", "pdb", "pydevd", "_pydevd_bundle"})
_OUTERMOST = ("_take_turns", "_play_aio", "_play_sync")  # beyond these lies the explorer's caller


def is_ours(file: str) -> bool:
    return file.startswith(_OURS)


def is_library(package: str) -> bool:
    return package in _LIBRARIES


def users_line(frame: FrameType | None) -> Origin | None:
    """The user's innermost line on this stack, within its task or scenario."""
    while frame and frame.f_code.co_name not in _OUTERMOST:
        if _package(frame) not in _LIBRARIES:
            return Origin(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None


def suspended_at(coroutine: object) -> Origin | None:
    """The user's innermost line in a chain of awaits."""
    lines = []
    while frame := getattr(coroutine, "cr_frame", None):
        lines.append((frame, frame.f_lineno))
        coroutine = getattr(coroutine, "cr_await", None)
    return _innermost(lines)


def raised_at(error: BaseException) -> Origin | None:
    """The user's innermost line in a traceback, but for helpers that hide from pytest's."""
    return _innermost(
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if "__tracebackhide__" not in frame.f_code.co_varnames
    )


def package_that_spawns(frame: FrameType) -> str:
    """On whose behalf this stack of a task library is starting a task."""
    return next((p for p in _packages(frame) if p not in _TASK_LIBRARIES), "")


def in_debugger(frame: FrameType | None) -> bool:
    return not _DEBUGGERS.isdisjoint(_packages(frame))


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _packages(frame: FrameType | None) -> Iterator[str]:
    while frame:
        yield _package(frame)
        frame = frame.f_back


def _innermost(lines: Iterable[tuple[FrameType, int]]) -> Origin | None:
    for frame, line in reversed(list(lines)):
        if _package(frame) not in _LIBRARIES:
            return Origin(frame.f_code.co_filename, line)
    return None
