"""Stops a build whose macros expand beyond all reason, which clang itself would never do."""

from __future__ import annotations

import os
import resource
import subprocess
from collections.abc import Callable
from functools import partial

from vc4rt.compiler.diagnostics import ProgramError

MAX_GROWTH_BYTES = 4 << 20  # that preprocessing may add to a program and its included files
MAX_CPU_SECONDS = 2  # for preprocessing, and one more for each MiB of source


def check(preprocess: list[str], source_bytes: Callable[[], int]) -> None:
    """Run clang's preprocessor alone, under limits. Any other fault is for the real run to find."""
    seconds = MAX_CPU_SECONDS + (source_bytes() >> 20)
    with subprocess.Popen(
        preprocess,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        preexec_fn=partial(resource.setrlimit, resource.RLIMIT_CPU, (seconds, seconds)),
    ) as process:
        assert process.stdout
        size = 0
        while chunk := process.stdout.read(1 << 20):
            size += len(chunk)
            if size > MAX_GROWTH_BYTES and size > MAX_GROWTH_BYTES + source_bytes():
                process.kill()
                limit = MAX_GROWTH_BYTES >> 20
                raise ProgramError(
                    f"error: macros expand the program past the limit of {limit} MiB"
                )
        usage = os.wait4(process.pid, 0)[2]
    if usage.ru_utime + usage.ru_stime > 0.95 * seconds:  # the kernel counts in coarser ticks
        raise ProgramError(f"error: expanding the program's macros passed the limit of {seconds} s")
