import os
import shutil
import signal

import pytest

os.environ["VC4RT_VERIFY"] = "1"  # the compiler, whose process inherits this, checks every pass


@pytest.fixture(scope="session")
def require():
    """Return a check that skips for a missing system package, but fails in CI."""

    def check(program=None, *, present=None, what=None):
        if shutil.which(program) if present is None else present:
            return
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what or program} is missing")

    return check


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Keep the tests' builds out of the user's cache, and share them between xdist's workers."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VC4RT_CACHE_DIR", os.environ.get("VC4RT_CACHE_DIR", str(root / "cache")))
        yield


@pytest.fixture
def sigchld_ignored():
    """As some hosts have it. Every child process then seems to end with status 0."""
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    yield
    signal.signal(signal.SIGCHLD, before)
