"""Pieces of hand-written QPU programs, and running one."""

from __future__ import annotations

import time
from collections.abc import Sequence
from unittest import SkipTest

from vc4rt.plugins.contracts import CodeLaunch, Span
from vc4rt.qpu.assembler import assemble
from vc4rt.qpu.isa import QPUS
from vc4rt.testing.contract_rig import Rig, finish

NO_VIDEOCORE = "the device is no VideoCore IV"
WRITE_ROW = 0x1A00  # VPM set-up: horizontal words, from row 0
STORE_ROW = 0x80904000  # DMA set-up: one memory row of 16 words, from VPM row 0
_END = "nop; end\nnop\nnop\n"
FINISH = f"mov irq, 1\n{_END}"
_GATHER = "sacq 0\n" * (QPUS - 1)
# For twelve QPUs, each with its index as its next uniform.
FINISH_TOGETHER = f"""
    mov.sf -, unif
    brr.any_zc follower
    nop
    nop
    nop
    {_GATHER}{FINISH}
follower:
    srel 0
    {_END}
"""


def repeat(times: int, body: str) -> str:
    return f"""
        ldi r3, {times}
    again:
        {body}
        sub.sf r3, r3, 1
        brr.any_zc again
        nop
        nop
        nop
    """


def run(rig: Rig, source: str, uniforms: Sequence[Sequence[int]], *spans: Span) -> float:
    """Return the seconds that the code took, or a simulator's estimate of them."""
    launch = CodeLaunch(assemble(source), tuple(map(tuple, uniforms)), spans)
    job = rig.hook.vc4rt_launch_code(device=rig.device, launch=launch)
    if job is None:
        raise SkipTest(NO_VIDEOCORE)
    start = time.perf_counter()
    finish(job)
    elapsed, counters = time.perf_counter() - start, job.counters
    return float(counters.estimated_seconds or counters.measured_seconds or elapsed)


def address(span: Span) -> int:
    return span.memory.address or 0
