"""A board with no compiler keeps the contract and runs every workload, over both transports."""

import re

import pytest
from vc4rt_remote import Remote

import vc4rt
from benchmarks.workloads import cases
from benchmarks.workloads.launch import Launch
from tests.remote import rig
from vc4rt.testing.contract import BACKEND_CONTRACT

long = pytest.mark.long


def long_but(names, *quick):
    return [name if name in quick else pytest.param(name, marks=long) for name in names]


@pytest.mark.parametrize(
    "backend",
    ["ssh", pytest.param("unix", marks=long), pytest.param("ssh-alone", marks=long)],
    indirect=True,
)
@pytest.mark.parametrize(
    "name",
    long_but(
        BACKEND_CONTRACT, *(n for n in BACKEND_CONTRACT if not re.search("image|format|slice", n))
    ),
)
def test_contract(backend, name):
    BACKEND_CONTRACT[name](backend)


@pytest.mark.parametrize("backend", long_but(["unix", "ssh-alone"], "ssh-alone"), indirect=True)
@pytest.mark.parametrize("name", long_but(cases.NAMES, "saxpy"))
async def test_workload(backend, name):
    async with vc4rt.open_context(backend) as context:
        await (await Launch.prepare(context, cases.make(name))).run()  # raises unless it matches


@pytest.fixture(scope="module")
def host(require):
    require("clinfo")
    with rig.serving("host_opencl", VC4RT_HOST_DEVICE="Portable Computing Language") as served:
        yield Remote(served.url, timeout=60)


@pytest.mark.parametrize("name", long_but(BACKEND_CONTRACT, "a_binary_loads_on_another_device"))
def test_a_backend_that_builds_on_the_server(host, name):
    if name == "printf_output_arrives":
        pytest.skip("PoCL prints on the server's own output")
    BACKEND_CONTRACT[name](host)
