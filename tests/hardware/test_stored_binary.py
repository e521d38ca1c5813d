"""A binary of each format version must run on every later release, with or without a compiler."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from vc4rt_mailbox_hw import MailboxHardware
from vc4rt_qpu_sim import QpuSimulator

import vc4rt
from tests.hardware.standin import ZERO_W, StandIn

ROOT = Path(__file__).parents[2]
BINARY = ROOT / "tests/fixtures/version1.bin"
BINARY_2 = ROOT / "tests/fixtures/version2.bin"
WITHOUT_COMPILER = """
import sys
sys.modules.update(llvmlite=None, ziglang=None)
import trio, vc4rt
from tests.hardware.test_stored_binary import pi_zero, run_every_kernel, run_version_2

async def main():
    for backend in (pi_zero(), "qpu_sim"):
        async with vc4rt.open_context(backend) as context:
            await run_every_kernel(context)
            await run_version_2(context)
            try:
                await context.build("")
            except vc4rt.Error as error:
                print(error.code.name)

trio.run(main)
"""


def pi_zero():
    return MailboxHardware(system=StandIn(ZERO_W, pointer_bytes=4))


async def run_every_kernel(context):
    program, queue = await context.load(BINARY.read_bytes()), context.create_queue()

    async def ints(count, value=0):
        return await context.create_buffer(np.full(count, value, np.int32))

    size, group, offset = (18, 4, 2), (3, 2, 1), (1, 2, 3)
    out = await ints(18 * 4 * 2)
    await queue.run(program.kernel("ids"), (out,), size, group, global_offset=offset)
    expected = 3
    for d, at in zip((2, 1, 0), np.indices(size[::-1]), strict=True):
        own = at + offset[d] + 2 * (at % group[d]) + 3 * (at // group[d])
        expected = expected * 7 + own + 5 * group[d] + size[d] // group[d]
    assert np.array_equal(await queue.read(out), expected.ravel())

    out, item = await ints(40), np.array([3, 500], np.int32).tobytes()
    await queue.run(program.kernel("values"), (-2, (1, 2, 30), item, out), (40,))
    ids = np.arange(40)
    assert np.array_equal(await queue.read(out), 528 + ids * 27 % 40 + (ids % 4) ** 2)

    for local_bytes in (80, 4000):  # in the VPM, and too large for it
        out, total = await ints(60), await ints(1)
        arguments = (out, vc4rt.Local(local_bytes), total)
        await queue.run(program.kernel("mirror"), arguments, (60,), (20,))
        assert np.array_equal(await queue.read(out), np.arange(60).reshape(3, 20)[:, ::-1].ravel())
        assert await queue.read(total) == 20 * (20 + 40)

    both = await ints(5, 1)
    await queue.run(program.kernel("doubling"), (both, both, 5), (1,))
    assert (await queue.read(both)).tolist() == [1, 2, 4, 8, 16]

    out = await ints(9)
    await queue.run(program.kernel("sparse"), (both, out), (9,))
    assert (await queue.read(out)).tolist() == [1, 0, 0, 2, 0, 0, 4, 0, 0]

    event = await queue.run(program.kernel("say"), (0.5, 1 << 40), (1,))
    assert event.output == f"stored 0.50 {1 << 40}\n"


@pytest.mark.parametrize("backend", [pi_zero, QpuSimulator])
async def test_it_runs(backend):
    assert BINARY.read_bytes()[8:12] == b"\1\0\0\0"
    async with vc4rt.open_context(backend()) as context:
        await run_every_kernel(context)


async def run_version_2(context):
    """The stored version, the general code, and new code from the text if there is a compiler."""
    kernel = (await context.load(BINARY_2.read_bytes())).kernel("mirror")
    queue = context.create_queue()
    for group in (32, 20, 128):
        out = await context.create_buffer(np.zeros(6 * group, np.int32))
        await queue.run(kernel, (out, vc4rt.Local(group), 2), (3 * group,), (group,))
        mirrored = np.arange(3 * group).reshape(3, group)[:, ::-1].ravel()
        expected = mirrored + ord("a") + mirrored % 2 + (np.arange(3 * group) % 4) ** 2
        assert np.array_equal((await queue.read(out))[::2], expected)


@pytest.mark.parametrize("backend", [pi_zero, QpuSimulator])
async def test_version_2_runs(backend):
    assert BINARY_2.read_bytes()[8:12] == b"\2\0\0\0"
    async with vc4rt.open_context(backend()) as context:
        await run_version_2(context)


def test_it_runs_without_llvmlite_and_ziglang():
    command = [sys.executable, "-c", WITHOUT_COMPILER]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.stdout.count("COMPILER_NOT_AVAILABLE") == 2, done.stderr
