"""A board with no compiler keeps the contract and runs every workload, over both transports."""

import pytest
from vc4rt_remote import Remote

import vc4rt
from benchmarks.workloads import cases
from benchmarks.workloads.launch import Launch
from tests.remote import rig
from vc4rt.testing.contract import BACKEND_CONTRACT

long = pytest.mark.long


@pytest.mark.parametrize(
    "backend",
    ["ssh", pytest.param("unix", marks=long), pytest.param("ssh-alone", marks=long)],
    indirect=True,
)
@pytest.mark.parametrize("name", BACKEND_CONTRACT)
def test_contract(backend, name):
    BACKEND_CONTRACT[name](backend)


@pytest.mark.parametrize("backend", ["unix", "ssh-alone"], indirect=True)
@pytest.mark.parametrize(
    "name", [name if name == "saxpy" else pytest.param(name, marks=long) for name in cases.NAMES]
)
async def test_workload(backend, name):
    async with vc4rt.open_context(backend) as context:
        await (await Launch.prepare(context, cases.make(name))).run()  # raises unless it matches


@pytest.fixture(scope="module")
def host(require):
    require("clinfo")
    with rig.serving("host_opencl", VC4RT_HOST_DEVICE="Portable Computing Language") as served:
        yield Remote(served.url, timeout=60)


@pytest.mark.parametrize(
    "name",
    [
        name if name == "objects_link" else pytest.param(name, marks=long)
        for name in BACKEND_CONTRACT
        if name != "printf_output_arrives"  # PoCL prints on the server's own output
    ],
)
def test_a_backend_that_builds_on_the_server(host, name):
    BACKEND_CONTRACT[name](host)
