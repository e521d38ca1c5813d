"""Prints the seconds from a workload's source to its first result, in a process of its own."""

from __future__ import annotations

import argparse
import time
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import trio

import vc4rt
from benchmarks.workloads import cases
from benchmarks.workloads.launch import Launch


async def main(arguments: argparse.Namespace) -> None:
    case = cases.make(arguments.workload)
    case = replace(case, options=f"{case.options} {arguments.options}")
    backend: object = "qpu_sim"
    binary = None
    if arguments.on_stand_in:
        from vc4rt_mailbox_hw import MailboxHardware

        backend = MailboxHardware(system=import_module("tests.hardware.standin").StandIn())
        binary = arguments.on_stand_in.read_bytes()
    async with vc4rt.open_context(backend) as ctx:
        start = time.perf_counter()
        await (await Launch.prepare(ctx, case, binary)).run()
        print(time.perf_counter() - start)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=cases.NAMES)
    parser.add_argument("--options", default="", help="more build options")
    parser.add_argument("--on-stand-in", type=Path, metavar="BINARY", help="run this on mailbox_hw")
    trio.run(main, parser.parse_args())
