"""Every bundled backend keeps the contract, and runs every workload."""

import pytest
from vc4rt_mailbox_hw import MailboxHardware
from vc4rt_qpu_sim import QpuSimulator

import vc4rt
from benchmarks.workloads import cases
from tests.hardware import standin
from vc4rt.testing.contract import BACKEND_CONTRACT


@pytest.fixture(params=["fast", "checked", *standin.VARIANTS, "host_opencl"])
def backend(request):
    if request.param == "host_opencl":
        yield request.getfixturevalue("pocl")
    elif request.param in standin.VARIANTS:
        pi = standin.StandIn(**standin.VARIANTS[request.param])
        yield MailboxHardware(system=pi)
        assert pi.leftovers() == ([], 0, False)
    else:
        yield QpuSimulator(request.param)


@pytest.mark.parametrize("name", BACKEND_CONTRACT)
def test_contract(backend, name):
    BACKEND_CONTRACT[name](backend)


@pytest.mark.parametrize("name", cases.NAMES)
async def test_workload(backend, name):
    case = cases.make(name)
    async with vc4rt.open_context(backend=backend) as context:
        program = await context.build(case.source, options=case.options)
        arguments = []
        for argument in case.args:
            if isinstance(argument, cases.Local):
                arguments.append(vc4rt.Local(argument.nbytes))
            else:
                arguments.append(
                    await context.create_buffer(argument) if argument.ndim else argument
                )
        queue = context.create_queue()
        sizes = {"global_size": case.global_size, "local_size": case.local_size}
        await queue.run(program.kernel(name), arguments, **sizes)
        assert case.matches(await queue.read(arguments[case.output]))
