"""Tests that need no compiler and suit an emulator's speed. test_arm.py runs them on ARM."""

import os
import platform
import struct

import numpy as np
import pytest
from vc4rt_mailbox_hw import MailboxHardware
from vc4rt_mailbox_hw.system import LINUX
from vc4rt_qpu_sim import QpuSimulator

import vc4rt
import vc4rt.sync
from tests.hardware import standin
from tests.hardware.test_stored_binary import BINARY_2, run_every_kernel
from vc4rt.cli.selftest import stored, timings
from vc4rt.cli.selftest.behaviours import BEHAVIOURS
from vc4rt.testing.contract import BACKEND_CONTRACT
from vc4rt.testing.contract_rig import open_rig

SLOW = (
    "a_job_keeps_to_its_slice",
    "every_work_item_runs_once",
    "jobs_interleave_and_may_be_given_up",
)


def pi():
    revision = standin.ZERO_W if LINUX.pointer_bytes == 4 else standin.PI_3
    return MailboxHardware(system=standin.StandIn(revision, LINUX.pointer_bytes))


def test_this_is_the_real_thing():
    bits = int(os.environ["ARM_BITS"])
    assert platform.machine() == {32: "armv7l", 64: "aarch64"}[bits]
    assert 8 * struct.calcsize("P") == np.iinfo(np.arange(1).dtype).bits == bits


async def test_a_version_1_binary_on_the_driver():
    async with vc4rt.open_context(pi()) as context:
        await run_every_kernel(context)


def test_a_version_2_binary_on_the_simulator_from_a_plain_function():
    with vc4rt.sync.open_context("qpu_sim") as context:
        kernel, queue = context.load(BINARY_2.read_bytes()).kernel("mirror"), context.create_queue()
        out = context.create_buffer(np.zeros(64, np.int32))
        event = queue.run(kernel, (out, vc4rt.Local(32), 2), (32,), (32,))
        assert queue.read(out)[0] == 31 + ord("a") + 1 and event.counters.estimated_seconds > 0


@pytest.mark.parametrize("name", [name for name in BACKEND_CONTRACT if name not in SLOW])
def test_the_contract_on_the_driver(name, monkeypatch):
    monkeypatch.setenv("VC4RT_BUILDS", str(stored.CONTRACT_BUILDS))
    BACKEND_CONTRACT[name](pi())


@pytest.mark.parametrize("name", BEHAVIOURS)
def test_behaviours(name):
    BEHAVIOURS[name](QpuSimulator("checked"))


@pytest.mark.parametrize("name", ["sgemm_tiled", "reduce256", "transpose16", "xorshift_hash"])
def test_specialised_code_and_its_estimate(name):
    case = timings.case_of(name, "small")
    with open_rig(QpuSimulator("checked")) as rig:
        counters = timings.run_case(rig, name, "specialised", case, case.numpy()).counters
    estimate = stored.estimates()[name]["small"]["specialised"]
    assert 1000 * counters.estimated_seconds == pytest.approx(estimate, 0.02)


def test_every_reference_can_be_worked_out():
    for name in timings.BENCHMARKS:
        case = timings.case_of(name, "small")
        assert case.numpy().size == case.arguments[case.output].size


def test_a_simulator_too_large_for_the_process_is_a_clear_error():
    if LINUX.pointer_bytes == 4:
        with pytest.raises(vc4rt.Error, match="VC4RT_SIM_MEMORY"):
            QpuSimulator(memory=3 << 29).open_machine()
    else:
        QpuSimulator(memory=3 << 29).open_machine().close()
