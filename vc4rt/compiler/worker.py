"""The compiler's process. `process.py` runs this file as a script, with a scratch directory."""

from __future__ import annotations

import gc
import os
import pickle
import resource
import shutil
import signal
import sys
import threading
import types
from typing import NoReturn

# LLVM and the back end both recurse over nested control flow. Only pages in use take memory.
_STACK_BYTES = 256 << 20
_RECURSION_LIMIT = 100_000


def main() -> None:
    parent, sys.path, seconds, memory = pickle.load(sys.stdin.buffer)
    _limit(resource.RLIMIT_DATA, memory + _STACK_BYTES)
    _limit(resource.RLIMIT_CPU, 2 * int(seconds) + 2)  # in case the host is stopped
    _limit(resource.RLIMIT_CORE, 0)
    gc.set_threshold(200_000)
    sys.setrecursionlimit(_RECURSION_LIMIT)
    threading.stack_size(_STACK_BYTES)
    work = threading.Thread(target=_work)
    work.start()
    while work.is_alive():
        work.join(0.1)
        if os.getppid() != parent:
            shutil.rmtree(os.environ["TMPDIR"], ignore_errors=True)
            os.killpg(0, signal.SIGKILL)  # this process leads a group, and clang is in it


def _work() -> NoReturn:
    _skip_the_hosts_side()
    from vc4rt.compiler.frontend import run
    from vc4rt.errors import BuildError, Error

    answer: object
    try:
        answer = run(pickle.load(sys.stdin.buffer))
    except Error as error:
        answer = (error.code, error.message, error.log if isinstance(error, BuildError) else "")
    with open(os.path.join(os.environ["TMPDIR"], "answer"), "wb") as file:
        pickle.dump(answer, file)
    os._exit(0)  # freeing everything would only keep the host waiting


def _limit(kind: int, value: int) -> None:
    soft, hard = resource.getrlimit(kind)
    resource.setrlimit(kind, (value if soft == resource.RLIM_INFINITY else min(value, soft), hard))


def _skip_the_hosts_side() -> None:
    """Stand in for this package's ``__init__``, whose imports take as long as a small build."""
    package = sys.modules["vc4rt.compiler"] = types.ModuleType("vc4rt.compiler")
    package.__path__ = [os.path.dirname(__file__)]


if __name__ == "__main__":
    main()
