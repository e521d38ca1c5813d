"""Runs built-in functions on the simulator."""

import contextlib
import functools
import itertools

import numpy as np
import pytest
from vc4rt_qpu_sim import QpuSimulator

from vc4rt.compiler.frontend import source_to_ir
from vc4rt.plugins.contracts import BuildRequest, KernelLaunch, ProgramInput, Span
from vc4rt.profiles import DEFAULT
from vc4rt.qpu import binary

TYPES = {
    np.dtype(dtype): name
    for name, dtype in zip(
        ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "float"],
        ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4"],
        strict=True,
    )
}
INTEGERS = [dtype for dtype in TYPES if dtype.kind != "f"]
NUMBERS = list(TYPES.values())
DTYPES = {name: dtype for dtype, name in TYPES.items()}
WIDTHS = [2, 3, 4, 8, 16]


def every(*axes, quick=()):
    """Return a test case for each combination. All but those in `quick` are long tests."""
    cases = itertools.product(*axes)
    return [pytest.param(*case, marks=() if case in quick else pytest.mark.long) for case in cases]


def integers(dtype, shape):
    """Return seeded integers of every size that the type holds."""
    rng, info = np.random.default_rng(0), np.iinfo(dtype)
    values = rng.integers(info.min, info.max, shape, dtype, endpoint=True)
    return values >> rng.integers(0, info.bits, shape, dtype) * (rng.random(shape) < 0.8)


@functools.cache
def build(source):
    """Compile in this process: a child for each of these many kernels would double the time."""
    from vc4rt.compiler.backend import compile_module

    executable = compile_module(source_to_ir(source), DEFAULT)
    return BuildRequest("build", (ProgramInput("binary", binary.dump(executable)),))


def run(source, *arrays, items, group=None, engine="fast", seed=0):
    """Run the kernel `test` on buffers that hold `arrays`, and return their contents after it."""
    simulator = QpuSimulator(engine, seed=seed)
    with contextlib.closing(simulator.vc4rt_open_device(DEFAULT)) as device:
        program = simulator.vc4rt_build(device, build(source))
        spans = [Span(simulator.vc4rt_allocate(device, a.nbytes), 0, a.nbytes) for a in arrays]
        for span, array in zip(spans, arrays, strict=True):
            span.memory.write(0, array.ravel().view(np.uint8))
        launch = KernelLaunch(program, "test", tuple(spans), (items,), group and (group,), (0,))
        with contextlib.closing(simulator.vc4rt_launch(device, launch)) as job:
            while not job.advance(1):
                pass
        return [
            span.memory.view()[: span.size].view(array.dtype).reshape(array.shape).copy()
            for span, array in zip(spans, arrays, strict=True)
        ]


def evaluate(expression, dtype, *inputs, **device):
    """Return `expression` for each row of the inputs a, b and c; rows with columns are vectors.

    Given a list of expressions, return a list. `spare` and `spare_int` are there to point to.
    """
    expressions = [expression] if isinstance(expression, str) else expression
    dtypes = dtype if isinstance(dtype, list) else [dtype] * len(expressions)
    shape = inputs[0].shape
    outputs = [np.zeros(shape, each) for each in dtypes]
    parameters, statements = [], []
    for k, array in enumerate([*inputs, *outputs]):
        scalar = TYPES[array.dtype]
        width = array.shape[1] if array.ndim == 2 else ""
        if k < len(inputs):
            parameters.append(f"const global {scalar} *restrict p{k}")
            load = f"vload{width}(i, p{k})" if width else f"p{k}[i]"
            statements.append(f"{scalar}{width} {'abc'[k]} = {load};")
        else:
            parameters.append(f"global {scalar} *restrict p{k}")
            value = expressions[k - len(inputs)]
            statements.append(
                f"vstore{width}({value}, i, p{k});" if width else f"p{k}[i] = {value};"
            )
    width = shape[1] if len(shape) == 2 else ""
    source = f"""
        kernel void test({", ".join(parameters)}) {{
            size_t i = get_global_id(0);
            float{width} spare;
            int{width} spare_int;
            {" ".join(statements)}
        }}"""
    results = run(source, *inputs, *outputs, items=shape[0], **device)[len(inputs) :]
    return results[0] if isinstance(expression, str) else results
