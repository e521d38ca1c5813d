"""Every bundled backend keeps the contract, and runs every workload."""

import pytest
from vc4rt_mailbox_hw import MailboxHardware
from vc4rt_qpu_sim import QpuSimulator

import vc4rt
from benchmarks.workloads import cases
from benchmarks.workloads.launch import Launch
from tests.hardware import standin
from vc4rt.testing.contract import BACKEND_CONTRACT


@pytest.fixture
def backend(request):
    if request.param == "host_opencl":
        yield request.getfixturevalue("pocl")
    elif request.param in standin.VARIANTS:
        pi = standin.StandIn(**standin.VARIANTS[request.param])
        yield MailboxHardware(system=pi)
        assert pi.leftovers() == ([], 0, False)
    else:
        yield QpuSimulator(request.param)


@pytest.mark.parametrize(
    "backend", ["fast", "checked", *standin.VARIANTS, "host_opencl"], indirect=True
)
@pytest.mark.parametrize("name", BACKEND_CONTRACT)
def test_contract(backend, name):
    BACKEND_CONTRACT[name](backend)


@pytest.mark.parametrize(
    "backend",
    [
        "host_opencl",
        "cma-64",
        "mailbox-32",
        pytest.param("cma-32", marks=pytest.mark.long),
        pytest.param("mailbox-64", marks=pytest.mark.long),
    ],
    indirect=True,
)
@pytest.mark.parametrize("name", cases.NAMES)
async def test_workload(backend, name):
    """tests/test_workloads.py runs them on the simulator."""
    async with vc4rt.open_context(backend) as context:
        launch = await Launch.prepare(context, cases.make(name))
        await launch.run()  # raises unless the result matches the reference
