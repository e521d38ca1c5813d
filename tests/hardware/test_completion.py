"""The firmware may say that a dispatch has ended while the QPUs still run."""

import numpy as np
import pytest
from vc4rt_mailbox_hw import MailboxHardware, gpu

import vc4rt
from tests.hardware import standin
from tests.hardware.test_contexts import count
from tests.hardware.test_driver import Context
from tests.hardware.test_stored_binary import run_every_kernel


@pytest.fixture
def pi(monkeypatch):
    monkeypatch.setattr(gpu.Gpu, "early_completions", 0)
    pi = standin.StandIn()
    yield pi
    assert pi.leftovers() == ([], 0, False)


@pytest.mark.parametrize("mode", ["never", "always"])
async def test_compiled_code_is_waited_for_by_its_token(pi, mode, monkeypatch):
    monkeypatch.setenv("VC4RT_SPECIALISE", mode)
    backend = MailboxHardware(system=pi)
    async with vc4rt.open_context(backend) as context:
        assert await count(context, 16)
        assert pi.dispatches == [12, 1] and gpu.Gpu.early_completions == 0
        pi.early = 20
        assert await count(context, 700)
        early, pi.early = len(pi.dispatches) - 2, 0
    assert any(f"{early} times" in finding.message for finding in backend.vc4rt_diagnose())


async def test_a_version_1_binary_is_waited_for_by_a_roll_call(pi):
    pi.early = 3
    async with vc4rt.open_context(MailboxHardware(system=pi)) as context:
        await run_every_kernel(context)


def test_so_is_hand_written_code(pi):
    pi.early = 3
    context = Context(pi)
    assert [context.store(number) for number in (7, 8)] == [7, 8]
    context.close()


async def test_a_dispatch_that_never_ran_is_not_taken_for_the_one_before(pi, monkeypatch):
    monkeypatch.setattr(gpu, "TIMEOUT_MS", 20)
    async with vc4rt.open_context(MailboxHardware(system=pi)) as context:
        kernel = (await context.build("kernel void k(global int *p) { ++*p; }")).kernel("k")
        queue, out = context.create_queue(), await context.create_buffer(np.zeros(1, np.int32))
        await queue.run(kernel, (out,), 1)
        pi.faults[standin.EXECUTE] = [(0,)]
        with pytest.raises(vc4rt.DeviceLostError, match=r"firmware said.*a new context will work"):
            await queue.run(kernel, (out,), 1)
