"""Run a job in a child process, which can be stopped, holds no GIL of ours and may even crash.

Starting the child takes longer than a small build, so it stays a few seconds for the next job.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import pickle
import re
import selectors
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

from vc4rt.compiler.diagnostics import ProgramError
from vc4rt.compiler.job import Job, Language, Result, Specialisation
from vc4rt.errors import BuildError

MAX_SECONDS = 300.0
MAX_MEMORY_BYTES = 2 << 30

_SCRIPT = Path(__file__).with_name("child.py")
_POLL_SECONDS = 0.02
_OUT_OF_MEMORY = re.compile(r"MemoryError|out of memory|bad_alloc")
_turns = threading.Semaphore(max(4, os.cpu_count() or 1))  # a flood of builds waits in line
_idle: list[_Child] = []


class CrashError(ProgramError):
    """The child ended without an answer."""


class _Child:
    def __init__(self, scratch: Path) -> None:
        self.directory = _working_directory()
        # We keep both ends, since writing to a child that has left would kill a C host.
        self._requests = os.pipe()
        try:
            with open(scratch / "output", "wb") as output:
                self.process = subprocess.Popen(
                    [sys.executable, "-S", "-P", _SCRIPT],
                    stdin=self._requests[0],
                    stdout=subprocess.PIPE,
                    stderr=output,
                    env=_environment(),
                    process_group=0,
                )
        except OSError:
            self._close_requests()
            raise

    def answers(self, scratch: Path, cancelled: threading.Event) -> bool:
        """Hand over the job in this directory. Unless the child answers it, stop the child."""
        assert self.process.stdout
        deadline, answered = time.monotonic() + MAX_SECONDS, False
        try:
            os.write(self._requests[1], pickle.dumps(str(scratch)))
            with selectors.PollSelector() as selector:
                selector.register(self.process.stdout, selectors.EVENT_READ)
                while not selector.select(_POLL_SECONDS):
                    _check_cancelled(cancelled)
                    if time.monotonic() > deadline:
                        limit = f"{MAX_SECONDS:g} s"
                        raise ProgramError(f"error: the build passed its time limit of {limit}")
            answered = bool(self.process.stdout.read(1))
        finally:
            if not answered:
                self.stop()
        return answered

    def stop(self) -> None:
        with self.process:
            if self.process.poll() is None:  # after a fork it is not our child, and seems ended
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self.process.pid, signal.SIGKILL)
        self._close_requests()

    def _close_requests(self) -> None:
        for end in self._requests:
            os.close(end)


def run_in_child(job: Job | Specialisation, cancelled: threading.Event) -> Result:
    while not _turns.acquire(timeout=_POLL_SECONDS):
        _check_cancelled(cancelled)
    try:
        with tempfile.TemporaryDirectory(prefix="vc4rt-", ignore_cleanup_errors=True) as scratch:
            try:
                return _run(job, Path(scratch), cancelled)
            except CrashError as crash:
                # LLVM's strength reduction fails an assertion of its own on a few valid loops.
                if not isinstance(job, Job) or job.goal != "executable":
                    raise
                if "Assertion" not in crash.message:
                    raise
            return _run(replace(job, reduce_strength=False), Path(scratch), cancelled)
    except OSError as error:
        raise ProgramError(f"error: the compiler could not run: {error}") from error
    finally:
        _turns.release()


def unload() -> None:
    """End the children that wait for another job."""
    while child := _take_idle():
        child.stop()


def _run(job: Job | Specialisation, scratch: Path, cancelled: threading.Event) -> Result:
    settings = (os.getpid(), list(filter(None, sys.path)), MAX_SECONDS, MAX_MEMORY_BYTES)
    (scratch / "job").write_bytes(pickle.dumps(settings) + pickle.dumps(job))
    child = _take_idle()
    if child and child.directory != _working_directory():
        child.stop()
        child = None
    if not (child and child.answers(scratch, cancelled)):  # it may have tired of waiting
        child = _Child(scratch)
        if not child.answers(scratch, cancelled):
            raise _crash(scratch, child.process.returncode)
    if isinstance(job, Specialisation) or all(
        given.language is Language.OPENCL_C for given in job.inputs
    ):
        _idle.append(child)
    else:
        child.stop()  # damaged IR can leave LLVM's memory damaged too
    answer: Result | tuple[int, str, str] = pickle.loads((scratch / "answer").read_bytes())
    if isinstance(answer, Result):
        return answer
    raise BuildError(*answer)


def _take_idle() -> _Child | None:
    with contextlib.suppress(IndexError):
        return _idle.pop()
    return None


def _environment() -> dict[str, str]:
    ignored = "PYTHON" if sys.flags.ignore_environment else ()  # as in a C host
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ignored)}
    return kept | {"PYTHONHASHSEED": "0"}  # the same code, whatever order a pass takes a set in


def _working_directory() -> object:
    """Identify the directory in which relative includes are found, even if it has lost its name."""
    with contextlib.suppress(OSError):
        status = os.stat(".")
        return status.st_dev, status.st_ino
    return None


def _check_cancelled(cancelled: threading.Event) -> None:
    if cancelled.is_set():
        raise ProgramError("error: the build was cancelled")


def _crash(scratch: Path, status: int) -> CrashError:
    output = (scratch / "output").read_bytes()[-8192:].decode(errors="replace").strip()
    if _OUT_OF_MEMORY.search(output):
        limit = MAX_MEMORY_BYTES >> 20
        return CrashError(f"error: the build passed its memory limit of {limit} MiB")
    cause = output.rpartition("\n")[2] or _ending(status)
    return CrashError(f"error: the compiler stopped unexpectedly: {cause}\n{output}")


def _ending(status: int) -> str:
    if status < 0:
        return str(signal.strsignal(-status))
    return f"exit status {status}" if status else "it gave no reason"  # or SIGCHLD is ignored


atexit.register(unload)
os.register_at_fork(after_in_child=unload)
