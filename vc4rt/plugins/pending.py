"""Helps a `Job` that must wait for more than one thing."""

from __future__ import annotations

from concurrent.futures import Future
from typing import Any


def after_both(first: Future[Any] | None, second: Future[Any] | None) -> Future[Any] | None:
    if first is None or second is None:
        return first or second
    both: Future[None] = Future()
    first.add_done_callback(lambda _: second.add_done_callback(lambda _: both.set_result(None)))
    return both
