"""Prints the seconds from a workload's source to its first result, in a process of its own."""

from __future__ import annotations

import argparse
import time
from dataclasses import replace

import trio

import vc4rt
from benchmarks.workloads import cases
from benchmarks.workloads.launch import Launch


async def main(arguments: argparse.Namespace) -> None:
    case = cases.make(arguments.workload)
    case = replace(case, options=f"{case.options} {arguments.options}")
    async with vc4rt.open_context("qpu_sim") as ctx:
        start = time.perf_counter()
        await (await Launch.prepare(ctx, case)).run()
        print(time.perf_counter() - start)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=cases.NAMES)
    parser.add_argument("--options", default="", help="more build options")
    trio.run(main, parser.parse_args())
