"""Kernels that strain the compiler, and those that it must refuse."""

import numpy as np
import pytest

import vc4rt
from tests.backend.rig import build, run
from vc4rt.compiler.backend import compile_module
from vc4rt.compiler.frontend import source_to_ir
from vc4rt.profiles import DEFAULT


@pytest.mark.parametrize("barrier", ["", "barrier(CLK_LOCAL_MEM_FENCE);"])
def test_three_times_as_many_live_values_as_registers(barrier):
    names = [f"v{n}" for n in range(12)]
    source = f"""kernel void k(global uint16 *data, int rounds) {{
        data += get_global_id(0) * 12;
        {"".join(f"uint16 {name} = data[{n}];" for n, name in enumerate(names))}
        for (int r = 0; r < rounds; r++) {{
            {"".join(f"{name} += {names[n - 1]} >> 3;" for n, name in enumerate(names))}
            {barrier}
        }}
        {"".join(f"data[{n}] = {name};" for n, name in enumerate(names))}
    }}"""
    data = np.random.default_rng(0).integers(0, 2**32, (40, 12, 16), np.uint32)
    result, _ = run(source, [data.copy(), 2], 40, 20, "fast")
    for n in [*range(12)] * 2:
        data[:, n] += data[:, n - 1] >> 3
    assert (result == data).all()


def test_more_arguments_than_registers():
    parameters = ", ".join(f"int a{n}" for n in range(100))
    total = " + ".join(f"(a{n} ^ i)" for n in range(100))
    source = f"""kernel void k(global int *out, {parameters}) {{
        int i = get_global_id(0);
        out[i] = {total};
    }}"""
    out = run(source, [np.zeros(400, np.int32), *range(100)], 400)[0]
    assert out.tolist() == [sum(n ^ i for n in range(100)) for i in range(400)]


def test_deep_nesting():
    levels = "".join(f"if (x > {n}) {{ out[i * 200 + {n}] = x;" for n in range(200))
    source = f"""kernel void k(global int *out) {{
        int i = get_global_id(0), x = i * 11;
        {levels}{"}" * 200}
    }}"""
    x = np.arange(20)[:, None] * 11
    assert (run(source, [np.zeros((20, 200), np.int32)], 20)[0] == x * (x > range(200))).all()


def test_too_much_private_memory_is_named():
    with pytest.raises(vc4rt.BuildError, match="400000 bytes of private variables"):
        build("kernel void k(global int *p) { int a[100000]; a[p[0]] = 1; p[1] = a[p[2]]; }")


def test_each_stage_verifies_and_the_code_is_the_same_each_time():
    text = source_to_ir("""kernel void k(global float *x, local float *tile, int n) {
        int i = get_local_id(0);
        for (int j = i; j < n; j += 3) if (x[j] > 0) tile[i] += x[j] / n;
        barrier(CLK_LOCAL_MEM_FENCE);
        x[i] = tile[n - i];
    }""")
    stages = {}
    assert compile_module(text, DEFAULT, stages.__setitem__) == compile_module(text, DEFAULT)
    assert "loop any" in stages["hoist_invariants"]
    assert "mutex" in stages["allocate"]


def test_a_loop_on_which_llvms_strength_reduction_aborts():
    source = """kernel void k(global int *x, uint n) {
        int i = get_global_id(0);
        for (int r = 0; r <= n % 3; r++) {
            int fuel = 4;
            while (fuel-- > 0 && i > 3) {}
            do x[i] ^= x[x[2]]; while (fuel-- > 0 && x[3] & 1);
        }
    }"""
    assert run(source, [np.array([1, 6, 1, 0], np.int32), 0], 1)[0].tolist() == [7, 6, 1, 0]


def test_wide_vectors_are_worked_an_element_at_a_time_and_do_not_spill():
    source = """kernel void k(global uint16 *p) {
        p += get_global_id(0) * 5;
        p[0] = (p[0] * p[1] + p[2]) * (p[3] + p[4]) + p[0] * p[2];
    }"""
    assert compile_module(source_to_ir(source), DEFAULT).kernels[0].code.frame_bytes == 0
    data = np.random.default_rng(0).integers(0, 2**32, (20, 5, 16), np.uint32)
    a, b, c, d, e = data.transpose(1, 0, 2)
    assert (run(source, [data], 20)[0][:, 0] == (a * b + c) * (d + e) + a * c).all()
