"""What a section of the benchmarks is.

A section is a module of this package, named in `SECTIONS`, with one generator::

    def measure(options: Options) -> Iterator[Figure]:
        step("timing round trips")
        check(result == expected, "the tiny kernel's result")
        yield Figure("Enqueue and await, over PoCL's", ours / theirs, "x", at_most=0.75)

It runs in a process of its own. Its docstring is published as the method behind its figures.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SECTIONS = (
    "kernels",
    "images",
    "libraries",
    "code",
    "vc4c",
    "build",
    "engine",
    "oclgrind",
    "check",
    "runtime",
    "services",
    "icd",
    "board",
    "remote",
    "explorer",
)


@dataclass(frozen=True)
class Options:
    vc4c: Path | None = None  # a folder of VC4C's binaries


@dataclass(frozen=True)
class Figure:
    """One with a ``workload`` goes in a breakdown by workload, in the column ``name``."""

    name: str
    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""  # such as the two times behind a ratio
    workload: str = ""
    table: str = ""  # the title of its breakdown, if that is not the common one

    @property
    def margin(self) -> float | None:
        """How many times better than its goal this is: 1 or more meets it."""
        if self.at_least is not None:
            return self.value / self.at_least
        if self.at_most is not None:
            return self.at_most / self.value if self.value > 0 else float("inf")
        return None


class UnavailableError(Exception):
    """The section lacks something that it needs. Its earlier figures stay in place."""


class WrongResultError(Exception):
    pass


def check(correct: object, what: str) -> None:
    """No figure is worth having from a run that gave a wrong result."""
    if not correct:
        raise WrongResultError(f"wrong result: {what}")


def step(activity: str = "") -> None:
    """On a terminal, show what is going on until the next step or figure."""
    if sys.stderr.isatty():
        print(f"\r\x1b[K{activity}", end="", file=sys.stderr, flush=True)


def peer_device(platform_name: str = "Portable Computing Language") -> Any | None:
    """Return PyOpenCL's device for an installed peer, by default PoCL."""
    try:
        import pyopencl
    except ImportError:
        return None
    try:
        platforms = [each for each in pyopencl.get_platforms() if each.name == platform_name]
        return platforms[0].get_devices()[0] if platforms else None
    except pyopencl.Error:
        return None
