"""A byte times 1/255 is left to the QPU's unpacking, which reads only register file A."""

import numpy as np
import pytest

from tests.backend.rig import build, run
from vc4rt.qpu import binary
from vc4rt.qpu.disassembler import disassemble


def fractions(words):
    """A kernel that holds so many words at once, and uses each both whole and byte by byte."""
    names = [f"w{n}" for n in range(words)]
    loads = "".join(f"uint {name} = in[{n} * 64 + i];" for n, name in enumerate(names))
    stores = "".join(
        f"out[{n} * 64 + i] = convert_float4(as_uchar4({name})) * (1.0f / 255);"
        f"sum = rotate(sum, 1u) + {name};"
        for n, name in enumerate(names)
    )
    return f"""kernel void k(global uint *in, global float4 *restrict out) {{
        uint i = get_global_id(0), sum = 0;
        {loads}
        in[i] = 0;
        {stores}
        in[i] = sum;
    }}"""


def test_the_product_that_it_replaces_is_the_nearest_float_to_each_fraction():
    exact = np.arange(256) * np.float64(np.float32(1 / 255))
    truncated = (exact.view(np.uint64) >> np.uint64(29) << np.uint64(29)).view(np.float64)
    assert (truncated == np.float32(np.arange(256) / 255)).all()


def test_it_is_used_for_each_byte():
    (kernel,) = binary.load(build(fractions(1))).kernels
    listing = disassemble(kernel.code.instructions)
    assert all(f".8{part}" in listing for part in "abcd") and "itof" not in listing


@pytest.mark.parametrize("words", [3, pytest.param(70, marks=pytest.mark.long)])
def test_every_byte_even_when_file_a_is_full(words):
    rng = np.random.default_rng(words)
    given = np.uint8([rng.permutation(256) for _ in range(words)]).view(np.uint32)
    after, out = run(fractions(words), [given, np.zeros((words, 256), np.float32)], 64)
    assert (out == np.float32(given.view(np.uint8) / 255)).all()
    total = np.zeros(64, np.uint32)
    for row in given:
        total = (total << 1 | total >> 31) + row
    assert (after[0] == total).all()
