import pytest

import vc4rt.sync


@pytest.fixture(scope="module")
def checked():
    with vc4rt.sync.open_context("qpu_sim", check=True) as context:
        yield context
