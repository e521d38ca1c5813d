"""Run a job in a child process, which can be stopped, holds no GIL of ours and may even crash."""

from __future__ import annotations

import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from vc4rt.compiler.diagnostics import ProgramError
from vc4rt.compiler.job import Job, Result
from vc4rt.errors import BuildError

MAX_SECONDS = 300.0
MAX_MEMORY_BYTES = 2 << 30

_WORKER = Path(__file__).with_name("worker.py")
_POLL_SECONDS = 0.004
_OUT_OF_MEMORY = re.compile(r"MemoryError|out of memory|bad_alloc")
_turns = threading.Semaphore(max(4, os.cpu_count() or 1))  # a flood of builds waits in line


class CrashError(ProgramError):
    """The child ended without an answer."""


def run_in_child(job: Job, cancelled: threading.Event) -> Result:
    while not _turns.acquire(timeout=10 * _POLL_SECONDS):
        _check_cancelled(cancelled)
    try:
        with tempfile.TemporaryDirectory(prefix="vc4rt-", ignore_cleanup_errors=True) as scratch:
            status = _wait(_start(job, Path(scratch)), cancelled)
            return _answer(Path(scratch), status)
    except OSError as error:
        raise ProgramError(f"error: the compiler could not run: {error}") from error
    finally:
        _turns.release()


def _start(job: Job, scratch: Path) -> subprocess.Popen[bytes]:
    settings = (os.getpid(), list(filter(None, sys.path)), MAX_SECONDS, MAX_MEMORY_BYTES)
    (scratch / "job").write_bytes(pickle.dumps(settings) + pickle.dumps(job))
    with open(scratch / "job", "rb") as request, open(scratch / "output", "wb") as output:
        return subprocess.Popen(
            [sys.executable, "-S", "-P", _WORKER],
            stdin=request,
            stdout=output,
            stderr=output,
            # A fixed hash seed makes builds repeatable, whatever order a pass takes a set in.
            env={**os.environ, "TMPDIR": str(scratch), "PYTHONHASHSEED": "0"},
            start_new_session=True,
        )


def _wait(child: subprocess.Popen[bytes], cancelled: threading.Event) -> int:
    deadline = time.monotonic() + MAX_SECONDS
    try:
        while child.poll() is None:
            _check_cancelled(cancelled)
            if time.monotonic() > deadline:
                raise ProgramError(f"error: the build passed its time limit of {MAX_SECONDS:g} s")
            time.sleep(_POLL_SECONDS)
    finally:
        if child.poll() is None:
            os.killpg(child.pid, signal.SIGKILL)
            child.wait()
    return child.returncode


def _check_cancelled(cancelled: threading.Event) -> None:
    if cancelled.is_set():
        raise ProgramError("error: the build was cancelled")


def _answer(scratch: Path, status: int) -> Result:
    if status == 0 and (scratch / "answer").exists():
        answer: Result | tuple[int, str, str] = pickle.loads((scratch / "answer").read_bytes())
        if isinstance(answer, Result):
            return answer
        raise BuildError(*answer)
    output = (scratch / "output").read_bytes()[-8192:].decode(errors="replace").strip()
    if _OUT_OF_MEMORY.search(output):
        limit = MAX_MEMORY_BYTES >> 20
        raise CrashError(f"error: the build passed its memory limit of {limit} MiB")
    cause = signal.strsignal(-status) if status < 0 else output.rpartition("\n")[2]
    raise CrashError(f"error: the compiler stopped unexpectedly: {cause}\n{output}")
