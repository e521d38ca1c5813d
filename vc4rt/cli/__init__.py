"""The ``vc4rt`` command.

Each command is a module of this package with ``configure(parser)`` and ``run(arguments)``, which
may be async and may return an exit status. To fail, it raises `vc4rt.Error`, `OSError` or
`CommandError`.
"""

from __future__ import annotations

import argparse
import importlib
import inspect
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import NoReturn

from vc4rt.cli.terminal import CommandError
from vc4rt.errors import BuildError, Error

COMMANDS = {
    "demo": "find the edges in a picture on the GPU, and check the result",
    "run": "run one kernel on .npy files and scalars",
    "compile": "build a program to a binary",
    "disasm": "print a program's QPU code",
    "info": "print the platform's and the device's properties",
    "icd": "install or remove the driver that lets OpenCL programs use vc4rt",
    "explore": "run an unmodified OpenCL program on many schedules, to find races and deadlocks",
    "serve": "share this machine's device with other processes and computers",
    "backends": "list the installed plugins, and why one is unavailable",
    "doctor": "check this machine, and name the cure for what is wrong",
    "selftest": "test a backend, probe the hardware and write a report",
}


def main(argv: Sequence[str] | None = None) -> int:
    stopped_by = signal.SIGINT

    def terminate(number: int, frame: FrameType | None) -> None:
        nonlocal stopped_by
        stopped_by = signal.SIGTERM
        handler = signal.getsignal(signal.SIGINT)  # trio's knows where it is safe to unwind
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    previous = signal.signal(signal.SIGTERM, terminate)
    try:
        arguments = _parse(list(sys.argv[1:] if argv is None else argv))
        if inspect.iscoroutinefunction(arguments.run):
            import trio

            status = trio.run(arguments.run, arguments)
        else:
            status = arguments.run(arguments)
        print(end="", flush=True)  # a closed pipe must fail here; there may be no stdout at all
        return int(status or 0)
    except SystemExit as ending:  # argparse has had its say
        return int(ending.code or 0)
    except BaseException as failure:
        return _report(failure, stopped_by)
    finally:
        signal.signal(signal.SIGTERM, previous)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"vc4rt: {message}; see `{self.prog} --help`\n")


def _parse(words: list[str]) -> argparse.Namespace:
    name = words[0] if words else ""
    if name not in COMMANDS:
        _explain_usage(words)
    module = importlib.import_module(f"{__name__}.{name}")  # only the command that runs
    summary = COMMANDS[name]
    parser = _Parser(
        f"vc4rt {name}", description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
    )
    module.configure(parser)
    parser.set_defaults(run=module.run)
    end = words.index("--") if name == "explore" and "--" in words else len(words)
    arguments = parser.parse_intermixed_args(list(_guarded(iter(words[1:end]))))
    if end < len(words):  # another program's words, which stay as they are
        arguments.command += words[end + 1 :]
    return arguments


def _guarded(words: Iterator[str]) -> Iterator[str]:
    """Keep argparse from taking build options, or a number such as -1e-3, for an option of ours."""
    for word in words:
        if word == "--options":
            yield f"{word}={next(words, '')}"
        else:
            yield f" {word}" if re.match(r"-(\.?\d|inf\b)", word) else word


def _explain_usage(words: list[str]) -> NoReturn:
    from importlib.metadata import version

    parser = _Parser("vc4rt", description="OpenCL for the VideoCore IV.")
    parser.add_argument("--version", action="version", version=f"vc4rt {version('vc4rt')}")
    commands = parser.add_subparsers(metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    parser.parse_args(words)
    parser.error(f"give a command: {', '.join(COMMANDS)}")


def _report(failure: BaseException, stopped_by: int) -> int:
    """Print one message and return the exit status. Only a bug of ours keeps its traceback."""
    cause = failure
    while isinstance(cause, BaseExceptionGroup):
        cause = cause.exceptions[0]
    match cause:
        case KeyboardInterrupt():
            print("vc4rt: stopped", file=sys.stderr)
            return 128 + stopped_by
        case BrokenPipeError():  # as when piped to `head`; Python would flush again at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 128 + signal.SIGPIPE
        case BuildError() if cause.log != cause.message:
            message = cause.log.rstrip()
        case OSError() if cause.filename:
            message = f"vc4rt: {cause.filename}: {cause.strerror}"
        case Error() | OSError() | CommandError():
            message = f"vc4rt: {cause}"
        case MemoryError():
            message = "vc4rt: out of memory"
        case _:
            raise failure
    print(message, file=sys.stderr)
    return 1
