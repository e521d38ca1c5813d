"""Spreads work over the host's cores. Only the compiler's own process may use it, as it forks."""

from __future__ import annotations

import contextlib
import os
import pickle
from collections.abc import Callable, Sequence
from typing import IO, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_PROCESSES = 4


def forked_map(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The results are those of `map`: what a fork fails to do is done again here, and raises."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = max(min(cores or 1, len(items), _MOST_PROCESSES), 1)
    shares = [range(first, len(items), count) for first in range(count)]
    results: dict[int, R] = {}
    with contextlib.ExitStack() as stack:
        pipes = []
        for share in shares[1:]:
            with contextlib.suppress(OSError):
                pipes.append(_fork(stack, function, {index: items[index] for index in share}))
        with contextlib.suppress(Exception):  # so that the first item's error comes first
            for index in shares[0]:
                results[index] = function(items[index])
        for pipe in pipes:
            with contextlib.suppress(EOFError, pickle.UnpicklingError):
                results |= pickle.load(pipe)
    return [results[i] if i in results else function(item) for i, item in enumerate(items)]


def _fork(
    stack: contextlib.ExitStack, function: Callable[[T], R], share: dict[int, T]
) -> IO[bytes]:
    reader, writer = os.pipe()
    pipe = stack.enter_context(open(reader, "rb"))  # noqa: SIM115
    with open(writer, "wb") as answer:
        if not (child := os.fork()):
            try:
                pickle.dump({index: function(item) for index, item in share.items()}, answer)
                answer.flush()
            finally:
                os._exit(0)
    stack.callback(os.waitpid, child, 0)
    return pipe
