"""What the commands share: options that choose a device, progress, and their own failure."""

from __future__ import annotations

import argparse
import contextlib
import sys
import threading
import time
from collections.abc import Iterator

from vc4rt.profiles import PROFILES

_TICK_SECONDS = 0.25


class CommandError(Exception):
    """A failure that OpenCL has no code for. Its message is all that the user sees."""


def add_backend_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        help="as `vc4rt backends` lists them (default: VC4RT_BACKEND, else the GPU or qpu_sim)",
    )


def add_limits_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device-profile", choices=PROFILES, help="the limits to enforce (default: VC4RT_PROFILE)"
    )


@contextlib.contextmanager
def progress(activity: str) -> Iterator[None]:
    """On a terminal, show what a step that takes a while is doing, and for how long."""
    if not sys.stderr.isatty():
        yield
        return
    started, done = time.monotonic(), threading.Event()

    def show() -> None:
        line = ""
        while not done.wait(_TICK_SECONDS):
            line = f"{activity}... {time.monotonic() - started:.0f} s"
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
        if line:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
