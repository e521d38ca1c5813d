"""Build times are of seeded kernels whose lines mix arithmetic, ifs, loops, loads, stores and
built-in functions. Each build is cold, and its result is checked against Python's.
"""

from __future__ import annotations

import random
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.section import Figure, Options, check, step
from vc4rt import sync

_VARIABLES = 16
_WORDS = 64
# Each line in OpenCL C and in Python. {a}, {b} and {c} are variables, and {n} is a number.
_LINES = (
    ("{a} ^= {b} * {n}u + ({c} >> 3);", "{a} ^= {b} * {n} + ({c} >> 3)"),
    ("{a} += in[{b} % 64] - {c};", "{a} += data[{b} % 64] - {c}"),
    ("if ({b} & 4) {a} += in[{c} % 64] * {b};", "if {b} & 4: {a} += data[{c} % 64] * {b}"),
    ("if ({b} > {c}) out[{n} % 64] = {a};", "if {b} > {c}: out[{n} % 64] = {a}"),
    (
        "for (uint j = 0; j < {b} % 4; j++) {a} += {c} ^ j;",
        "for j in range({b} % 4): {a} += {c} ^ j",
    ),
    ("{a} += min({b}, {c}) + popcount({c});", "{a} += min({b}, {c}) + {c}.bit_count()"),
)


def measure(options: Options) -> Iterator[Figure]:
    short, long = _build_seconds(500), _build_seconds(2000)
    yield Figure("Building a 2,000-line kernel", long, "s", at_most=20)
    note = f"{long:.1f} s against {short:.1f} s; 4 is linear"
    yield Figure("That time, over a 500-line kernel's", long / short, "x", note=note)


def _build_seconds(lines: int) -> float:
    step(f"building {lines:,} lines")
    data = np.random.RandomState(0).randint(0, 1 << 32, _WORDS, np.uint32)
    source, expected = _kernel(lines, data.tolist())
    with sync.open_context("qpu_sim") as context:
        started = time.perf_counter()
        program = context.build(source)
        seconds = time.perf_counter() - started
        out, queue = context.create_buffer(np.zeros_like(data)), context.create_queue()
        queue.run(program.kernel("k"), (out, context.create_buffer(data)), (1,))
        check(queue.read(out).tolist() == expected, f"the kernel of {lines} lines")
    return seconds


def _kernel(lines: int, data: list[int]) -> tuple[str, list[int]]:
    """Return a kernel's source, and what its first work-item writes."""
    chance, out = random.Random(0), [0] * _WORDS
    values = {f"v{i}": data[i] for i in range(_VARIABLES)}
    body = [f"uint v{i} = in[get_global_id(0) + {i}];" for i in range(_VARIABLES)]
    for _ in range(lines):
        a, b, c = chance.sample(list(values), 3)
        fields = {"a": a, "b": b, "c": c, "n": chance.getrandbits(31)}
        opencl, python = (form.format(**fields) for form in chance.choice(_LINES))
        body.append(opencl)
        exec(python, {"data": data, "out": out}, values)
        values.pop("j", None)
        values[a] %= 1 << 32
    return "\n".join(["kernel void k(global uint *out, global const uint *in) {", *body, "}"]), out
