"""Signals, fork and imports, each in a process of its own."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

PRELUDE = """
import os, signal, threading, time, trio, vc4rt
from tests.runtime.backend import Device
from tests.runtime.rig import open_rig, raises

signal.signal(signal.SIGINT, signal.default_int_handler)  # even if our parent ignores it
Device.close = lambda self: os.write(1, b"closed %d %d\\n" % (len(self.memories), len(self.jobs)))
"""


def run(script):
    root = Path(__file__).parents[2]
    command = [sys.executable, "-c", script]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_closes_every_context_and_then_ends_the_process(number):
    ended = run(f"""{PRELUDE}
busy = []

async def work():
    async with open_rig(scheduler=None) as rig:
        busy.append(rig.launch("spin", -1))
        if len(busy) == 2:
            threading.Timer(0.05, os.kill, (os.getpid(), {int(number)})).start()
        await rig.queue.finish()
    print("went on")

async def main():
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(work)
            await work()
    except* KeyboardInterrupt:
        os._exit(130)

trio.run(main)
""")
    status = 130 if number == signal.SIGINT else -number
    assert (ended.returncode, ended.stdout, ended.stderr) == (status, "closed 0 0\n" * 2, "")


def test_sigterm_ends_a_process_that_never_yields():
    ended = run(f"""{PRELUDE}
import vc4rt.core.termination
vc4rt.core.termination._GRACE_SECONDS = 0.01

async def main():
    async with open_rig():
        signal.raise_signal(signal.SIGTERM)
        time.sleep(1000)

trio.run(main)
""")
    assert ended.returncode == -signal.SIGTERM


def test_sigterm_stays_the_applications_and_a_forked_child_may_not_use_a_context():
    ended = run(f"""{PRELUDE}
async def main():
    async with open_rig() as rig:
        event = rig.append(1)
        if not (child := os.fork()):
            for call in (rig.queue.enqueue_marker, rig.ctx.create_queue, event.cancel):
                with raises("INVALID_CONTEXT", "after fork"):
                    call()
            rig.log.release()
            os._exit(signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL)
        assert os.waitpid(child, 0)[1] == 0
        await event.wait()
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    signal.signal(signal.SIGTERM, lambda *_: print("mine", flush=True))
    async with open_rig() as rig:
        signal.raise_signal(signal.SIGTERM)
        await rig.run("nothing")

trio.run(main)
""")
    assert (ended.returncode, ended.stdout) == (0, "closed 0 0\nmine\nclosed 0 0\n"), ended.stderr


def test_importing_is_lazy_and_running_is_silent():
    ended = run("""
import sys, vc4rt
assert not {"numpy", "trio", "pluggy"} & set(sys.modules)
import trio
from tests.runtime.backend import PythonBackend

async def main():
    async with vc4rt.open_context(PythonBackend()) as ctx:
        failing = ctx.create_queue().enqueue_task((await ctx.build("fault")).kernel("fault"))
        while failing.status > 0:
            await trio.sleep(0)

trio.run(main)
assert not {"structlog", "llvmlite", "vc4rt.compiler", "vc4rt_qpu_sim"} & set(sys.modules)
assert vc4rt.sync.open_context and vc4rt.aio.open_context
""")
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "", "")
