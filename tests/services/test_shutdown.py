"""However a process ends, it gives the device back and leaves no child and no complaint."""

import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from vc4rt import sync

PATIENCE = 120
ENDINGS = {
    signal.SIGINT: (0, ["closed", "interrupted"]),
    signal.SIGTERM: (-signal.SIGTERM, ["closed"]),
}


@contextmanager
def busy(flavour, activity):
    program = Path(__file__).with_name("busy.py")
    with subprocess.Popen(
        [sys.executable, "-Wignore:This process", program, flavour, activity],  # of a threaded fork
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # A shell's background job ignores Ctrl-C, and hands that down.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def ending(process):
    return process.wait(PATIENCE), process.stdout.read().splitlines()


@pytest.mark.parametrize("flavour", ["trio", "asyncio", "sync"])
@pytest.mark.parametrize("number", ENDINGS, ids=lambda number: number.name)
@pytest.mark.parametrize("activity", ["kernel", pytest.param("build", marks=pytest.mark.long)])
def test_a_signal_stops_the_work_and_closes_the_device(flavour, number, activity):
    with busy(flavour, activity) as process:
        assert process.stdout.readline() == "ready\n"
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        assert ending(process) == ENDINGS[number]
    assert psutil.wait_procs(children, PATIENCE)[1] == []


def test_exit_closes_a_context_with_work_in_flight():
    with busy("sync", "exit") as process:
        assert ending(process) == (0, ["ready", "CommandCancelledError", "closed"])


def test_a_forked_child_is_refused_the_parents_context_and_can_open_its_own():
    refusal = "this context belongs to the parent process; open a new one after fork"
    with busy("sync", "fork") as process:
        assert ending(process) == (0, [refusal, refusal, "child", "3", "parent", "closed"])


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN, signal.default_int_handler])
def test_the_applications_handler_of_sigterm_is_kept(handler):
    previous = signal.signal(signal.SIGTERM, handler)
    try:
        with sync.open_context("qpu_sim"):
            assert (signal.getsignal(signal.SIGTERM) is handler) == (handler is not signal.SIG_DFL)
        assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, previous)
