"""Marks the parameters that take a user's function, so that the bridge can run it elsewhere."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


class CallbackParameter(NamedTuple):
    name: str
    position: int
    synchronous: bool  # the runtime cannot wait for it


_MARKED: dict[Callable[..., Any], CallbackParameter] = {}


def takes_callback(name: str, *, synchronous: bool = False) -> Callable[[F], F]:
    def mark(function: F) -> F:
        position = list(inspect.signature(function).parameters).index(name)
        _MARKED[function] = CallbackParameter(name, position, synchronous)
        return function

    return mark


def callback_parameter(function: Callable[..., Any]) -> CallbackParameter | None:
    return _MARKED.get(function)
