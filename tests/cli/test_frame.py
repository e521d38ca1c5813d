"""What all commands share: usage, progress, signals and pipes."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from vc4rt.cli import COMMANDS

VC4RT = (sys.executable, "-m", "vc4rt")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    assert f" {command} " in cli("--help").out
    assert cli(f"{command} --help").out.startswith(f"usage: vc4rt {command}")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "give a command"),
        ("rnu", "'rnu'"),
        ("run saxpy.cl", "--global-size"),
        ("run saxpy.cl -g 1.5", "not a size"),
        ("info --jsn", "--jsn"),
    ],
)
def test_wrong_usage_is_one_line(cli, words, cause):
    (line,) = cli(words, 2).err.splitlines()
    assert cause in line


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_terminal_shows_progress_and_a_signal_stops_it_cleanly(cli, number):
    Path("endless.cl").write_text("kernel void endless() { while (1); }")
    ours, theirs = pty.openpty()
    with (
        subprocess.Popen(
            [*VC4RT, "run", "endless.cl", "-g", "1"],
            stderr=theirs,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as child,
        open(ours, "rb") as terminal,
    ):
        os.close(theirs)
        shown = b""
        while b"Running endless..." not in shown:
            shown += terminal.read1()
        child.send_signal(number)
        assert terminal.readline().endswith(b"\r\x1b[Kvc4rt: stopped\r\n")
    assert child.returncode == 128 + number


def test_a_closed_pipe_ends_a_command_silently(cli):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as output:
        ended = subprocess.run([*VC4RT, "info"], stdout=output, stderr=subprocess.PIPE)
    assert (ended.returncode, ended.stderr) == (128 + signal.SIGPIPE, b"")
