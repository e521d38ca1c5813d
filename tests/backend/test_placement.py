"""Where variables live, and that each has the alignment that it asks for."""

import numpy as np
import pytest

import vc4rt
from tests.backend.rig import build, run
from vc4rt.qpu import binary

MIXED = """kernel void k(global int *out, local int *words, local uchar *bytes) {{
    local int small[32], other[32], large[512];
    local short halves[32];
    local int count;
    int i = get_local_id(0), j = 31 - i, g = get_group_id(0);
    if (!i) count = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    small[i] = i + g; other[i] = 2 * i; large[16 * i] = 3 * i; words[i] = 5 * i;
    halves[i] = 7 * i; bytes[i] = i;
    atomic_inc(&count);
    {more}
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = small[j] + other[j] + large[16 * j] + words[j] + halves[j] + bytes[j]
        + count;
}}"""


@pytest.mark.parametrize("words", [128, 4096])
@pytest.mark.parametrize(
    ("more", "in_vpm"),
    [("", 256), ("*(local char *)((i & 1 ? small : other) + i) = i & 1 ? i + g : 2 * i;", 0)],
)
def test_each_local_variable_is_placed_by_itself(more, in_vpm, words):
    source = MIXED.format(more=more)
    (kernel,) = binary.load(build(source)).kernels
    assert kernel.local_in_vpm and kernel.ram_local_words == (2,)
    assert kernel.signature.local_bytes - kernel.ram_local_bytes == in_vpm
    args = [np.zeros(32 * 14, np.int32), vc4rt.Local(words), vc4rt.Local(32)]
    expected = 19 * np.arange(32)[::-1] + np.arange(14)[:, None] + 32
    assert run(source, args, 32 * 14, 32)[0].tolist() == expected.ravel().tolist()


DECLARATIONS = {
    "local in the VPM": "local int t[3] ALIGNED; t[x[0]] = 1; barrier(1);",
    "local in RAM": "local uchar t[100] ALIGNED; t[x[0]] = 1; barrier(1);",
    "second local segment": "local int w[4]; local uchar t[9] ALIGNED; t[x[0]] = w[x[0]] = 1;"
    " barrier(1); x[0] = w[0] - 1;",
    "local argument": "local int w[4]; local char *t = &given->c; t[x[0]] = w[x[0]] = 1;"
    " barrier(1); x[0] = w[0] - 1;",
    "private in registers": "int t[2] ALIGNED; t[x[0]] = 1;",
    "private in the frame": "int u[50], t[50] ALIGNED; t[x[0]] = u[x[0]] = 1; x[0] = u[0] - 1;",
    "constant": "constant int *t = table;",
    "struct argument": "char *t = &value.c;",
}


@pytest.mark.parametrize("alignment", [128, 256, 4096])
@pytest.mark.parametrize("kind", DECLARATIONS)
def test_an_aligned_variable_is_aligned(kind, alignment):
    source = f"""#define ALIGNED __attribute__((aligned({alignment})))
    constant int before[3] = {{1, 2, 3}}, table[2] ALIGNED = {{1, 5}};
    typedef struct {{ char c ALIGNED; }} Wide;
    typedef struct {{ char c __attribute__((aligned(128))); }} Value;
    kernel void k(global int *x, local Wide *given, Value value) {{
        {DECLARATIONS[kind]}
        volatile size_t address = (size_t)t;
        x[1 + get_group_id(0)] = address % {128 if "struct" in kind else alignment}
            + t[x[0]] * before[x[0]];
    }}"""
    value = np.void(bytes([1]) + bytes(127))
    args = [np.zeros(6, np.int32), vc4rt.Local(alignment), value]
    assert run(source, args, 5, 1)[0].tolist() == [0, 1, 1, 1, 1, 1]


def test_the_optimiser_assumes_no_more_of_a_buffer_than_is_true():
    source = """typedef struct { int n __attribute__((aligned(4096))); } Wide;
    kernel void k(global int *x, global Wide *w) {
        volatile size_t address = (size_t)w;
        x[0] = ((size_t)w & 4095) == (address & 4095);
    }"""
    assert run(source, [np.zeros(1, np.int32), np.zeros(1024, np.int32)], 1)[0].tolist() == [1]


def test_an_absurd_alignment_is_named():
    with pytest.raises(vc4rt.BuildError, match="an alignment of 1048576 bytes"):
        build(
            "kernel void k(global int *x) { local int t[2] __attribute__((aligned(1 << 20)));"
            " t[x[0]] = 1; barrier(1); x[1] = t[1]; }"
        )
