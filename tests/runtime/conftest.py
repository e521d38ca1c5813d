import pytest
import trio.testing

from tests.runtime.rig import open_rig


def _run_in_virtual_time(function, **_):
    return trio.run(function, clock=trio.testing.MockClock(autojump_threshold=0))


def pytest_itemcollected(item):
    """pytest-trio heeds a clock only if the test itself names it, and a rig always needs one."""
    if "rig" in item.fixturenames:
        item.add_marker(pytest.mark.trio(run=_run_in_virtual_time))


@pytest.fixture
async def rig():
    async with open_rig() as rig:
        yield rig


@pytest.fixture
def ctx(rig):
    return rig.ctx


@pytest.fixture
def queue(rig):
    return rig.queue


@pytest.fixture
def gate(ctx):
    return ctx.create_user_event()
