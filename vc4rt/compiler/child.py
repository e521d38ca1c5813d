"""The compiler's process, which `process.py` runs as a script.

Each request on standard input names a scratch directory that holds a job. The answer is left in
that directory, and a byte on standard output says so.
"""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import resource
import select
import shutil
import signal
import sys
import tempfile
import threading
import time
import types
from typing import BinaryIO

_IDLE_SECONDS = 5
_CPU_SECONDS = 10  # after this much work, take no more: LLVM frees some memory only at exit
# LLVM and the back end both recurse over nested control flow. Only pages in use take memory.
_STACK_BYTES = 256 << 20
_RECURSION_LIMIT = 100_000


def main() -> None:
    replies = os.dup(1)
    os.dup2(2, 1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if the host ignores it, clang's status is lost
    gc.set_threshold(200_000)
    sys.setrecursionlimit(_RECURSION_LIMIT)
    threading.stack_size(_STACK_BYTES)
    _skip_the_hosts_side()
    while (scratch := _next_request()) and _serve(scratch):
        os.write(replies, b"!")
    os._exit(0)


def _next_request() -> str | None:
    if time.process_time() < _CPU_SECONDS and select.select([0], [], [], _IDLE_SECONDS)[0]:
        with contextlib.suppress(EOFError):  # the host has gone
            return str(pickle.load(sys.stdin.buffer))
    return None


def _serve(scratch: str) -> bool:
    tempfile.tempdir = scratch
    answered = threading.Event()
    with open(os.path.join(scratch, "job"), "rb") as job:
        host, sys.path, seconds, memory = pickle.load(job)
        _limit(resource.RLIMIT_DATA, memory + _STACK_BYTES)
        _limit(resource.RLIMIT_CPU, _CPU_SECONDS + 2 * int(seconds))  # in case the host is stopped
        _limit(resource.RLIMIT_CORE, 0)
        work = threading.Thread(target=_work, args=(job, scratch, answered))
        work.start()
        while work.is_alive():
            work.join(0.1)
            if os.getppid() != host:
                shutil.rmtree(scratch, ignore_errors=True)
                os.killpg(0, signal.SIGKILL)  # this process leads a group, and clang is in it
    return answered.is_set()


def _work(job: BinaryIO, scratch: str, answered: threading.Event) -> None:
    from vc4rt.compiler.job import Specialisation
    from vc4rt.errors import BuildError, Error

    answer: object
    try:
        request = pickle.load(job)
        if isinstance(request, Specialisation):  # which need not wait for LLVM to load
            from vc4rt.compiler.backend.job import run as specialise

            answer = specialise(request)
        else:
            from vc4rt.compiler.pipeline import run

            answer = run(request)
    except Error as error:
        answer = (error.code, error.message, error.log if isinstance(error, BuildError) else "")
    with open(os.path.join(scratch, "answer"), "wb") as file:
        pickle.dump(answer, file)
    answered.set()


def _limit(kind: int, value: int) -> None:
    soft, hard = resource.getrlimit(kind)
    resource.setrlimit(kind, (value if soft == resource.RLIM_INFINITY else min(value, soft), hard))


def _skip_the_hosts_side() -> None:
    """Stand in for this package's ``__init__``, whose imports take as long as a small build."""
    package = sys.modules["vc4rt.compiler"] = types.ModuleType("vc4rt.compiler")
    package.__path__ = [os.path.dirname(__file__)]


if __name__ == "__main__":
    main()
