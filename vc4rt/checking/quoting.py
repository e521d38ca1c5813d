"""Quotes lines of the user's Python code."""

from __future__ import annotations

import linecache
import re
from pathlib import Path

from vc4rt.plugins.observations import Origin


def quote(origin: Origin) -> str:
    if not origin.line:  # it names a call from C
        return origin.file
    return f"{Path(origin.file).name}:{origin.line}  {_text(origin)}".rstrip()


def variable(origin: Origin) -> str | None:
    """The name that this line gives to the event of an enqueue."""
    assignment = re.match(r"([\w.]+) = [\w.]+\.enqueue_", _text(origin))
    return assignment[1] if assignment else None


def _text(origin: Origin) -> str:
    return linecache.getline(origin.file, origin.line).strip()
