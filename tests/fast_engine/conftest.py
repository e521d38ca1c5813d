import pytest
from vc4rt_qpu_sim.fast import runtime


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    """Keep each test's translations to itself. The runtime still comes from the usual cache."""
    runtime.runtime().result()
    monkeypatch.setenv("VC4RT_CACHE_DIR", str(tmp_path))
