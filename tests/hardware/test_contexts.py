"""mailbox_hw through the public API."""

import numpy as np
import pytest
from vc4rt_mailbox_hw import MailboxHardware

import vc4rt
from tests.hardware.standin import StandIn
from vc4rt.qpu.assembler import assemble

SOURCE = """
kernel void count(global int *out) { out[get_global_id(0)] = get_global_id(0); }
kernel void spin(volatile global int *flag) { while (*flag == 0) {} }
kernel void say(int n) { printf("%s %d\\n", "item", n + (int)get_global_id(0)); }
"""


async def count(context, size):
    kernel = (await context.build(SOURCE)).kernel("count")
    queue, out = context.create_queue(), await context.create_buffer(np.zeros(size, np.int32))
    await queue.run(kernel, (out,), global_size=(size,))
    async with queue.map(out) as view:
        return np.array_equal(view, np.arange(size))


async def test_a_launch_is_cut_into_dispatches():
    pi = StandIn()
    async with vc4rt.open_context(MailboxHardware(system=pi)) as context:
        assert await count(context, 5000)
    assert len(pi.dispatches) > 2


async def test_printf():
    async with vc4rt.open_context(MailboxHardware(system=StandIn())) as context:
        kernel = (await context.build(SOURCE)).kernel("say")
        event = context.create_queue().enqueue_kernel(kernel, (100,), global_size=(200,))
        await event.wait()
        assert sorted(event.output.splitlines()) == [f"item {n}" for n in range(100, 300)]


async def test_an_endless_kernel_loses_the_context_but_not_the_gpu():
    pi = StandIn()
    pi.most_instructions = 5000
    async with vc4rt.open_context(MailboxHardware(system=pi)) as context:
        kernel = (await context.build(SOURCE)).kernel("spin")
        queue, flag = context.create_queue(), await context.create_buffer(4)
        with pytest.raises(vc4rt.DeviceLostError, match="kernel spin: a dispatch did not end"):
            await queue.run(kernel, (flag,), global_size=(1,))
    async with vc4rt.open_context(MailboxHardware(system=pi)) as context:
        assert await count(context, 16)
    assert pi.leftovers() == ([], 0, False)


async def test_more_programs_than_qpus_never_reach_the_firmware():
    pi, code = StandIn(), assemble("mov irq, 1\nnop; end\nnop\nnop")
    async with vc4rt.open_context(MailboxHardware(system=pi)) as context:
        with pytest.raises(vc4rt.Error, match="13 lists of uniforms, but only 12 QPUs"):
            await context.create_queue().enqueue_qpu_code(code, [[]] * 13).wait()
        await context.create_queue().enqueue_qpu_code(code, [[]] * 12).wait()
    assert pi.dispatches == [12, 12, 12]  # between two roll calls


async def test_a_pc_gives_one_clear_error():
    pc = StandIn()
    pc.files, pc.nodes = {}, {}
    with pytest.raises(vc4rt.Error, match=r"^this is not a Raspberry Pi: use the backend qpu_sim"):
        async with vc4rt.open_context(MailboxHardware(system=pc)):
            pass
