"""Hand-written QPU programs that ask a real chip what no document settles.

A simulator answers with its own assumptions, or refuses. Each program stays inside its buffers.
"""

from __future__ import annotations

import base64
import time
from collections.abc import Callable, Sequence
from typing import Any
from unittest import SkipTest

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vc4rt.errors import Error
from vc4rt.plugins.contracts import CodeLaunch, Span
from vc4rt.qpu.assembler import assemble
from vc4rt.qpu.isa import LANES, QPUS
from vc4rt.qpu.launch import ROW_BYTES
from vc4rt.testing.contract_rig import Rig, finish, open_rig, read

_WRITE_ROW = 0x1A00  # VPM set-up: horizontal words, from row 0
_STORE_ROW = 0x80904000  # DMA set-up: one memory row of 16 words, from VPM row 0
_END = "nop; end\nnop\nnop\n"
_FINISH = f"mov irq, 1\n{_END}"
_SFU_SAMPLES = 4096
_REPEATS = 1000


def _repeat(times: int, body: str) -> str:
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


def _run(rig: Rig, source: str, uniforms: Sequence[Sequence[int]], *spans: Span) -> float:
    """Return the seconds that the code took, or a simulator's estimate of them."""
    launch = CodeLaunch(assemble(source), tuple(map(tuple, uniforms)), spans)
    job = rig.hook.vc4rt_launch_code(device=rig.device, launch=launch)
    if job is None:
        raise SkipTest("the device is no VideoCore IV")
    start = time.perf_counter()
    finish(job)
    elapsed = time.perf_counter() - start
    return float(job.counters.estimated_seconds or elapsed)


def _address(span: Span) -> int:
    return span.memory.address or 0


def _apply(rig: Rig, operation: str, a: ArrayLike, b: ArrayLike = 0) -> NDArray[np.uint32]:
    """Run an operation, which takes r0 and r1 and gives r0, on each pair of floats."""
    pairs = np.stack(np.broadcast_arrays(a, b), axis=-1)
    rows = -(-len(pairs) // LANES)
    source = rig.buffer(np.resize(pairs, (rows * LANES, 2)), np.float32)
    out = rig.buffer(np.zeros(rows * LANES))
    body = f"""
        mov tmu0_s, r2
        add tmu0_s, r2, 4
        nop; ldtmu0
        mov r0, r4; ldtmu0
        mov r1, r4
        {operation}
        ldi vw_setup, {_WRITE_ROW}
        mov vpm, r0
        ldi vw_setup, {_STORE_ROW}
        mov vw_addr, ra0
        mov -, vw_wait
        ldi r0, {ROW_BYTES}
        add ra0, ra0, r0
        add r2, r2, r0
        add r2, r2, r0
    """
    start = "shl r2, elem_num, 3\nadd r2, r2, unif\nmov ra0, unif\n"
    uniforms = [[_address(source), _address(out)]]
    _run(rig, start + _repeat(rows, body) + _FINISH, uniforms, source, out)
    return read(out, np.uint32)[: len(pairs)]


def float_edge_cases(backend: object) -> dict[str, str]:
    most, inf = float(np.finfo(np.float32).max), np.inf
    questions = {
        "FLT_MAX + FLT_MAX": ("fadd r0, r0, r1", most, most),
        "FLT_MAX * 2": ("nop; fmul r0, r0, r1", most, 2),
        "Inf + Inf": ("fadd r0, r0, r1", inf, inf),
        "Inf - Inf": ("fsub r0, r0, r1", inf, inf),
        "Inf * 0": ("nop; fmul r0, r0, r1", inf, 0),
        "ftoi(2^31)": ("ftoi r0, r0", 2**31, 0),
        "ftoi(-2^31)": ("ftoi r0, r0", -(2**31), 0),
    }
    with open_rig(backend) as rig:
        return {
            question: f"{_apply(rig, operation, [a], b)[0]:#010x}"
            for question, (operation, a, b) in questions.items()
        }


def sfu_tables(backend: object) -> dict[str, Any]:
    """Sample one period of each function. The results are little-endian floats, in base64."""
    periods: dict[str, tuple[int, int, Callable[[Any], Any]]] = {
        "recip": (1, 2, np.reciprocal),
        "rsqrt": (1, 4, lambda x: x**-0.5),
        "exp2": (0, 1, np.exp2),
        "log2": (1, 2, np.log2),
    }
    tables = {}
    with open_rig(backend) as rig:
        for name, (low, high, exact) in periods.items():
            inputs = np.linspace(low, high, _SFU_SAMPLES, endpoint=False)
            bits = _apply(rig, f"mov {name}, r0\nnop\nnop\nmov r0, r4", inputs)
            tables[name] = {
                "inputs": f"{_SFU_SAMPLES} even steps from {low} up to {high}",
                "worst_absolute_error": float(np.abs(bits.view("<f4") - exact(inputs)).max()),
                "results": base64.b64encode(bits.tobytes()).decode(),
            }
    return tables


def nanoseconds_for_a_dma_store(backend: object) -> dict[str, int]:
    shapes = {  # DMA set-up, and the gap between memory rows
        "a row of 16 words": (_STORE_ROW, 0),
        "one word": (0x80814000, 0),
        "16 words, 64 bytes apart": (0x88014000, 60),
        "one byte": (0x80814004, 0),
        "16 bytes": (0x80904004, 0),
    }
    costs = {}
    with open_rig(backend) as rig:
        out = rig.buffer(np.zeros(LANES * LANES))
        for shape, (setup, gap) in shapes.items():
            start = f"mov r0, unif\nldi vw_setup, {0xC0000000 | gap}\n"
            store = f"ldi vw_setup, {setup}\nmov vw_addr, r0\nmov -, vw_wait"
            # The difference between two runs takes out the cost of a launch.
            short, long = (
                _run(rig, start + _repeat(times, store) + _FINISH, [[_address(out)]], out)
                for times in (_REPEATS, 5 * _REPEATS)
            )
            costs[shape] = round((long - short) / (4 * _REPEATS) * 1e9)
    return costs


def dma_without_the_mutex(backend: object) -> dict[str, int]:
    """Twelve QPUs store at once, each from a VPM row of its own."""
    rows = 200
    body = f"""
        mov vw_setup, rb0
        mov vpm, r0
        mov vw_setup, rb1
        mov vw_addr, r1
        mov -, vw_wait
        ldi r2, {LANES}
        add r0, r0, r2
        ldi r2, {ROW_BYTES}
        add r1, r1, r2
    """
    gather = "sacq 0\n" * (QPUS - 1)
    source = f"""
        mov rb0, unif
        mov rb1, unif
        mov r0, unif
        add r0, r0, elem_num
        mov r1, unif
        {_repeat(rows, body)}
        mov.sf -, unif
        brr.any_zc follower
        nop
        nop
        nop
        {gather}{_FINISH}
    follower:
        srel 0
        {_END}
    """
    words = rows * LANES
    with open_rig(backend) as rig:
        out = rig.buffer(np.full(QPUS * words, -1))
        uniforms = [
            (_WRITE_ROW + i, _STORE_ROW + (i << 7), i * words, _address(out) + 4 * i * words, i)
            for i in range(QPUS)
        ]
        _run(rig, source, uniforms, out)
        wrong = np.count_nonzero(read(out) != np.arange(QPUS * words))
    return {"words": QPUS * words, "wrong": int(wrong)}


def state_after_a_time_out(backend: object) -> dict[str, str]:
    """Stall with the mutex held and a semaphore full, then try each in a new context."""
    steps = {
        "stalling": "mov -, mutex\n" + "srel 15\n" * 16,
        "taking the mutex": "mov -, mutex\nmov mutex, 1\n",
        "raising the semaphore": "srel 15\nsacq 15\n",
    }
    outcomes = {}
    for step, source in steps.items():
        try:
            with open_rig(backend) as rig:
                _run(rig, source + _FINISH, [[]])
            outcomes[step] = "ended"
        except Error as error:
            outcomes[step] = error.message
    return outcomes


SAFE: dict[str, Callable[[object], object]] = {
    probe.__name__: probe
    for probe in (float_edge_cases, sfu_tables, nanoseconds_for_a_dma_store, dma_without_the_mutex)
}
RISKY: dict[str, Callable[[object], object]] = {"state_after_a_time_out": state_after_a_time_out}
