"""Ties functions to the names in the table."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TypeVar

Result = int | Awaitable[int | None] | None
Function = Callable[..., Result]
F = TypeVar("F", bound=Function)

FUNCTIONS: dict[str, Function] = {}


def answers(*names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        FUNCTIONS.update(dict.fromkeys(names, function))
        return function

    return register
