import gc

import pytest

from tests.runtime.backend import PythonBackend


@pytest.fixture
def backend():
    return PythonBackend()


@pytest.fixture
def no_collector():
    """Only reference counts free objects, so a cycle shows as a leak."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()
