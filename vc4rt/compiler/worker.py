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
import time
import types
from typing import NoReturn


def main() -> NoReturn:
    parent, sys.path, seconds, memory = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
    _limit(resource.RLIMIT_DATA, memory)
    _limit(resource.RLIMIT_CPU, 2 * int(seconds) + 2)  # in case the host is stopped
    _limit(resource.RLIMIT_CORE, 0)
    gc.set_threshold(200_000)
    _skip_package_imports()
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


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.1)
    shutil.rmtree(os.environ["TMPDIR"], ignore_errors=True)
    os.killpg(0, signal.SIGKILL)  # this process leads a group, and clang is in it


def _limit(kind: int, value: int) -> None:
    soft, hard = resource.getrlimit(kind)
    resource.setrlimit(kind, (value if soft == resource.RLIM_INFINITY else min(value, soft), hard))


def _skip_package_imports() -> None:
    """Stand in for the two ``__init__`` files, whose imports take longer than a small build."""
    compiler = os.path.dirname(__file__)
    for name, directory in ("vc4rt", os.path.dirname(compiler)), ("vc4rt.compiler", compiler):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [directory]


if __name__ == "__main__":
    main()
