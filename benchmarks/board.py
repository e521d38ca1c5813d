"""A fresh process loads each workload's binary and runs it at `small` through `mailbox_hw`.

The figure is its peak resident memory, less that of a bare interpreter, so numpy and trio count.
It cannot import the compiler's packages. With no Pi, the tests' stand-in plays the kernel and the
firmware, and its simulator and device memory count too.
"""

from __future__ import annotations

import pickle
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import trio

import vc4rt
from benchmarks.section import Figure, Options, check, step
from benchmarks.workloads import cases

_PRINT_PEAK = """
with open("/proc/self/status") as status:
    print(*(line.split()[1] for line in status if line.startswith("VmHWM")))
"""
_RUN_BINARIES = """
import pickle, sys
sys.modules.update(llvmlite=None, ziglang=None)
import trio, vc4rt
from benchmarks.workloads import cases
from benchmarks.workloads.launch import Launch
from tests.hardware.standin import StandIn
from vc4rt_mailbox_hw import MailboxHardware

async def main():
    async with vc4rt.open_context(MailboxHardware(system=StandIn())) as ctx:
        for name, binary in pickle.load(sys.stdin.buffer).items():
            await (await Launch.prepare(ctx, cases.make(name), binary)).run()

trio.run(main)
"""


def measure(options: Options) -> Iterator[Figure]:
    step("compiling")
    binaries = pickle.dumps(trio.run(_compile))
    step("running the binaries")
    bare, peak = peak_mib(""), peak_mib(_RUN_BINARIES, binaries)
    name = "Memory that running a ready binary through mailbox_hw adds"
    yield Figure(name, peak - bare, "MiB", at_most=60, note=f"{peak:.0f} MiB against {bare:.0f}")


async def _compile() -> dict[str, bytes]:
    async with vc4rt.open_context("qpu_sim") as ctx:
        return {
            case.name: (await ctx.build(case.source, case.options)).binary
            for case in map(cases.make, cases.NAMES)
        }


def peak_mib(script: str, given: bytes = b"") -> float:
    command = [sys.executable, "-c", script + _PRINT_PEAK]
    done = subprocess.run(command, input=given, capture_output=True, cwd=Path(__file__).parents[1])
    check(done.returncode == 0, done.stderr.decode())
    return int(done.stdout) / 1024
