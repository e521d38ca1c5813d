"""Hand-written QPU programs that ask a real chip what no document settles.

A simulator answers with its own assumptions, or refuses. Each program stays inside its buffers.
"""

from __future__ import annotations

import base64
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vc4rt.cli.selftest.assembly import (
    FINISH,
    FINISH_TOGETHER,
    STORE_ROW,
    WRITE_ROW,
    address,
    repeat,
    run,
)
from vc4rt.errors import Error
from vc4rt.plugins.contracts import Span
from vc4rt.qpu.isa import LANES, QPUS
from vc4rt.qpu.launch import ROW_BYTES
from vc4rt.testing.contract_rig import Rig, open_rig, read

_SFU_SAMPLES = 4096
_REPEATS = 1000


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
        ldi vw_setup, {WRITE_ROW}
        mov vpm, r0
        ldi vw_setup, {STORE_ROW}
        mov vw_addr, ra0
        mov -, vw_wait
        ldi r0, {ROW_BYTES}
        add ra0, ra0, r0
        add r2, r2, r0
        add r2, r2, r0
    """
    start = "shl r2, elem_num, 3\nadd r2, r2, unif\nmov ra0, unif\n"
    uniforms = [[address(source), address(out)]]
    run(rig, start + repeat(rows, body) + FINISH, uniforms, source, out)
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
        "a row of 16 words": (STORE_ROW, 0),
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
            costs[shape] = _nanoseconds(rig, start, store, _REPEATS, out)
    return costs


def nanoseconds_for_other_work(backend: object) -> dict[str, int]:
    """With those of the stores, these are all the figures that the timing model rests on."""

    def load(rows: int) -> str:
        return f"ldi vr_setup, {0x83001000 | rows % 16 << 16}\nmov vr_addr, r0\nmov -, vr_wait"

    gather = "add tmu0_s, r0, r1\nnop; ldtmu0\n"
    onward = "ldi r2, {}\nadd r0, r0, r2\n"
    lines = f"shl r1, elem_num, 6\n{gather}{onward.format(16 * ROW_BYTES)}"
    rows = "ldi vw_setup, 0xc0000000\nldi vw_setup, 0x88104000\nmov vw_addr, r0\nmov -, vw_wait"
    bodies = {  # with how often to repeat each
        "64 instructions": ("nop\n" * 59, 500),
        "1,024 instructions, twice the cache": ("nop\n" * 1019, 30),
        "a DMA store of 16 rows": (rows, 200),
        "a DMA load of one row": (load(1), _REPEATS),
        "a DMA load of 16 rows": (load(16), 200),
        "a gather of a cached line": (gather, _REPEATS),
        "a gather of a new line": (gather + onward.format(ROW_BYTES), _REPEATS),
        "a gather of 16 new lines": (lines, 200),
        "taking and releasing the mutex": ("mov -, mutex\nmov mutex, 0", _REPEATS),
    }
    start = "mov r0, unif\nshl r1, elem_num, 2\n"
    with open_rig(backend) as rig:
        memory = rig.buffer(np.zeros(_REPEATS * LANES * LANES, np.int32))
        return {name: _nanoseconds(rig, start, *work, memory) for name, work in bodies.items()}


def _nanoseconds(rig: Rig, start: str, body: str, times: int, span: Span) -> int:
    """Time one turn of a loop, whose own five instructions count too."""

    def seconds(turns: int) -> float:
        source, uniforms = start + repeat(turns, body) + FINISH, [[address(span)]]
        first = run(rig, source, uniforms, span)
        # A busy host only ever adds time. A slow device is a simulator, and not worth a second try.
        return min([first, *(run(rig, source, uniforms, span) for _ in range(2 * (first < 0.02)))])

    # The difference between two runs takes out the cost of a launch.
    return round((seconds(5 * times) - seconds(times)) / (4 * times) * 1e9)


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
    source = f"""
        mov rb0, unif
        mov rb1, unif
        mov r0, unif
        add r0, r0, elem_num
        mov r1, unif
        {repeat(rows, body)}
        {FINISH_TOGETHER}
    """
    words = rows * LANES
    with open_rig(backend) as rig:
        out = rig.buffer(np.full(QPUS * words, -1))
        uniforms = [
            (WRITE_ROW + i, STORE_ROW + (i << 7), i * words, address(out) + 4 * i * words, i)
            for i in range(QPUS)
        ]
        run(rig, source, uniforms, out)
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
                run(rig, source + FINISH, [[]])
            outcomes[step] = "ended"
        except Error as error:
            outcomes[step] = error.message
    return outcomes


MODELLED: dict[str, Callable[[object], dict[str, int]]] = {  # the timing model answers them too
    probe.__name__: probe for probe in (nanoseconds_for_a_dma_store, nanoseconds_for_other_work)
}
SAFE: dict[str, Callable[[object], object]] = {
    probe.__name__: probe
    for probe in (float_edge_cases, sfu_tables, *MODELLED.values(), dma_without_the_mutex)
}
RISKY: dict[str, Callable[[object], object]] = {"state_after_a_time_out": state_after_a_time_out}
